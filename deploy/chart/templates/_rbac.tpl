{{/* What the exporter does in the namespaces that it watches. Takes root, config and namespace, which is empty for the whole cluster. */}}
{{- define "event-exporter.readRules" -}}
- apiGroups: [""]
  resources: [events]
  verbs: [list, watch]
{{- $terminations := dig "terminations" "enabled" false .config }}
{{- $rollouts := dig "rollouts" "enabled" false .config }}
{{- $recoveries := dig "recoveries" "enabled" false .config }}
{{- /* The chart cannot see the sinks of an existing ConfigMap, nor the defaults of a custom type. */}}
{{- $silences := or .root.Values.existingConfigMap .root.Values.extraSinkTypes }}
{{- range .config.sinks }}
{{- $set := dig "silences" "" (. | default dict) | toString | lower }}
{{- if not (has $set (list "false" "no" "off")) }}
{{- $silences = or $silences (and (ne $set "") (ne $set "<nil>")) (pick (. | default dict) "alertmanager" "slack" "teams") }}
{{- end }}
{{- end }}
{{- $silences = and $silences (dig "enrich" "enabled" true .config) }}
{{- if $terminations }}
- apiGroups: [""]
  resources: [pods]
  verbs: [list, watch]
{{- end }}
{{- if or $rollouts $recoveries $silences }}
- apiGroups: [apps]
  resources: [daemonsets, deployments, statefulsets]
  verbs: [list, watch]
{{- end }}
{{- if $rollouts }}
- apiGroups: [apps]
  resources: [controllerrevisions, replicasets]
  verbs: [list]
{{- end }}
{{- if $silences }}
- apiGroups: [batch]
  resources: [cronjobs, jobs]
  verbs: [list, watch]
{{- end }}
{{- if and (or $recoveries $silences) (not .namespace) }}
- apiGroups: [""]
  resources: [nodes]
  verbs: [list, watch]
{{- end }}
{{- if or $terminations $rollouts $recoveries }}
- apiGroups: [""]
  resources: [events]
  verbs: [create]
{{- end }}
{{- if dig "enrich" "enabled" true .config }}
{{- if .namespace }}
{{- /* In a Role, this covers that Role's own namespace alone. */}}
- apiGroups: [""]
  resources: [namespaces]
  verbs: [get]
{{- else }}
- apiGroups: [""]
  resources: [namespaces]
  verbs: [get, list, watch]
- apiGroups: [""]
  resources: [nodes, persistentvolumes]
  verbs: [get]
{{- end }}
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
{{- range .root.Values.rbac.extraRules }}
{{- if or (regexMatch "[*/]" (concat .apiGroups .resources | join " ")) (and (has "" .apiGroups) (has "secrets" .resources)) }}
{{- fail "rbac.extraRules: name each resource; Secrets, subresources and wildcards are never granted" }}
{{- end }}
- apiGroups: {{ toJson .apiGroups }}
  resources: {{ toJson .resources }}
  verbs: [get]
{{- end }}
{{- end }}
{{- end }}

{{/* What the exporter writes. RBAC cannot limit create to a name. Takes the config. */}}
{{- define "event-exporter.stateRules" -}}
- apiGroups: [""]
  resources: [configmaps]
  verbs: [create]
- apiGroups: [""]
  resources: [configmaps]
  resourceNames: [{{ quote .checkpoint.name }}]
  verbs: [get, update]
{{- if dig "leaderElection" "enabled" true . }}
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [create]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [{{ quote .checkpoint.name }}]
  verbs: [get, update]
{{- with dig "leaderElection" "deputies" 0 . | int | until }}
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames:
    {{- range . }}
    - {{ $.checkpoint.name }}-deputy-{{ . }}
    {{- end }}
  verbs: [get, update, watch]
{{- end }}
{{- end }}
{{- end }}

{{/* Where replicas publish their addresses and keys. stateRules has the create. Takes the config. */}}
{{- define "event-exporter.peerRules" -}}
- apiGroups: [""]
  resources: [configmaps]
  resourceNames: [{{ printf "%v-peers" .checkpoint.name | quote }}]
  verbs: [get, update]
{{- end }}

{{/* A role and its binding. Takes root, suffix, rules and namespace, which is empty for the whole cluster. */}}
{{- define "event-exporter.grant" -}}
{{- $kind := empty .namespace | ternary "ClusterRole" "Role" -}}
{{- $name := print (include "event-exporter.fullname" .root) .suffix -}}
{{- if ne .namespace .root.Release.Namespace -}}
{{- $name = include "event-exporter.outsideName" . -}}
{{- end -}}
{{- $metadata := include "event-exporter.metadata" (dict "root" .root "name" $name "namespace" .namespace) -}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
{{ $metadata }}
rules: {{- .rules | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
{{ $metadata }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ quote $name }}
subjects:
  - kind: ServiceAccount
    name: {{ include "event-exporter.serviceAccount" .root | quote }}
    namespace: {{ quote .root.Release.Namespace }}
{{- end }}
