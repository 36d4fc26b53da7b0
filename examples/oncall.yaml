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
      - {type: Warning, kind: [Pod, Deployment, StatefulSet, DaemonSet, ReplicaSet, Job, CronJob, PersistentVolumeClaim, PersistentVolume, Node]}
      - {type: Warning, reason: FailedCreate}   # from other controllers too
      # Trouble that has the type Normal
      - {reason: Killing, message: "failed (liveness|startup) probe"}
      - {kind: Pod, reason: DeadlineExceeded}
      - {reason: FailedBinding}
      - {kind: Node, reason: [NodeNotReady, NodeHasDiskPressure, NodeHasInsufficientMemory, NodeHasInsufficientPID]}
    drop:
      # A healthy kubelet's start
      - {reason: [InvalidDiskCapacity, NetworkNotReady, CgroupV1, PossibleMemoryBackedVolumesOnDisk]}
      # Settings that are reported for as long as a pod runs. A pull that does fail has the reason Failed.
      - {reason: [DNSConfigForming, MissingClusterDNS, CheckLimitsForResolvConf, ProbeWarning, FailedToRetrieveImagePullSecret]}
      # If these have an effect, a Killing follows.
      - {reason: Unhealthy, message: "^(Liveness|Startup) probe"}
    # A few of these are normal when a pod or a kubelet starts.
    when: >-
      event.count >= 10 || !(event.reason == "Unhealthy" ||
        event.reason == "FailedMount" && event.message.matches("not registered|failed to sync .* cache"))
    slack:
      url: ${SLACK_WEBHOOK_URL}

  archive:
    archive:
      url: ${ARCHIVE_URL}         # s3://bucket/prefix, gs://bucket/prefix, azblob://container/prefix or file:///folder
