# Migrated from kubernetes-event-exporter.
# It reads these environment variables: CLUSTER, SINK_URL, TOKEN
# Patterns match a whole value, except for message. The old ones matched any part, hence the .*
enrich:
  annotations:
    - .* # all but manifests; annotations can hold secrets, so list only those that you use

sinks:
  elastic:
    startFrom: now
    elasticsearch:
      addresses:
        - ${SINK_URL}
      apiKey: ${TOKEN}
      index: kube-events-{{ .Timestamp.Format "2006-01-02" }}
      latestOnly: true
      template:
        enabled: false # keep the mappings and the privileges that you have
      deDot: true
      layout: '{{ omit (fromJson .ToJSON) "namespaceLabels" "namespaceAnnotations" | asJson }}'

  summary:
    startFrom: now
    match:
      - type: .*Warning.*
    opensearch:
      addresses:
        - ${SINK_URL}
      username: exporter
      password: ${TOKEN}
      tls:
        insecureSkipVerify: true
      index: warnings-${CLUSTER}-{{ .Timestamp.Format "2006.01" }}
      template:
        enabled: false # keep the mappings and the privileges that you have
      deDot: true
      layout:
        '@timestamp': '{{ .GetTimestampISO8601 }}'
        reason: '{{ .Reason }}'
        message: '{{ .Message }}'
        last: '{{ .LastTimestamp.IsZero }}'
        labels: '{{ toJson .InvolvedObject.Labels }}'
