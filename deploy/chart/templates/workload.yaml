{{- $daemonSet := eq .Values.mode "daemonset" }}
apiVersion: apps/v1
kind: {{ $daemonSet | ternary "DaemonSet" "Deployment" }}
{{ include "event-exporter.metadata" (dict "root" . "annotations" .Values.workloadAnnotations) }}
spec:
  {{- if $daemonSet }}
  updateStrategy:
    type: RollingUpdate
    rollingUpdate: {maxUnavailable: 10%}
  {{- else }}
  replicas: {{ include "event-exporter.replicas" . }}
  {{- /* A spool's volume, like a missing election, allows one pod at a time. */}}
  {{- if or .Values.spool.enabled (not (dig "leaderElection" "enabled" true (.Values.config | default dict))) }}
  strategy:
    type: Recreate
  {{- else }}
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  {{- end }}
  {{- end }}
  {{- /* A pod that fails soon after it is ready then stops the rollout. */}}
  minReadySeconds: 5
  selector:
    matchLabels: {{- include "event-exporter.selector" . | nindent 6 }}
  template: {{- include "event-exporter.pod" . | nindent 4 }}
