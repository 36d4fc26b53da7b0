# One receiver of every type that kubernetes-event-exporter has.
route:
  match:
    - {receiver: pipe}
    - {receiver: webhook}
    - {receiver: file}
    - {receiver: syslog}
    - {receiver: stdout}
    - {receiver: elasticsearch}
    - {receiver: opensearch}
    - {receiver: slack}
    - {receiver: kafka}
    - {receiver: teams}
    - {receiver: loki}
    - {receiver: sqs}
    - {receiver: sns}
    - {receiver: kinesis}
    - {receiver: firehose}
    - {receiver: eventbridge}
    - {receiver: pubsub}
    - {receiver: opsgenie}
    - {receiver: opscenter}
    - {receiver: bigquery}
    - {receiver: inMemory}
x-layout: &layout {text: "{{ .Reason }}: {{ .Message }}"}
receivers:
  - {name: pipe, pipe: {path: /var/log/events.pipe, layout: *layout}}
  - {name: webhook, webhook: {endpoint: "https://hooks.example.com/k8s", layout: *layout}}
  - {name: file, file: {path: /var/log/events.json, layout: *layout}}
  - {name: syslog, syslog: {network: tcp, address: "logs.example.com:514", tag: events}}
  - {name: stdout, stdout: {layout: *layout}}
  - {name: elasticsearch, elasticsearch: {hosts: ["https://search.example.com"], index: events, layout: *layout}}
  - {name: opensearch, opensearch: {hosts: ["https://search.example.com"], index: events, layout: *layout}}
  - {name: slack, slack: {token: xoxb-1, channel: ops, message: "{{ .Reason }}: {{ .Message }}"}}
  - {name: kafka, kafka: {brokers: ["kafka.example.com:9092"], topic: events, layout: *layout}}
  - {name: teams, teams: {endpoint: "https://teams.example.com/hook"}}
  - {name: loki, loki: {url: "https://loki.example.com/loki/api/v1/push", streamLabels: {job: events}, layout: *layout}}
  - {name: sqs, sqs: {queueName: events, region: eu-west-1, layout: *layout}}
  - {name: sns, sns: {topicARN: "arn:aws:sns:eu-west-1:123456789012:events", region: eu-west-1, layout: *layout}}
  - {name: kinesis, kinesis: {streamName: events, region: eu-west-1, layout: *layout}}
  - {name: firehose, firehose: {deliveryStreamName: events, region: eu-west-1, deDot: true, layout: *layout}}
  - {name: eventbridge, eventbridge: {eventBusName: ops, source: cd, detailType: deployment, region: eu-west-1, details: *layout}}
  - {name: pubsub, pubsub: {gcloud_project_id: shop-prod, topic: events, create_topic: false}}
  - name: opsgenie
    opsgenie:
      apiKey: key
      URL: api.eu.opsgenie.com
      priority: P2
      message: "{{ .Reason }} in {{ .Namespace }}"
      alias: "{{ .UID }}"
      description: "{{ .Message }}"
      tags: [event, "{{ .InvolvedObject.Kind }}"]
      details: {name: "{{ .InvolvedObject.Name }}"}
  - {name: opscenter, opscenter: {title: "{{ .Reason }}", source: events, region: eu-west-1}}
  - {name: bigquery, bigquery: {project: shop-prod, dataset: logs, table: events}}
  - {name: inMemory, inMemory: {}}
