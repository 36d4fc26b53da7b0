{{- if .Values.networkPolicy.enabled }}
{{- $replication := include "event-exporter.replicationPort" . }}
{{- $replicas := list (dict "podSelector" (dict "matchLabels" (include "event-exporter.selector" . | fromYaml))) }}
{{- $egress := .Values.networkPolicy.egress }}
{{- if and $egress $replication }}
{{- $egress = append $egress (dict "to" $replicas "ports" (list (dict "port" (atoi $replication)))) }}
{{- end }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "event-exporter.metadata" (dict "root" .) }}
spec:
  podSelector:
    matchLabels: {{- include "event-exporter.selector" . | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{port: metrics}]
      {{- with .Values.networkPolicy.from }}
      from: {{- toYaml . | nindent 8 }}
      {{- end }}
    {{- if $replication }}
    - ports: [{port: replication}]
      from: {{- toYaml $replicas | nindent 8 }}
    {{- end }}
  egress: {{- $egress | default (list dict) | toYaml | nindent 4 }}
{{- end }}
