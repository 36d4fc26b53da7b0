{{/* Demands one type key of a sink or a dead letter. A JSON Schema cannot read extraSinkTypes. Takes root, key and sink. */}}
{{- define "event-exporter.checkSink" -}}
{{- $builtIn := "alertmanager archive cloudwatch elasticsearch eventbridge file firehose kafka kinesis loki metric opensearch otlp pubsub slack sns sqs stdout syslog teams webhook" -}}
{{- $known := concat (splitList " " $builtIn) (.root.Values.extraSinkTypes | default list) -}}
{{- $types := omit .sink "deadLetter" "drop" "enabled" "giveUpAfter" "match" "maxAge" "onUnenriched" "queueBytes" "renamedFrom" "repeats" "silences" "startFrom" "when" | keys | sortAlpha -}}
{{- range $types -}}
{{- if not (has . $known) -}}
{{- fail (printf "%s.%s: unknown key; if it is a sink type of a custom build, add it to extraSinkTypes" $.key .) -}}
{{- end -}}
{{- end -}}
{{- if ne (len $types) 1 -}}
{{- fail (printf "%s needs one type key, such as stdout or webhook, and has %d: %v" .key (len $types) $types) -}}
{{- end -}}
{{- with .sink.deadLetter -}}
{{- include "event-exporter.checkSink" (dict "root" $.root "key" (printf "%s.deadLetter" $.key) "sink" .) -}}
{{- end -}}
{{- end }}
