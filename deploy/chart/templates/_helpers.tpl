{{- define "event-exporter.name" -}}
{{ .Values.nameOverride | default .Chart.Name | trunc 63 | trimSuffix "-" }}
{{- end }}

{{- define "event-exporter.fullname" -}}
{{- $name := include "event-exporter.name" . -}}
{{- $full := contains $name .Release.Name | ternary .Release.Name (printf "%s-%s" .Release.Name $name) -}}
{{ .Values.fullnameOverride | default $full | trunc 63 | trimSuffix "-" }}
{{- end }}

{{- define "event-exporter.serviceAccount" -}}
{{- if and (not .Values.serviceAccount.create) (not .Values.serviceAccount.name) -}}
{{- fail "serviceAccount.create is false, so set serviceAccount.name" -}}
{{- end -}}
{{ .Values.serviceAccount.name | default (include "event-exporter.fullname" .) }}
{{- end }}

{{- define "event-exporter.selector" -}}
app.kubernetes.io/name: {{ include "event-exporter.name" . | quote }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "event-exporter.labels" -}}
{{ include "event-exporter.selector" . }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" | trunc 63 | trimAll "-._" }}
{{- end }}

{{/* The metadata of an object. Takes root, and optionally name, suffix, namespace, labels and annotations. */}}
{{- define "event-exporter.metadata" -}}
metadata:
  name: {{ .name | default (print (include "event-exporter.fullname" .root) (.suffix | default "")) | quote }}
  {{- with hasKey . "namespace" | ternary .namespace .root.Release.Namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels: {{- mergeOverwrite dict (.root.Values.commonLabels | default dict) (.labels | default dict) (include "event-exporter.labels" .root | fromYaml) | toYaml | nindent 4 }}
  {{- with mergeOverwrite dict (.root.Values.commonAnnotations | default dict) (.annotations | default dict) }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}

{{/* The name of an object outside the release's namespace, where it may meet another release of the same name. Takes root and suffix. */}}
{{- define "event-exporter.outsideName" -}}
{{ include "event-exporter.fullname" .root }}{{ .suffix }}.{{ .root.Release.Namespace }}
{{- end }}

{{- define "event-exporter.image" -}}
{{- $repository := .Values.image.repository -}}
{{- with dig "imageRegistry" "" (.Values.global | default dict) -}}
{{- $registry := printf "%s/" (trimSuffix "/" .) -}}
{{- /* As in any image's name, the first part is a registry only if it looks like a host. */ -}}
{{- $path := hasPrefix $registry $repository | ternary (trimPrefix $registry $repository) (regexReplaceAll "^(localhost|[^/]*[.:][^/]*)/" $repository "") -}}
{{- $repository = print $registry $path -}}
{{- end -}}
{{- with .Values.image -}}
{{- $tag := kindIs "float64" .tag | ternary (int64 .tag) .tag | default $.Chart.AppVersion -}}
{{ $repository }}{{ if .digest }}@{{ .digest }}{{ else }}:{{ $tag }}{{ end }}
{{- end -}}
{{- end }}

{{/* The release's own pull secrets and the global ones, which may be plain names. */}}
{{- define "event-exporter.imagePullSecrets" -}}
{{- $secrets := .Values.imagePullSecrets | default list -}}
{{- range dig "imagePullSecrets" list (.Values.global | default dict) -}}
{{- $secrets = append $secrets (kindIs "string" . | ternary (dict "name" .) .) -}}
{{- end -}}
{{- with uniq $secrets }}{{ toYaml . }}{{ end -}}
{{- end }}

{{- define "event-exporter.replicas" -}}
{{ .Values.spool.enabled | ternary (min 1 .Values.replicas) (int .Values.replicas) }}
{{- end }}

{{/* A duration such as 1h30m or 2d in seconds; 0 if it is none. */}}
{{- define "event-exporter.seconds" -}}
{{- $epoch := toDate "2006-01-02T15:04:05Z07:00" "1970-01-01T00:00:00Z" -}}
{{- $text := toString . | nospace -}}
{{- $days := regexFind "^[0-9]+d" $text -}}
{{ dateModify (trimPrefix $days $text) $epoch | unixEpoch | add (trimSuffix "d" $days | atoi | mul 86400) }}
{{- end }}

{{/* A quantity such as 1.5Gi or 500MB in bytes; nothing if it is none. */}}
{{- define "event-exporter.bytes" -}}
{{- $units := dict "" 1 "k" 1e3 "K" 1e3 "M" 1e6 "G" 1e9 "T" 1e12 "Ki" 1024 "Mi" 1048576 "Gi" 1073741824 "Ti" 1099511627776 -}}
{{- $text := toString . | nospace | trimSuffix "B" -}}
{{- $unit := regexFind "[a-zA-Z]*$" $text -}}
{{- if and (hasKey $units $unit) (regexMatch "^[0-9]" $text) -}}
{{ mulf (trimSuffix $unit $text) (get $units $unit) | int64 }}
{{- end -}}
{{- end }}

{{/* 80% of a memory quantity, leaving the rest for what the Go runtime does not count. */}}
{{- define "event-exporter.goMemLimit" -}}
{{- $bytes := include "event-exporter.bytes" . | required (printf "resources.limits.memory: give %v in Mi or Gi" .) -}}
{{ divf (mulf $bytes 0.8) 1048576 | int64 }}MiB
{{- end }}

{{/* The size of the emptyDir spool in MiB; nothing if there is to be none. */}}
{{- define "event-exporter.ephemeralSpoolMiB" -}}
{{- /* helm upgrade --reuse-values brings no new defaults. */ -}}
{{- $spool := .Values.spool.ephemeral | default dict -}}
{{- $wanted := and (dig "enabled" true $spool) (not .Values.spool.enabled) (not (dig "spool" "dir" "" (.Values.config | default dict))) -}}
{{- range .Values.extraVolumes -}}
{{- $wanted = and $wanted (ne .name "spool") -}}
{{- end -}}
{{- range .Values.extraVolumeMounts -}}
{{- $wanted = and $wanted (ne (clean .mountPath) "/var/lib/event-exporter/spool") -}}
{{- end -}}
{{- /* One Event can take 10 MiB, and must fit in the quarter that the spool leaves free. */ -}}
{{- $least := 48 -}}
{{- $size := div (include "event-exporter.bytes" ($spool.size | default "1Gi")) 1048576 -}}
{{- if and $wanted (lt $size $least) -}}
{{- fail (printf "spool.ephemeral.size must be at least %dMi; for no spool, set spool.ephemeral.enabled: false" $least) -}}
{{- end -}}
{{- /* An emptyDir counts towards the pod's own limit, and so do its logs. */ -}}
{{- with include "event-exporter.bytes" (dig "limits" "ephemeral-storage" "" (.Values.resources | default dict)) -}}
{{- $size = min $size (div . 2097152) -}}
{{- end -}}
{{- if and $wanted (ge $size $least) }}{{ $size }}{{ end -}}
{{- end }}
