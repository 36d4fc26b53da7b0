# Migrated from kubernetes-event-exporter.
enrich:
  annotations:
    - .* # all but manifests; annotations can hold secrets, so list only those that you use

sinks:
  pipe:
    startFrom: now
    file:
      path: /var/log/events.pipe
      maxSize: 0 # never rotate
      layout:
        text: '{{ .Reason }}: {{ .Message }}'

  webhook:
    startFrom: now
    webhook:
      url: https://hooks.example.com/k8s
      layout:
        text: '{{ .Reason }}: {{ .Message }}'

  file:
    startFrom: now
    file:
      path: /var/log/events.json
      maxBackups: 0 # keep all, as before
      layout:
        text: '{{ .Reason }}: {{ .Message }}'

  syslog:
    startFrom: now
    syslog:
      address: logs.example.com:514
      framing: newline
      tag: events
      maxBytes: 65000 # long records were not cut before

  stdout:
    startFrom: now
    stdout:
      layout:
        text: '{{ .Reason }}: {{ .Message }}'

  elasticsearch:
    startFrom: now
    elasticsearch:
      addresses:
        - https://search.example.com
      index: events
      template:
        enabled: false # keep the mappings and the privileges that you have
      layout:
        text: '{{ .Reason }}: {{ .Message }}'

  opensearch:
    startFrom: now
    opensearch:
      addresses:
        - https://search.example.com
      index: events
      template:
        enabled: false # keep the mappings and the privileges that you have
      layout:
        text: '{{ .Reason }}: {{ .Message }}'

  slack:
    startFrom: now
    match: [] # every Event; without this key, only Warnings
    slack:
      token: xoxb-1
      channel: ops
      message: '{{ .Reason }}: {{ .Message }}'

  kafka:
    startFrom: now
    kafka:
      brokers:
        - kafka.example.com:9092
      topic: events
      createTopic:
        enabled: true # in place of the broker's auto-creation
      key: '{{ .UID }}'
      layout:
        text: '{{ .Reason }}: {{ .Message }}'

  teams:
    startFrom: now
    match: [] # every Event; without this key, only Warnings
    teams:
      url: https://teams.example.com/hook
      layout:
        summary: event
        text: "Event: {{ .Message }} \nStatus: {{ .Reason }} \nMetadata: {{ (fromJson .ToJSON).metadata }}"

  loki:
    startFrom: now
    loki:
      url: https://loki.example.com/loki/api/v1/push
      labels:
        job: events
        instance: "" # remove this line to get the label
        cluster: "" # remove this line to get the label
        namespace: "" # remove this line to get the label
      layout:
        text: '{{ .Reason }}: {{ .Message }}'

  sqs:
    startFrom: now
    sqs:
      queue: events
      aws:
        region: eu-west-1
      layout:
        text: '{{ .Reason }}: {{ .Message }}'

  sns:
    startFrom: now
    sns:
      topicARN: arn:aws:sns:eu-west-1:123456789012:events
      aws:
        region: eu-west-1
      layout:
        text: '{{ .Reason }}: {{ .Message }}'

  kinesis:
    startFrom: now
    kinesis:
      stream: events
      aws:
        region: eu-west-1
      layout:
        text: '{{ .Reason }}: {{ .Message }}'

  firehose:
    startFrom: now
    firehose:
      stream: events
      aws:
        region: eu-west-1
      newline: false # as before; remove this line to end each record with a newline
      deDot: true
      layout:
        text: '{{ .Reason }}: {{ .Message }}'

  eventbridge:
    startFrom: now
    eventbridge:
      bus: ops
      source: cd
      detailType: deployment
      aws:
        region: eu-west-1
      layout:
        text: '{{ .Reason }}: {{ .Message }}'

  pubsub:
    startFrom: now
    pubsub:
      project: shop-prod
      topic: events
      orderingKey: "" # none, as before; remove this line to keep an Event's versions in order

  opsgenie:
    startFrom: now
    repeats: first # as before; each recurrence would be another alert
    webhook:
      url: https://api.eu.opsgenie.com/v2/alerts
      headers:
        Authorization: GenieKey key
      layout:
        message: '{{ .Reason }} in {{ .Namespace }}'
        alias: '{{ .UID }}'
        description: '{{ .Message }}'
        tags:
          - event
          - '{{ .InvolvedObject.Kind }}'
        details:
          name: '{{ .InvolvedObject.Name }}'
        priority: P2

  # Not migrated:
  # opscenter:
  #   startFrom: now

  # Not migrated:
  # bigquery:
  #   startFrom: now

  # Not migrated:
  # inMemory:
  #   startFrom: now
