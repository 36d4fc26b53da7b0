# yaml-language-server: $schema=config.schema.json
#
# An example of event-exporter's config. Only `sinks` is required; outside it, the values
# shown are the defaults. docs/configuration.md has every key. Check a file with:
#
#   exporter validate --config config.yaml
#
# ${NAME} and ${NAME:-default} are replaced from the environment, inside values only.

clusterName: ""                 # added to every record, to tell clusters apart

log:
  level: info                   # debug, info, warn or error
  format: json                  # or console

server:
  address: ":9102"              # /metrics, /healthz and /readyz
  pprof: false                  # also serve /debug/pprof/

source:
  namespaces: []                # empty: all of them
  fieldSelector: ""             # lets the API server filter, such as type=Warning
  eventTTL: 1h                  # the API server's --event-ttl; gaps are judged by it

checkpoint:
  namespace: ""                 # empty: the pod's, else the kubeconfig context's
  name: event-exporter-checkpoint   # the ConfigMap, and the Lease
  interval: 2s                  # the most that a crash repeats

leaderElection:
  enabled: true

enrich:
  enabled: true                 # the object's labels, workload, node and namespace labels
  annotations: []               # patterns of the keys to export; they can hold secrets

redact: []                      # regexps to mask in messages and annotations

spool:
  dir: ""                       # set it, as the chart does, and a sink's outage of hours costs no version
  maxBytes: 1Gi

# Each sink has a name, which keys its position, and exactly one type key.
sinks:
  console:
    stdout: {}

  # The others are switched off, so that this file runs as it is.
  hook:
    enabled: false
    startFrom: now              # when it has no position yet; or beginning
    match:                      # any rule, and all fields of a rule
      - {type: Warning, namespace: "prod-.*"}
      - {namespaceLabels: {team: pay}}
    drop:
      - {reason: [Unhealthy, BackOff]}
    when: event.count >= 3      # CEL
    repeats: 10m                # one record per Event in that time; or all, or first
    giveUpAfter: 5m             # for a record that keeps failing while others are accepted; or never
    deadLetter:                 # gets what is given up
      file: {path: /data/refused.json}
    webhook:
      url: https://hooks.example.com/k8s
      format: single            # or ndjson, or array
      bearerToken: ${HOOK_TOKEN:-}   # or bearerTokenFile, which is read again when it changes

  stream:
    enabled: false
    kafka:
      brokers: ["kafka:9092"]
      topic: kube-events

  search:
    enabled: false
    elasticsearch:              # or opensearch
      addresses: ["https://es:9200"]
      index: kube-events
