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
      # Crashes
      - {type: Warning, kind: Pod, reason: [OOMKilled, ContainerFailed, BackOff, Evicted]}
      - {reason: Killing, message: "failed (liveness|startup) probe"}   # it has the type Normal

      # Failed rollouts. A Deployment writes no Event when it misses its deadline, so these are the causes.
      - {type: Warning, reason: [FailedCreate, ReplicaSetCreateError, FailedScheduling, FailedDaemonPod, FailedPlacement]}
      - {type: Warning, kind: Pod, reason: [Failed, InspectFailed, ErrImageNeverPull, FailedCreatePodSandBox, FailedPostStartHook]}
      - {type: Warning, reason: Unhealthy, message: "Readiness probe", minCount: 10}   # a few failures are normal at a start

      # Jobs
      - {type: Warning, kind: [Job, CronJob]}

      # Volumes
      - {type: Warning, reason: [FailedMount, FailedMapVolume, FailedAttachVolume, FileSystemResizeFailed]}
      - {type: Warning, kind: [PersistentVolumeClaim, PersistentVolume]}
      - {reason: FailedBinding}   # Normal too

      # Nodes
      - {type: Warning, kind: Node}
      - {kind: Node, reason: [NodeNotReady, NodeHasDiskPressure, NodeHasInsufficientMemory, NodeHasInsufficientPID]}   # Normal too
    slack:
      url: ${SLACK_WEBHOOK_URL}

  archive:
    archive:
      url: ${ARCHIVE_URL}         # s3://bucket/prefix, gs://bucket/prefix, azblob://container/prefix or file:///folder
