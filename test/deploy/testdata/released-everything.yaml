# Chart values with every optional part turned on.
image: {repository: registry.example.com/event-exporter, tag: 20260102}
imagePullSecrets: [{name: registry}]
config:
  clusterName: prod
  sinks:
    hook:
      webhook:
        url: https://hooks.example.com/k8s
        bearerToken: ${HOOK_TOKEN}
        layout: {text: "{{ .Message }}"}
existingSecret: credentials
env: [{name: HTTPS_PROXY, value: "http://proxy.example.com:3128"}]
envFrom: [{configMapRef: {name: site}}]
extraVolumes: [{name: ca, configMap: {name: ca}}]
extraVolumeMounts: [{name: ca, mountPath: /etc/ca}]
serviceAccount:
  annotations: {example.com/role: events}
rbac:
  extraRules: [{apiGroups: [cert-manager.io], resources: [certificates]}]
port: 9200
podAnnotations: {example.com/owner: sre}
podLabels: {team: sre}
priorityClassName: system-cluster-critical
tolerations: [{operator: Exists}]
affinity:
  podAntiAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      - {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {team: sre}}}
topologySpreadConstraints: [{topologyKey: rack, maxSkew: 1, whenUnsatisfiable: ScheduleAnyway}]
serviceMonitor: {enabled: true, labels: {release: prometheus}}
prometheusRule: {enabled: true, labels: {release: prometheus}}
dashboard: {enabled: true, annotations: {grafana_folder: Kubernetes}}
networkPolicy:
  enabled: true
  from: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}}]
  egress: [{ports: [{port: 443}, {port: 53, protocol: UDP}]}]
