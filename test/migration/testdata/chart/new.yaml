# Migrated from kubernetes-event-exporter.
# It reads these environment variables: SINK_URL
# Patterns match a whole value, except for message. The old ones matched any part, hence the .*
log:
  level: debug
enrich:
  annotations:
    - .* # all but manifests; annotations can hold secrets, so list only those that you use

sinks:
  dump:
    startFrom: now
    stdout: {}

  loki:
    startFrom: now
    loki:
      url: ${SINK_URL}/loki/api/v1/push
      headers:
        X-Scope-OrgID: platform
      labels:
        source: kubernetes-event-exporter
        cluster: staging
        job: "" # remove this line to get the label
        instance: "" # remove this line to get the label
        namespace: "" # remove this line to get the label
      format: record

  loki-warnings:
    startFrom: now
    match:
      - type: .*Warning.*
    loki:
      url: ${SINK_URL}/loki/api/v1/push
      labels:
        job: warnings
        instance: "" # remove this line to get the label
        cluster: "" # remove this line to get the label
        namespace: "" # remove this line to get the label
      layout:
        msg: '{{ .Message }}'
        object: '{{ .InvolvedObject.Kind }}/{{ .InvolvedObject.Name }}'
