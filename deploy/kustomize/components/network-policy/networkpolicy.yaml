apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: event-exporter
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: event-exporter}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{port: metrics}]
    - ports: [{port: replication}]
      from:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: event-exporter}
  egress: [{}]
