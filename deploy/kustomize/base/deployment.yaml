apiVersion: apps/v1
kind: Deployment
metadata:
  name: event-exporter
spec:
  replicas: 2
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  minReadySeconds: 5
  template:
    metadata:
      annotations:
        # Without this, the cluster autoscaler never removes a node that has the emptyDir.
        cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes: spool
    spec:
      serviceAccountName: event-exporter
      automountServiceAccountToken: true
      enableServiceLinks: false
      # shutdownGrace, then time to write the checkpoint and release the Lease.
      terminationGracePeriodSeconds: 35
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      nodeSelector: {kubernetes.io/os: linux}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: {matchLabels: {app.kubernetes.io/name: event-exporter}}
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: {matchLabels: {app.kubernetes.io/name: event-exporter}}
      containers:
        - name: exporter
          image: event-exporter:dev
          imagePullPolicy: IfNotPresent
          args: [run, --config, /etc/event-exporter/config.yaml]
          env:
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - name: POD_NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
            - name: POD_IP
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
            - name: GOMEMLIMIT # 80% of the limit
              value: 204MiB
          ports:
            - {name: metrics, containerPort: 9102}
            - {name: replication, containerPort: 9103} # the config's spool.replication.port
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            timeoutSeconds: 5
            periodSeconds: 5
          resources:
            requests: {cpu: 20m, memory: 64Mi}
            limits: {cpu: "1", memory: 256Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: config, mountPath: /etc/event-exporter, readOnly: true}
            - {name: spool, mountPath: /var/lib/event-exporter/spool}
      volumes:
        - name: config
          configMap: {name: event-exporter-config}
        - name: spool
          emptyDir: {sizeLimit: 1Gi} # keep it a third above the config's spool.maxBytes, or the pod is evicted
