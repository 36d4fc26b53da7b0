{{- if and .Values.podDisruptionBudget.enabled (eq .Values.mode "deployment") (gt (include "event-exporter.replicas" . | int) 1) }}
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "event-exporter.metadata" (dict "root" .) }}
spec:
  maxUnavailable: 1
  {{- if semverCompare ">=1.27.0-0" .Capabilities.KubeVersion.Version }}
  unhealthyPodEvictionPolicy: AlwaysAllow
  {{- end }}
  selector:
    matchLabels: {{- include "event-exporter.selector" . | nindent 6 }}
{{- end }}
