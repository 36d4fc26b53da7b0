# The permissions for Events about rollouts. The config needs rollouts.enabled: true.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: "(Cluster)?Role", name: event-exporter-read}
    patch: |-
      - {op: add, path: /rules/-, value: {apiGroups: [apps], resources: [daemonsets, deployments, statefulsets], verbs: [list, watch]}}
      - {op: add, path: /rules/-, value: {apiGroups: [apps], resources: [controllerrevisions, replicasets], verbs: [list]}}
      - {op: add, path: /rules/-, value: {apiGroups: [""], resources: [events], verbs: [create]}}
