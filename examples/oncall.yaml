# yaml-language-server: $schema=../config.schema.json
#
# A config for an on-call team: what broke goes to Slack, and every Event goes to an archive.
# Set the three variables, and use it as it is. docs/on-call.md explains it.

clusterName: ${CLUSTER_NAME}

terminations:
  enabled: true                   # Kubernetes writes no Event for an OOM kill or a failed exit
rollouts:
  enabled: true                   # nor for what a rollout changed
recoveries:
  enabled: true                   # nor for the end of a problem

sinks:
  oncall:
    match:
      # Every Warning about a pod but Unhealthy. A regexp has no "not", so these patterns fit every other reason.
      - {type: Warning, kind: Pod, reason: [".{0,3}", "[^U].*", "U[^n].*", "Un[^h].*", "Unh[^e].*", "Unhealthy.+"]}
      # A few failed probes are normal, above all at a start. These are the ones that have an effect.
      - {type: Warning, reason: Unhealthy, message: "Readiness probe", minCount: 10}
      - {reason: Killing, message: "failed (liveness|startup) probe"}

      # Workloads, volumes and nodes
      - {type: Warning, kind: [Deployment, StatefulSet, DaemonSet, ReplicaSet, Job, CronJob, PersistentVolumeClaim, PersistentVolume, Node]}
      - {type: Warning, reason: FailedCreate}   # from other controllers too

      # Trouble that has the type Normal
      - {kind: Pod, reason: DeadlineExceeded}
      - {reason: FailedBinding}
      - {kind: Node, reason: [NodeNotReady, NodeHasDiskPressure, NodeHasInsufficientMemory, NodeHasInsufficientPID]}
    drop:
      # A healthy kubelet's start
      - {reason: [InvalidDiskCapacity, NetworkNotReady, CgroupV1, PossibleMemoryBackedVolumesOnDisk]}
      - {reason: FailedMount, message: ["object .* not registered", "failed to sync (configmap|secret) cache"]}

      # Settings that are reported for as long as a pod runs. A pull that does fail has the reason Failed.
      - {reason: [DNSConfigForming, MissingClusterDNS, CheckLimitsForResolvConf, ProbeWarning, FailedToRetrieveImagePullSecret]}
    slack:
      url: ${SLACK_WEBHOOK_URL}

  archive:
    archive:
      url: ${ARCHIVE_URL}         # s3://bucket/prefix, gs://bucket/prefix, azblob://container/prefix or file:///folder
