source:
  namespaces: ["${POD_NAMESPACE}"]
spool:
  dir: /var/lib/event-exporter/spool
  maxBytes: 768Mi # three quarters of the emptyDir's limit
sinks:
  console:
    stdout: {}
