spool:
  dir: /var/lib/event-exporter/spool
  maxBytes: 1Gi
  replication: {enabled: false} # the one replica has nobody to copy to
sinks:
  console:
    stdout: {}
