# One replica with a volume in place of the emptyDir. The config needs spool.dir: /var/lib/event-exporter/spool.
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
