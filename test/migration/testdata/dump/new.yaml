# Migrated from kubernetes-event-exporter.
clusterName: prod-eu
log:
  level: error
enrich:
  annotations:
    - .* # all but manifests; annotations can hold secrets, so list only those that you use

sinks:
  dump:
    startFrom: now
    stdout: {}
