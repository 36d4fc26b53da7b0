# Migrated from kubernetes-event-exporter.
# It reads these environment variables: CLUSTER, SINK_URL, TOKEN
# Patterns match a whole value, except for message. The old ones matched any part, hence the .*
clusterName: ${CLUSTER}
enrich:
  annotations:
    - .* # all but manifests; annotations can hold secrets, so list only those that you use

sinks:
  alerts:
    startFrom: now
    drop:
      - type: .*Normal.*
    webhook:
      url: ${SINK_URL}/alerts?source=k8s
      headers:
        Authorization: Bearer ${TOKEN}
        X-Reason: '{{ .Reason | lower }}'
      layout:
        title: 🔥 {{ .Reason }} in {{ .ClusterName }}
        text: |
          {{ .InvolvedObject.Kind }} {{ .InvolvedObject.Namespace }}/{{ .InvolvedObject.Name }}
          {{ .Message | replace "\n" " " | quote }}
        id: '{{ .UID }}'
        since: '{{ .GetTimestampISO8601 }}'
        nanos: '{{ mul .GetTimestampMs 1000000 }}'
        priority: null # written as 2, but sent as null
        page: "yes"
        details:
          host: '{{ .Source.Host }}'
          labels: '{{ toJson .InvolvedObject.Labels }}'
          team: '{{ index .InvolvedObject.Labels "team" | default "none" }}'
          cluster: ${CLUSTER:-}
        tags:
          - kubernetes
          - '{{ .Type | upper }}'
          - namespace: '{{ .Namespace }}'

  audit-log:
    startFrom: now
    match:
      - kind: [.*Deployment.*, .*Node.*]
    webhook:
      url: ${SINK_URL}/audit
      layout:
        event: '{{ toPrettyJson . }}'
