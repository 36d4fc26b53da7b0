# One replica with a volume in place of the emptyDir.
# The config needs spool.dir: /var/lib/event-exporter/spool, and spool.replication.enabled: false.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: [pvc.yaml]
patches:
  - target: {kind: Deployment, name: event-exporter}
    patch: |-
      - {op: replace, path: /spec/replicas, value: 1}
      - {op: replace, path: /spec/strategy, value: {type: Recreate}}
      - {op: add, path: /spec/template/spec/securityContext/fsGroup, value: 65532}
      - {op: add, path: /spec/template/spec/securityContext/fsGroupChangePolicy, value: OnRootMismatch}
      - {op: test, path: /spec/template/spec/containers/0/ports/1/name, value: replication}
      - {op: remove, path: /spec/template/spec/containers/0/ports/1}
  - target: {kind: Role, name: event-exporter-state}
    patch: |-
      - {op: test, path: /rules/4/resourceNames, value: [event-exporter-checkpoint-peers]}
      - {op: remove, path: /rules/4}
  - patch: |-
      apiVersion: apps/v1
      kind: Deployment
      metadata: {name: event-exporter}
      spec:
        template:
          metadata:
            annotations: {cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes: null}
          spec:
            volumes:
              - name: config
              - {name: spool, emptyDir: null, persistentVolumeClaim: {claimName: event-exporter-spool}}
  - patch: |-
      $patch: delete
      apiVersion: policy/v1
      kind: PodDisruptionBudget
      metadata: {name: event-exporter}
