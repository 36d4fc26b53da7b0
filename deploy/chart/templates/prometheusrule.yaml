{{- if .Values.prometheusRule.enabled }}
{{- $ttl := include "event-exporter.seconds" (dig "source" "eventTTL" "" (.Values.config | default dict)) | int | default 3600 }}
{{- $lag := .Values.prometheusRule.lagSeconds | default (div $ttl 2) | int }}
{{- $rules := .Files.Get "monitoring/alerts.yaml" | replace "lag_seconds > 1800" (printf "lag_seconds > %d" $lag) }}
{{- /* With our own ServiceMonitor the target's labels are known, so each release can alert for itself alone. */}}
{{- if .Values.serviceMonitor.enabled }}
{{- $scoped := printf "${1}{job=%q, namespace=%q, ${2}}" (include "event-exporter.fullname" .) .Release.Namespace }}
{{- $rules = regexReplaceAll "(event_exporter_\\w+)(?:{([^}]*)})?" $rules $scoped | replace ", }" "}" }}
{{- end }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "event-exporter.metadata" (dict "root" . "labels" .Values.prometheusRule.labels) }}
spec: {{- fromYaml $rules | toYaml | nindent 2 }}
{{- end }}
