# The permissions with which a silence takes effect within seconds. Add them if the config has a chat or alert sink.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: "(Cluster)?Role", name: event-exporter-read}
    patch: |-
      - {op: add, path: /rules/-, value: {apiGroups: [apps], resources: [daemonsets, deployments, statefulsets], verbs: [list, watch]}}
      - {op: add, path: /rules/-, value: {apiGroups: [batch], resources: [cronjobs, jobs], verbs: [list, watch]}}
  - target: {kind: ClusterRole, name: event-exporter-read}
    patch: |-
      - {op: add, path: /rules/-, value: {apiGroups: [""], resources: [nodes], verbs: [list, watch]}}
