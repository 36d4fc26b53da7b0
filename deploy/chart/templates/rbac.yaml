{{- if .Values.rbac.create }}
{{- $config := include "event-exporter.config" . | fromYaml }}
{{- range .Values.namespaced | ternary (dig "source" "namespaces" list $config | uniq) (list "") }}
{{- $rules := include "event-exporter.readRules" (dict "root" $ "config" $config "namespace" .) }}
{{ include "event-exporter.grant" (dict "root" $ "suffix" "-read" "namespace" . "rules" $rules) }}
{{- end }}
{{- $rules := include "event-exporter.stateRules" $config }}
{{- if include "event-exporter.replicationPort" . }}
{{- $rules = printf "%s\n%s" $rules (include "event-exporter.peerRules" $config) }}
{{- end }}
{{ include "event-exporter.grant" (dict "root" . "suffix" "-state" "namespace" $config.checkpoint.namespace "rules" $rules) }}
{{- end }}
