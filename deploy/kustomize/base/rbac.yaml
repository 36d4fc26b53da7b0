apiVersion: v1
kind: ServiceAccount
metadata:
  name: event-exporter
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: event-exporter-read
rules:
  - apiGroups: [""]
    resources: [events]
    verbs: [list, watch]
  # The rest is for enrichment.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [nodes, persistentvolumes]
    verbs: [get]
  - apiGroups: [""]
    resources: [endpoints, persistentvolumeclaims, pods, replicationcontrollers, services]
    verbs: [get]
  - apiGroups: [apps]
    resources: [daemonsets, deployments, replicasets, statefulsets]
    verbs: [get]
  - apiGroups: [autoscaling]
    resources: [horizontalpodautoscalers]
    verbs: [get]
  - apiGroups: [batch]
    resources: [cronjobs, jobs]
    verbs: [get]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get]
  - apiGroups: [networking.k8s.io]
    resources: [ingresses]
    verbs: [get]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [get]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list]
  - apiGroups: [apps]
    resources: [deployments, replicasets, statefulsets]
    verbs: [list]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: event-exporter-read
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: event-exporter-read}
subjects:
  - {kind: ServiceAccount, name: event-exporter}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: event-exporter-state
# RBAC cannot limit create to a name.
rules:
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [create]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [event-exporter-checkpoint]
    verbs: [get, update]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [event-exporter-checkpoint]
    verbs: [get, update]
  # Replicas publish their addresses and keys here, to copy the spool.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [event-exporter-checkpoint-peers]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: event-exporter-state
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: event-exporter-state}
subjects:
  - {kind: ServiceAccount, name: event-exporter}
