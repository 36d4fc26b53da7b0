# Migrated from kubernetes-event-exporter.
# It reads these environment variables: SINK_URL
# Patterns match a whole value, except for message. The old ones matched any part, hence the .*
enrich:
  annotations:
    - .* # all but manifests; annotations can hold secrets, so list only those that you use

sinks:
  misspelt:
    startFrom: now
    match:
      - namespace: .*default.*
    stdout:
      layout:
        misspelt: '{{ .Name }}'

  starred:
    startFrom: now
    match:
      - kind: .*Node.*
    stdout:
      layout:
        starred: '{{ .Name }}'

  escaped:
    startFrom: now
    match:
      - message: \d+/\d+ nodes
    stdout:
      layout:
        escaped: '{{ .Name }}'

  twice-keyed:
    startFrom: now
    match:
      - type: .*Warning.*
        kind: .*Node.*
    stdout:
      layout:
        twiceKeyed: '{{ .Name }}'

  starved:
    startFrom: now
    when: "false" # no Event reached this receiver
    stdout: {}

  misplaced:
    startFrom: now
    match:
      - kind: .*Deployment.*
    webhook:
      url: ${SINK_URL}/misplaced
      headers:
        X-Broken: '{{"{{"}} .Nothing }}'
