{{- range .Values.extraObjects }}
{{- $object := . }}
{{- if kindIs "string" . }}
{{- $object = tpl . $ | fromYaml }}
{{- if regexMatch "(?m)^---" (trim . | trimPrefix "---") }}
{{- fail "extraObjects: an item holds several YAML documents; give each an item of its own" }}
{{- end }}
{{- end }}
{{- if $object.Error }}
{{- fail (printf "extraObjects: an item is not valid YAML: %s" $object.Error) }}
{{- end }}
{{- with $object }}
{{- $common := dict "labels" ($.Values.commonLabels | default dict) "annotations" ($.Values.commonAnnotations | default dict) }}
---
{{ mergeOverwrite (dict "metadata" (deepCopy $common)) . | toYaml }}
{{- end }}
{{- end }}
