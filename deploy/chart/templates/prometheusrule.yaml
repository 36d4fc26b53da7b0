{{- if .Values.prometheusRule.enabled }}
{{- $ttl := include "event-exporter.seconds" (dig "source" "eventTTL" "" (.Values.config | default dict)) | int | default 3600 }}
{{- $lag := .Values.prometheusRule.lagSeconds | default (div $ttl 2) | int }}
{{- $rules := .Files.Get "monitoring/alerts.yaml" | replace "lag_seconds > 1800" (printf "lag_seconds > %d" $lag) }}
{{- /* With our own ServiceMonitor the target's labels are known, so each release can alert for itself alone. A label that a relabeling may change is left out. */}}
{{- if .Values.serviceMonitor.enabled }}
{{- $target := dict "job" (include "event-exporter.fullname" .) "namespace" .Release.Namespace }}
{{- range concat (.Values.serviceMonitor.relabelings | default list) (.Values.serviceMonitor.metricRelabelings | default list) }}
{{- $_ := unset $target (.targetLabel | default "") }}
{{- if has (.action | default "" | lower) (list "labelmap" "labeldrop" "labelkeep") }}
{{- $target = dict }}
{{- end }}
{{- end }}
{{- $selector := "" }}
{{- range $label, $value := $target }}
{{- $selector = printf "%s%s=%q, " $selector $label $value }}
{{- end }}
{{- $rules = regexReplaceAll "(event_exporter_\\w+)(?:{([^}]*)})?" $rules (printf "${1}{%s${2}}" $selector) | replace ", }" "}" }}
{{- end }}
{{- $spec := fromYaml $rules }}
{{- range $rule := (first $spec.groups).rules }}
{{- $_ := mergeOverwrite $rule.labels ($.Values.prometheusRule.alertLabels | default dict) }}
{{- with $.Values.prometheusRule.runbookURL }}
{{- $_ := set $rule.annotations "runbook_url" (printf "%s#%s" . (lower $rule.alert)) }}
{{- end }}
{{- end }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "event-exporter.metadata" (dict "root" . "labels" .Values.prometheusRule.labels) }}
spec: {{- toYaml $spec | nindent 2 }}
{{- end }}
