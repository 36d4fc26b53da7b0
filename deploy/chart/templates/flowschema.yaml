{{- /* helm upgrade --reuse-values brings no new defaults. */}}
{{- $flow := .Values.flowSchema | default dict }}
{{- if $flow.enabled }}
{{- $kubernetes := .Capabilities.KubeVersion.Version }}
{{- if semverCompare ">=1.29.0-0" $kubernetes }}
apiVersion: flowcontrol.apiserver.k8s.io/v1
{{- else if semverCompare ">=1.26.0-0" $kubernetes }}
apiVersion: flowcontrol.apiserver.k8s.io/v1beta3
{{- else }}
apiVersion: flowcontrol.apiserver.k8s.io/v1beta1
{{- end }}
kind: FlowSchema
{{ include "event-exporter.metadata" (dict "root" . "name" (include "event-exporter.outsideName" (dict "root" . "suffix" "")) "namespace" "") }}
spec:
  priorityLevelConfiguration:
    name: {{ $flow.priorityLevel | default "workload-high" | quote }}
  matchingPrecedence: {{ $flow.matchingPrecedence | default 1000 | int }}
  distinguisherMethod:
    type: ByUser
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount:
            name: {{ include "event-exporter.serviceAccount" . | quote }}
            namespace: {{ quote .Release.Namespace }}
      resourceRules:
        - {apiGroups: ["*"], resources: ["*"], verbs: ["*"], namespaces: ["*"], clusterScope: true}
{{- end }}
