# Chart values with every optional part turned on.
image: {repository: registry.example.com/event-exporter, tag: 20260102}
imagePullSecrets: [{name: registry}]
global: {imageRegistry: mirror.example.com, imagePullSecrets: [mirror]}
extraSinkTypes: [nats]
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
extraContainers:
  - name: sidecar
    image: registry.example.com/sidecar:1
    securityContext: &restricted {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
initContainers: [{name: prepare, image: "registry.example.com/prepare:1", securityContext: *restricted}]
extraObjects:
  - {apiVersion: v1, kind: ConfigMap, metadata: {name: site}, immutable: false, data: {layout: "{{ .Message }}", empty: ""}}
  - |
    apiVersion: v1
    kind: ConfigMap
    metadata: {name: "{{ .Release.Name }}-extra", labels: {own: label}}
podSecurityContext: {fsGroup: null}
flowSchema: {enabled: true, priorityLevel: workload-high, matchingPrecedence: 900}
commonLabels: {cost-center: "42", app.kubernetes.io/name: not-this-one}
commonAnnotations: {example.com/contact: sre}
workloadAnnotations: {reloader.stakater.com/auto: "true"}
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
serviceMonitor:
  enabled: true
  labels: {release: prometheus}
  relabelings: [{targetLabel: cluster, replacement: prod}]
  metricRelabelings: [{sourceLabels: [__name__], regex: go_.*, action: drop}]
prometheusRule: {enabled: true, labels: {release: prometheus}, alertLabels: {team: sre}, runbookURL: "https://wiki.example.com/runbook"}
dashboard: {enabled: true, annotations: {grafana_folder: Kubernetes}}
networkPolicy:
  enabled: true
  from: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}}]
  egress: [{ports: [{port: 443}, {port: 53, protocol: UDP}]}]
