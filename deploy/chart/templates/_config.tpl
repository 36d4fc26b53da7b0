{{/* The config file: the user's, with what the mode implies filled in. RBAC is derived from it. */}}
{{- define "event-exporter.config" -}}
{{- $config := deepCopy (.Values.config | default dict) -}}
{{- $daemonSet := eq .Values.mode "daemonset" -}}
{{- $address := printf ":%d" (int .Values.port) -}}

{{- if .Values.migrationIncomplete -}}
{{- fail "migrationIncomplete: exporter migrate reported errors, so these values would lose Events; mend them, and then remove this key" -}}
{{- end -}}
{{- if ne $address (dig "server" "address" "" $config | default $address | toString) -}}
{{- fail "config.server.address: set port instead, so that the probes and the Service follow" -}}
{{- end -}}
{{- if and $daemonSet .Values.spool.enabled -}}
{{- fail "spool.enabled needs mode: deployment, since the spool belongs to one replica" -}}
{{- end -}}
{{- /* The root is read-only, and the exporter goes on without a spool that it cannot open. */ -}}
{{- if and (dig "spool" "dir" "" $config) (not .Values.spool.enabled) (not .Values.extraVolumeMounts) -}}
{{- fail "config.spool.dir has no volume; set spool.enabled: true" -}}
{{- end -}}
{{- range $name, $sink := $config.sinks -}}
{{- if and (kindIs "map" $sink) (hasKey $sink "when") (eq (toString $sink.when) "") -}}
{{- fail (printf "config.sinks.%s.when is empty; quote a condition that starts with !, or write null for none" $name) -}}
{{- end -}}
{{- include "event-exporter.checkSink" (dict "root" $ "key" (printf "config.sinks.%s" $name) "sink" $sink) -}}
{{- end -}}
{{- if and .Values.existingConfigMap $config.sinks -}}
{{- fail "config.sinks would be ignored, because existingConfigMap holds the config file; move the sinks there" -}}
{{- end -}}
{{- if and (not (dig "leaderElection" "enabled" true $config)) (or $daemonSet (gt (include "event-exporter.replicas" . | int) 1)) -}}
{{- fail "config.leaderElection.enabled is false, so every replica would export; use mode: deployment with replicas: 1" -}}
{{- end -}}

{{- $implied := dict
  "server" (dict "address" $address)
  "checkpoint" (dict "namespace" .Release.Namespace "name" (printf "%s-checkpoint" (include "event-exporter.fullname" .)))
-}}
{{- if .Values.existingConfigMap -}}
{{- /* The exporter's own default, so that the roles fit a file which names no checkpoint. */ -}}
{{- $_ := set $implied.checkpoint "name" "event-exporter-checkpoint" -}}
{{- end -}}
{{- /* Not in values.yaml, where Helm would merge it with the user's sinks. */ -}}
{{- if not $config.sinks -}}
{{- $_ := set $implied "sinks" (dict "console" (dict "stdout" dict)) -}}
{{- end -}}
{{- if .Values.namespaced -}}
{{- $_ := set $implied "source" (dict "namespaces" (list .Release.Namespace)) -}}
{{- end -}}
{{- if and $daemonSet (not (hasKey ($config.leaderElection | default dict) "deputies")) -}}
{{- $_ := set $implied "leaderElection" (dict "deputies" 2) -}}
{{- end -}}
{{- if .Values.spool.enabled -}}
{{- /* The volume outlasts its one replica, which has nobody to copy to. */ -}}
{{- $_ := set $implied "spool" (dict "dir" "/var/lib/event-exporter/spool" "replication" (dict "enabled" false)) -}}
{{- end -}}
{{- with include "event-exporter.ephemeralSpoolMiB" . -}}
{{- /* The kubelet evicts a pod whose emptyDir passes its limit, so config.spool.maxBytes can only lower this. */ -}}
{{- $most := div (mul . 3) 4 -}}
{{- $maxBytes := printf "%dMi" $most -}}
{{- $own := dig "maxBytes" "" ($config.spool | default dict) -}}
{{- with include "event-exporter.bytes" $own -}}
{{- $maxBytes = lt (int64 .) (mul $most 1048576) | ternary $own $maxBytes -}}
{{- end -}}
{{- $_ := set $config "spool" (merge (dict "dir" "/var/lib/event-exporter/spool" "maxBytes" $maxBytes) ($config.spool | default dict)) -}}
{{- end -}}
{{ merge $config $implied | toYaml }}
{{- end }}

{{/* The port on which replicas copy the spool; nothing if they do not. */}}
{{- define "event-exporter.replicationPort" -}}
{{- /* An existing ConfigMap may have a spool, and may lack what the chart implies. */ -}}
{{- $config := empty .Values.existingConfigMap | ternary (include "event-exporter.config" . | fromYaml) (.Values.config | default dict) -}}
{{- $spool := $config.spool | default dict -}}
{{- $replication := $spool.replication | default dict -}}
{{- $wanted := or .Values.existingConfigMap $spool.dir -}}
{{- range list $replication ($config.leaderElection | default dict) -}}
{{- $wanted = and $wanted (not (has (toString .enabled | trim | lower) (list "false" "no" "off"))) -}}
{{- end -}}
{{- if $wanted -}}
{{- $port := kindIs "invalid" $replication.port | ternary 9103 $replication.port | toString | trim | atoi -}}
{{- if or (lt $port 1) (gt $port 65535) -}}
{{- fail "config.spool.replication.port: give a number from 1 to 65535, so that the pod and the NetworkPolicy can follow" -}}
{{- end -}}
{{- if eq $port (int .Values.port) -}}
{{- fail (printf "port and config.spool.replication.port are both %d; change one of them" $port) -}}
{{- end -}}
{{ $port }}
{{- end -}}
{{- end }}
