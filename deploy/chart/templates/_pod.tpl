{{- define "event-exporter.pod" -}}
{{- $file := include "event-exporter.config" . -}}
{{- $config := fromYaml $file -}}
{{- $fullname := include "event-exporter.fullname" . -}}
{{- $ephemeralSpool := include "event-exporter.ephemeralSpoolMiB" . -}}
{{- $annotations := merge (dict "checksum/config" (sha256sum $file)) (.Values.podAnnotations | default dict) -}}
{{- if $ephemeralSpool -}}
{{- /* Without this, the cluster autoscaler never removes a node that has such a volume. */ -}}
{{- $key := "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes" -}}
{{- $_ := set $annotations $key (list (get $annotations $key) "spool" | compact | join ",") -}}
{{- end -}}
metadata:
  labels: {{- mergeOverwrite dict (.Values.commonLabels | default dict) (.Values.podLabels | default dict) (include "event-exporter.selector" . | fromYaml) | toYaml | nindent 4 }}
  annotations: {{- toYaml $annotations | nindent 4 }}
spec:
  serviceAccountName: {{ include "event-exporter.serviceAccount" . | quote }}
  automountServiceAccountToken: true
  enableServiceLinks: false
  {{- /* Time to drain, then to write the checkpoint and release the Lease. */}}
  terminationGracePeriodSeconds: {{ include "event-exporter.seconds" $config.shutdownGrace | int | default 20 | add 15 }}
  {{- $security := deepCopy (.Values.podSecurityContext | default dict) }}
  {{- if and (hasKey $security "fsGroup") (has (toString $security.fsGroup) (list "<nil>" "false")) }}
  {{- /* The platform assigns the group. Helm 4 drops a null in a parent chart's values.yaml, hence false. */}}
  {{- $_ := unset $security "fsGroup" }}
  {{- else if .Values.spool.enabled }}
  {{- $security = merge $security (dict "fsGroup" 65532 "fsGroupChangePolicy" "OnRootMismatch") }}
  {{- end }}
  securityContext: {{- toYaml $security | nindent 4 }}
  {{- with include "event-exporter.imagePullSecrets" . }}
  imagePullSecrets: {{- nindent 4 . }}
  {{- end }}
  {{- range $key := list "priorityClassName" "nodeSelector" "tolerations" "affinity" "topologySpreadConstraints" "initContainers" }}
  {{- with get $.Values $key }}
  {{ $key }}: {{- toYaml . | nindent 4 }}
  {{- end }}
  {{- end }}
  {{- if and (eq .Values.mode "deployment") (not .Values.topologySpreadConstraints) }}
  topologySpreadConstraints:
    {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
    - topologyKey: {{ . }}
      maxSkew: 1
      whenUnsatisfiable: ScheduleAnyway
      labelSelector:
        matchLabels: {{- include "event-exporter.selector" $ | nindent 10 }}
    {{- end }}
  {{- end }}
  containers:
    - name: exporter
      image: {{ include "event-exporter.image" . | quote }}
      imagePullPolicy: {{ .Values.image.pullPolicy }}
      args: [run, --config, /etc/event-exporter/config.yaml]
      env:
        - name: POD_NAME
          valueFrom: {fieldRef: {fieldPath: metadata.name}}
        - name: POD_NAMESPACE
          valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
        {{- $named := list }}
        {{- range .Values.env }}{{ $named = append $named .name }}{{ end }}
        {{- if not (has "POD_IP" $named) }}
        - name: POD_IP
          valueFrom: {fieldRef: {fieldPath: status.podIP}}
        {{- end }}
        {{- $memory := dig "limits" "memory" "" (.Values.resources | default dict) }}
        {{- if and $memory (not (has "GOMEMLIMIT" $named)) }}
        - name: GOMEMLIMIT
          value: {{ include "event-exporter.goMemLimit" $memory }}
        {{- end }}
        {{- with .Values.env }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- if or .Values.existingSecret .Values.envFrom }}
      envFrom:
        {{- with .Values.existingSecret }}
        - secretRef: {name: {{ quote . }}}
        {{- end }}
        {{- with .Values.envFrom }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- end }}
      ports:
        - {name: metrics, containerPort: {{ .Values.port }}}
        {{- with include "event-exporter.replicationPort" . }}
        - {name: replication, containerPort: {{ . }}}
        {{- end }}
      livenessProbe:
        httpGet: {path: /healthz, port: metrics}
        timeoutSeconds: 5
        failureThreshold: 6
      readinessProbe:
        httpGet: {path: /readyz, port: metrics}
        timeoutSeconds: 5
        periodSeconds: 5
      resources: {{- toYaml .Values.resources | nindent 8 }}
      securityContext: {{- toYaml .Values.securityContext | nindent 8 }}
      terminationMessagePolicy: FallbackToLogsOnError
      volumeMounts:
        - {name: config, mountPath: /etc/event-exporter, readOnly: true}
        {{- if .Values.existingSecret }}
        - {name: secret, mountPath: /var/run/secrets/event-exporter, readOnly: true}
        {{- end }}
        {{- if or .Values.spool.enabled $ephemeralSpool }}
        - {name: spool, mountPath: {{ quote $config.spool.dir }}}
        {{- end }}
        {{- with .Values.extraVolumeMounts }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    {{- with .Values.extraContainers }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
  volumes:
    - name: config
      configMap: {name: {{ .Values.existingConfigMap | default (printf "%s-config" $fullname) | quote }}}
    {{- with .Values.existingSecret }}
    - name: secret
      secret: {secretName: {{ quote . }}}
    {{- end }}
    {{- if .Values.spool.enabled }}
    - name: spool
      persistentVolumeClaim: {claimName: {{ .Values.spool.existingClaim | default (printf "%s-spool" $fullname) | quote }}}
    {{- else if $ephemeralSpool }}
    - name: spool
      emptyDir: {sizeLimit: {{ $ephemeralSpool }}Mi}
    {{- end }}
    {{- with .Values.extraVolumes }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
{{- end }}
