{{- if not .Values.existingConfigMap }}
apiVersion: v1
kind: ConfigMap
{{ include "event-exporter.metadata" (dict "root" . "suffix" "-config") }}
data:
  config.yaml: |
    {{- include "event-exporter.config" . | nindent 4 }}
{{- end }}
