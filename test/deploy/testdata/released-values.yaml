# No image is published. Build one with `make image`, and name it here.
image:
  repository: event-exporter
  tag: "" # empty: the chart's appVersion
  digest: "" # wins over the tag
  pullPolicy: IfNotPresent
imagePullSecrets: []

# deployment, or daemonset. In both, one replica exports and the others stand by.
mode: deployment
replicas: 2

# Read Events only in config.source.namespaces, by default the release's, and create no ClusterRole.
namespaced: false

# One replica with a volume, for sink outages longer than the cluster keeps Events.
spool:
  enabled: false
  size: 2Gi # keep it above config.spool.maxBytes, which is 1Gi by default
  storageClass: ""
  existingClaim: ""

# The exporter's config file. A change rolls the pods. Without sinks, Events go to standard output.
# It lands in a ConfigMap, so keep credentials in existingSecret.
config: {}
#   clusterName: prod-eu
#   sinks:
#     archive:
#       webhook:
#         url: https://hooks.example.com/k8s
#         bearerTokenFile: /var/run/secrets/event-exporter/token

# A Secret whose keys become variables for ${NAME}, and files in /var/run/secrets/event-exporter.
existingSecret: ""
env: []
envFrom: []
extraVolumes: []
extraVolumeMounts: []

serviceAccount:
  create: true
  name: ""
  annotations: {}

rbac:
  create: true
  # Further kinds that enrichment may get, such as custom resources. Secrets and wildcards are refused.
  extraRules: []
  # - apiGroups: [cert-manager.io]
  #   resources: [certificates]

resources:
  requests: {cpu: 20m, memory: 64Mi}
  limits: {cpu: "1", memory: 256Mi} # GOMEMLIMIT follows, at 80%

# These meet the restricted Pod Security Standard. The image runs as user 65532.
podSecurityContext:
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}

port: 9102 # /metrics, /healthz and /readyz
podAnnotations: {}
podLabels: {}
priorityClassName: ""
nodeSelector: {kubernetes.io/os: linux}
tolerations: []
affinity: {}
topologySpreadConstraints: [] # empty: over nodes and zones, where possible
podDisruptionBudget:
  enabled: true # for a Deployment with more than one replica

# These two need the Prometheus Operator. Give them the labels that your Prometheus selects.
serviceMonitor:
  enabled: false
  labels: {}
  interval: 30s
prometheusRule:
  enabled: false
  labels: {}
  lagSeconds: 0 # the lag that pages; 0: half of config.source.eventTTL

# A ConfigMap for Grafana's dashboard sidecar.
dashboard:
  enabled: false
  labels: {grafana_dashboard: "1"}
  annotations: {}

networkPolicy:
  enabled: false
  from: [] # peers that may reach the port; empty: any
  egress: [] # empty: unrestricted. Otherwise allow DNS, the API server and every sink.

nameOverride: ""
fullnameOverride: ""
