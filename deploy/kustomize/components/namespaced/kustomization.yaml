# Roles only. The config needs source.namespaces: ["${POD_NAMESPACE}"].
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  # In a Role, get on namespaces covers that Role's own namespace alone.
  - target: {kind: ClusterRole, name: event-exporter-read}
    options: {allowKindChange: true}
    patch: |-
      - {op: replace, path: /kind, value: Role}
      - {op: test, path: /rules/1/resources, value: [namespaces]}
      - {op: replace, path: /rules/1/verbs, value: [get]}
      - {op: test, path: /rules/2/resources, value: [nodes, persistentvolumes]}
      - {op: remove, path: /rules/2}
  - target: {kind: ClusterRoleBinding, name: event-exporter-read}
    options: {allowKindChange: true}
    patch: |-
      - {op: replace, path: /kind, value: RoleBinding}
      - {op: replace, path: /roleRef/kind, value: Role}
