# The permissions for Events about OOM kills and failed containers. The config needs terminations.enabled: true.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: "(Cluster)?Role", name: event-exporter-read}
    patch: |-
      - {op: add, path: /rules/-, value: {apiGroups: [""], resources: [pods], verbs: [list, watch]}}
      - {op: add, path: /rules/-, value: {apiGroups: [""], resources: [events], verbs: [create]}}
