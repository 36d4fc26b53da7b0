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
{{- $_ := set $implied "spool" (dict "dir" "/var/lib/event-exporter/spool") -}}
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
