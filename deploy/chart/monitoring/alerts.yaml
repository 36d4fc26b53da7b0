# A Prometheus rule file. The chart adds a selector to every metric of the exporter, so write none here.
# After a change, run `make manifests`.
groups:
  - name: event-exporter
    rules:
      # The first three fire within the five minutes of history that etcd keeps by default.
      # absent() sees only the loss of every cluster. So an installation is expected for a day after its last scrape.
      - alert: EventExporterNoLeader
        expr: |-
          max by (cluster, namespace, job) (0 * max_over_time(event_exporter_leader[1d]))
          unless max by (cluster, namespace, job) (event_exporter_leader) == 1
          or absent_over_time(event_exporter_leader[1d])
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No replica is exporting Events.
          description: No replica has held the Lease for two minutes, or none can be scraped.
          runbook: docs/runbook.md#eventexporternoleader

      - alert: EventExporterSourceSilent
        expr: time() - event_exporter_source_last_contact_timestamp_seconds > 150 and event_exporter_leader == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The leader cannot read Events.
          description: The API server has not answered a list or watch from {{ $labels.instance }} for over three minutes.
          runbook: docs/runbook.md#eventexportersourcesilent

      - alert: EventExporterSinkFailing
        expr: event_exporter_sink_lag_seconds > 120 and increase(event_exporter_sink_errors_total[5m]) > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: A sink is failing, and records are waiting.
          description: Sends to {{ $labels.sink }} fail. Its oldest record has waited {{ $value | humanizeDuration }}.
          runbook: docs/runbook.md#eventexportersinkfailing

      - alert: EventExporterCheckpointNotWritten
        expr: time() - event_exporter_checkpoint_last_write_timestamp_seconds > 180 and event_exporter_leader == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: The checkpoint is not being written.
          description: A restart of {{ $labels.instance }} would repeat five minutes of records, or more.
          runbook: docs/runbook.md#eventexportercheckpointnotwritten

      # Half of the hour for which the API server keeps Events by default.
      - alert: EventExporterLagNearEventTTL
        expr: event_exporter_sink_lag_seconds > 1800
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Events will expire before a sink gets them.
          description: The oldest record for {{ $labels.sink }} has waited {{ $value | humanizeDuration }}.
          runbook: docs/runbook.md#eventexporterlagneareventttl

      # Only the leader reports parked records, so the range bridges a failover, and the instance is left out.
      - alert: EventExporterRecordsParked
        expr: max by (cluster, namespace, job, sink, target) (max_over_time(event_exporter_sink_target_parked[5m])) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Some records cannot be delivered, while others go on.
          description: Records for {{ $labels.sink }}{{ with $labels.target }}, at {{ . }},{{ end }} have been parked for half an hour.
          runbook: docs/runbook.md#eventexporterrecordsparked

      # Here too the ranges bridge a failover. A sink that is caught up holds up to an eighth of the spool.
      - alert: EventExporterBacklogNearSpoolLimit
        expr: |-
          max by (cluster, namespace, job, sink) (
            max_over_time(event_exporter_sink_spool_bytes[3m])
            / ignoring (sink) group_left () (max_over_time(event_exporter_spool_max_bytes[3m]) > 0)
          ) > 0.75
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The spool will soon overwrite records that a sink has yet to get.
          description: The backlog of {{ $labels.sink }} takes {{ $value | humanizePercentage }} of the spool's limit.
          runbook: docs/runbook.md#eventexporterbacklognearspoollimit

      # Apart from the next alert, so that whoever chose to have no spool can silence it alone.
      - alert: EventExporterSpoolOff
        expr: |-
          max by (cluster, namespace, job) (
            max_over_time(event_exporter_spool_bytes[3m]) == 0 and max_over_time(event_exporter_leader[3m]) == 1
          )
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The leader has no spool, so a sink's outage can lose Events.
          description: For ten minutes, the leader's spool has been turned off or could not be opened.
          runbook: docs/runbook.md#eventexporterspooloff

      # A failing spool counts an error every minute. A damaged file counts one, which leaves the range before the wait ends.
      - alert: EventExporterSpoolFailing
        expr: increase(event_exporter_spool_errors_total[3m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A replica's spool is failing.
          description: For ten minutes, the spool of {{ $labels.instance }} has had errors.
          runbook: docs/runbook.md#eventexporterspoolfailing

      # The ranges bridge a failover, so only a copy restarts the wait.
      - alert: EventExporterSpoolNotCopied
        expr: |-
          max by (cluster, namespace, job) (
            max_over_time(event_exporter_spool_copies_wanted[3m]) == 1 and max_over_time(event_exporter_leader[3m]) == 1
          )
          unless max by (cluster, namespace, job) (event_exporter_spool_copies) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The spool has no copy, so a sink's backlog could be lost with the leader's pod.
          description: For ten minutes, no standby has caught up with the leader's spool.
          runbook: docs/runbook.md#eventexporterspoolnotcopied

      # increase() misses what a process counts before its first scrape, which is when most gaps
      # are found. So in a young process, any count at all is news. An operator's own discard is not.
      - alert: EventExporterRecordsRejected
        expr: |-
          increase(event_exporter_sink_rejected_total{reason!="discarded"}[15m]) > 0
          or (event_exporter_sink_rejected_total{reason!="discarded"} > 0 and ignoring (sink, reason) time() - process_start_time_seconds < 900)
        labels: {severity: warning}
        annotations:
          summary: Records were dropped.
          description: Records for {{ $labels.sink }} were rejected for good ({{ $labels.reason }}).
          runbook: docs/runbook.md#eventexporterrecordsrejected

      - alert: EventExporterGap
        expr: |-
          increase(event_exporter_gaps_total{reason!="compacted"}[1h]) > 0
          or (event_exporter_gaps_total{reason!="compacted"} > 0 and ignoring (sink, reason) time() - process_start_time_seconds < 3600)
        labels: {severity: warning}
        annotations:
          summary: Events may have been missed for good.
          description: What {{ $labels.sink }} received has a gap ({{ $labels.reason }}).
          runbook: docs/runbook.md#eventexportergap

      # The latest version of every Event that still exists has arrived, so this pages nobody.
      - alert: EventExporterVersionsMissed
        expr: |-
          increase(event_exporter_gaps_total{reason="compacted"}[1h]) > 0
          or (event_exporter_gaps_total{reason="compacted"} > 0 and ignoring (sink, reason) time() - process_start_time_seconds < 3600)
        labels: {severity: info}
        annotations:
          summary: Earlier versions of Events, and deleted Events, may have been missed.
          description: What {{ $labels.sink }} received has a gap (compacted).
          runbook: docs/runbook.md#eventexporterversionsmissed

      - alert: EventExporterTerminationsFailing
        expr: increase(event_exporter_terminations_errors_total[2m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: OOM kills, rollouts or recoveries are not getting Events.
          description: For ten minutes, {{ $labels.instance }} has had errors in watching objects or writing Events.
          runbook: docs/runbook.md#eventexporterterminationsfailing

      # A refusal is routine while a namespace is deleted, and the next leader writes what a stop has left.
      - alert: EventExporterTerminationsDropped
        expr: increase(event_exporter_terminations_dropped_total{reason=~"queue_full|expired"}[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: Some OOM kills, rollouts or recoveries got no Event.
          description: Events were dropped ({{ $labels.reason }}).
          runbook: docs/runbook.md#eventexporterterminationsdropped
