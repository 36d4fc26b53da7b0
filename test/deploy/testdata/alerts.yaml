# Input for `promtool test rules`. Replica a leads, and b stands by.
rule_files: [alerts.yaml]
evaluation_interval: 1m
tests:
  - name: a failover is quiet, and a lasting vacancy is not
    interval: 1m
    input_series:
      - series: 'event_exporter_leader{job="event-exporter", namespace="event-exporter", instance="a"}'
        values: 1x4 0x20
      - series: 'event_exporter_leader{job="event-exporter", namespace="event-exporter", instance="b"}'
        values: 0x5 1x4 0x14
    alert_rule_test:
      - {eval_time: 5m, alertname: EventExporterNoLeader}
      - {eval_time: 8m, alertname: EventExporterNoLeader}
      - eval_time: 13m
        alertname: EventExporterNoLeader
        exp_alerts:
          - exp_labels: {severity: critical, job: event-exporter, namespace: event-exporter}
            exp_annotations:
              summary: No replica is exporting Events.
              description: No replica has held the Lease for two minutes, or none can be scraped.
              runbook: docs/runbook.md#eventexporternoleader

  - name: of two clusters, the one that vanishes is named for a day, and a rollout in the other is quiet
    interval: 1m
    input_series:
      - series: 'event_exporter_leader{job="event-exporter", namespace="event-exporter", cluster="eu", instance="a"}'
        values: 1x9 stale
      - series: 'event_exporter_leader{job="event-exporter", namespace="event-exporter", cluster="eu", instance="b"}'
        values: 0x9 stale
      - series: 'event_exporter_leader{job="event-exporter", namespace="event-exporter", cluster="us", instance="a"}'
        values: 1x4 stale
      - series: 'event_exporter_leader{job="event-exporter", namespace="event-exporter", cluster="us", instance="c"}'
        values: _x6 1x1500
    alert_rule_test:
      - {eval_time: 7m, alertname: EventExporterNoLeader}
      - {eval_time: 11m, alertname: EventExporterNoLeader}
      - eval_time: 12m
        alertname: EventExporterNoLeader
        exp_alerts:
          - exp_labels: {severity: critical, job: event-exporter, namespace: event-exporter, cluster: eu}
            exp_annotations:
              summary: No replica is exporting Events.
              description: No replica has held the Lease for two minutes, or none can be scraped.
              runbook: docs/runbook.md#eventexporternoleader
      - eval_time: 23h
        alertname: EventExporterNoLeader
        exp_alerts:
          - exp_labels: {severity: critical, job: event-exporter, namespace: event-exporter, cluster: eu}
            exp_annotations:
              summary: No replica is exporting Events.
              description: No replica has held the Lease for two minutes, or none can be scraped.
              runbook: docs/runbook.md#eventexporternoleader
      - {eval_time: 25h, alertname: EventExporterNoLeader}

  - name: the only cluster vanishes, gives one alert, and returns
    interval: 1m
    input_series:
      - series: 'event_exporter_leader{job="event-exporter", namespace="event-exporter", cluster="eu", instance="a"}'
        values: 1x9 stale _x19 1x10
    alert_rule_test:
      - eval_time: 20m
        alertname: EventExporterNoLeader
        exp_alerts:
          - exp_labels: {severity: critical, job: event-exporter, namespace: event-exporter, cluster: eu}
            exp_annotations:
              summary: No replica is exporting Events.
              description: No replica has held the Lease for two minutes, or none can be scraped.
              runbook: docs/runbook.md#eventexporternoleader
      - {eval_time: 31m, alertname: EventExporterNoLeader}

  - name: a leader in one cluster does not answer for a standby at the same address in another
    interval: 1m
    input_series:
      - series: 'event_exporter_leader{job="event-exporter", namespace="event-exporter", cluster="eu", instance="a"}'
        values: 0x30
      - series: 'event_exporter_leader{job="event-exporter", namespace="event-exporter", cluster="us", instance="a"}'
        values: 1x30
      - series: 'event_exporter_source_last_contact_timestamp_seconds{job="event-exporter", namespace="event-exporter", cluster="eu", instance="a"}'
        values: 0x30
      - series: 'event_exporter_source_last_contact_timestamp_seconds{job="event-exporter", namespace="event-exporter", cluster="us", instance="a"}'
        values: 0+60x30
    alert_rule_test:
      - {eval_time: 20m, alertname: EventExporterSourceSilent}
      - eval_time: 20m
        alertname: EventExporterNoLeader
        exp_alerts:
          - exp_labels: {severity: critical, job: event-exporter, namespace: event-exporter, cluster: eu}
            exp_annotations:
              summary: No replica is exporting Events.
              description: No replica has held the Lease for two minutes, or none can be scraped.
              runbook: docs/runbook.md#eventexporternoleader

  - name: nothing to scrape is no leader either
    interval: 1m
    promql_expr_test:
      - expr: count(ALERTS{alertname="EventExporterNoLeader", alertstate="firing"})
        eval_time: 3m
        exp_samples: [{value: 1}]

  - name: the source falls silent after ten minutes, and a standby's zero never counts
    interval: 1m
    input_series:
      - series: 'event_exporter_leader{job="event-exporter", namespace="event-exporter", instance="a"}'
        values: 1x30
      - series: 'event_exporter_leader{job="event-exporter", namespace="event-exporter", instance="b"}'
        values: 0x30
      - series: 'event_exporter_source_last_contact_timestamp_seconds{job="event-exporter", namespace="event-exporter", instance="a"}'
        values: 0+60x10 600x20
      - series: 'event_exporter_source_last_contact_timestamp_seconds{job="event-exporter", namespace="event-exporter", instance="b"}'
        values: 0x30
    alert_rule_test:
      - {eval_time: 12m, alertname: EventExporterSourceSilent}
      - eval_time: 14m
        alertname: EventExporterSourceSilent
        exp_alerts:
          - exp_labels: {severity: critical, job: event-exporter, namespace: event-exporter, instance: a}
            exp_annotations:
              summary: The leader cannot read Events.
              description: The API server has not answered a list or watch from a for over three minutes.
              runbook: docs/runbook.md#eventexportersourcesilent

  - name: writes of the checkpoint stop after ten minutes
    interval: 1m
    input_series:
      - series: 'event_exporter_leader{job="event-exporter", namespace="event-exporter", instance="a"}'
        values: 1x30
      - series: 'event_exporter_leader{job="event-exporter", namespace="event-exporter", instance="b"}'
        values: 0x30
      - series: 'event_exporter_checkpoint_last_write_timestamp_seconds{job="event-exporter", namespace="event-exporter", instance="a"}'
        values: 0+60x10 600x20
      - series: 'event_exporter_checkpoint_last_write_timestamp_seconds{job="event-exporter", namespace="event-exporter", instance="b"}'
        values: 0x30
    alert_rule_test:
      - {eval_time: 13m, alertname: EventExporterCheckpointNotWritten}
      - eval_time: 16m
        alertname: EventExporterCheckpointNotWritten
        exp_alerts:
          - exp_labels: {severity: warning, job: event-exporter, namespace: event-exporter, instance: a}
            exp_annotations:
              summary: The checkpoint is not being written.
              description: A restart of a would repeat five minutes of records, or more.
              runbook: docs/runbook.md#eventexportercheckpointnotwritten

  - name: retries that succeed are quiet, and an outage from the tenth minute is not
    interval: 1m
    input_series:
      - series: 'event_exporter_sink_errors_total{job="event-exporter", namespace="event-exporter", instance="a", sink="hook"}'
        values: 0+3x60
      - series: 'event_exporter_sink_lag_seconds{job="event-exporter", namespace="event-exporter", instance="a", sink="hook"}'
        values: 1x9 0+60x50
    alert_rule_test:
      - {eval_time: 9m, alertname: EventExporterSinkFailing}
      - eval_time: 14m
        alertname: EventExporterSinkFailing
        exp_alerts:
          - exp_labels: {severity: warning, job: event-exporter, namespace: event-exporter, instance: a, sink: hook}
            exp_annotations:
              summary: A sink is failing, and records are waiting.
              description: Sends to hook fail. Its oldest record has waited 4m 0s.
              runbook: docs/runbook.md#eventexportersinkfailing

  - name: a slow sink is not failing, yet its lag pages
    interval: 1m
    input_series:
      - series: 'event_exporter_sink_errors_total{job="event-exporter", namespace="event-exporter", instance="a", sink="hook"}'
        values: 0x60
      - series: 'event_exporter_sink_lag_seconds{job="event-exporter", namespace="event-exporter", instance="a", sink="hook"}'
        values: 0+60x60
    alert_rule_test:
      - {eval_time: 29m, alertname: EventExporterSinkFailing}
      - {eval_time: 29m, alertname: EventExporterLagNearEventTTL}
      - eval_time: 32m
        alertname: EventExporterLagNearEventTTL
        exp_alerts:
          - exp_labels: {severity: critical, job: event-exporter, namespace: event-exporter, instance: a, sink: hook}
            exp_annotations:
              summary: Events will expire before a sink gets them.
              description: The oldest record for hook has waited 32m 0s.
              runbook: docs/runbook.md#eventexporterlagneareventttl

  - name: records stay parked through two failovers and fire once, while those that are soon delivered are quiet
    interval: 1m
    input_series:
      - series: 'event_exporter_sink_target_parked{job="event-exporter", namespace="event-exporter", cluster="eu", instance="a", sink="hook", target="pay"}'
        values: 3x14 stale _x26 3x16 0x20
      - series: 'event_exporter_sink_target_parked{job="event-exporter", namespace="event-exporter", cluster="eu", instance="b", sink="hook", target="pay"}'
        values: _x17 0 3x21 stale
      - series: 'event_exporter_sink_target_parked{job="event-exporter", namespace="event-exporter", cluster="eu", instance="b", sink="chat"}'
        values: _x17 1x20 0x40
      - series: 'event_exporter_sink_target_parked{job="event-exporter", namespace="event-exporter", cluster="us", instance="a", sink="hook", target="pay"}'
        values: 0x80
    alert_rule_test:
      - {eval_time: 29m, alertname: EventExporterRecordsParked}
      - eval_time: 30m
        alertname: EventExporterRecordsParked
        exp_alerts:
          - exp_labels: {severity: warning, job: event-exporter, namespace: event-exporter, cluster: eu, sink: hook, target: pay}
            exp_annotations:
              summary: Some records cannot be delivered, while others go on.
              description: Records for hook, at pay, have been parked for half an hour.
              runbook: docs/runbook.md#eventexporterrecordsparked
      - eval_time: 41m
        alertname: EventExporterRecordsParked
        exp_alerts:
          - exp_labels: {severity: warning, job: event-exporter, namespace: event-exporter, cluster: eu, sink: hook, target: pay}
            exp_annotations:
              summary: Some records cannot be delivered, while others go on.
              description: Records for hook, at pay, have been parked for half an hour.
              runbook: docs/runbook.md#eventexporterrecordsparked
      - eval_time: 50m
        alertname: EventExporterRecordsParked
        exp_alerts:
          - exp_labels: {severity: warning, job: event-exporter, namespace: event-exporter, cluster: eu, sink: hook, target: pay}
            exp_annotations:
              summary: Some records cannot be delivered, while others go on.
              description: Records for hook, at pay, have been parked for half an hour.
              runbook: docs/runbook.md#eventexporterrecordsparked
      - {eval_time: 65m, alertname: EventExporterRecordsParked}

  - name: an operator's discard is quiet, in a young process and in an old one
    interval: 1m
    input_series:
      - series: 'process_start_time_seconds{job="event-exporter", namespace="event-exporter", instance="a"}'
        values: 0x60
      - series: 'event_exporter_sink_rejected_total{job="event-exporter", namespace="event-exporter", instance="a", sink="hook", reason="discarded"}'
        values: 4x29 9x30
    alert_rule_test:
      - {eval_time: 1m, alertname: EventExporterRecordsRejected}
      - {eval_time: 31m, alertname: EventExporterRecordsRejected}

  - name: a rejection before the first scrape fires and clears, and so does a later one
    interval: 1m
    input_series:
      - series: 'process_start_time_seconds{job="event-exporter", namespace="event-exporter", instance="a"}'
        values: 0x200
      - series: 'event_exporter_sink_rejected_total{job="event-exporter", namespace="event-exporter", instance="a", sink="hook", reason="too_large"}'
        values: 1x29 2x60
      - series: 'event_exporter_sink_rejected_total{job="event-exporter", namespace="event-exporter", instance="a", sink="hook", reason="refused"}'
        values: 0x90
    alert_rule_test:
      - eval_time: 1m
        alertname: EventExporterRecordsRejected
        exp_alerts:
          - exp_labels: {severity: warning, job: event-exporter, namespace: event-exporter, instance: a, sink: hook, reason: too_large}
            exp_annotations:
              summary: Records were dropped.
              description: Records for hook were rejected for good (too_large).
              runbook: docs/runbook.md#eventexporterrecordsrejected
      - {eval_time: 20m, alertname: EventExporterRecordsRejected}
      - eval_time: 31m
        alertname: EventExporterRecordsRejected
        exp_alerts:
          - exp_labels: {severity: warning, job: event-exporter, namespace: event-exporter, instance: a, sink: hook, reason: too_large}
            exp_annotations:
              summary: Records were dropped.
              description: Records for hook were rejected for good (too_large).
              runbook: docs/runbook.md#eventexporterrecordsrejected
      - {eval_time: 50m, alertname: EventExporterRecordsRejected}

  - name: a gap before the first scrape fires and clears, and so does a later one
    interval: 1m
    input_series:
      - series: 'process_start_time_seconds{job="event-exporter", namespace="event-exporter", instance="a"}'
        values: 0x200
      - series: 'event_exporter_gaps_total{job="event-exporter", namespace="event-exporter", instance="a", sink="hook", reason="expired"}'
        values: 1x89 2x100
      - series: 'event_exporter_gaps_total{job="event-exporter", namespace="event-exporter", instance="a", sink="hook", reason="history_replaced"}'
        values: 0x190
    alert_rule_test:
      - eval_time: 1m
        alertname: EventExporterGap
        exp_alerts:
          - exp_labels: {severity: warning, job: event-exporter, namespace: event-exporter, instance: a, sink: hook, reason: expired}
            exp_annotations:
              summary: Events may have been missed for good.
              description: What hook received has a gap (expired).
              runbook: docs/runbook.md#eventexportergap
      - {eval_time: 70m, alertname: EventExporterGap}
      - eval_time: 91m
        alertname: EventExporterGap
        exp_alerts:
          - exp_labels: {severity: warning, job: event-exporter, namespace: event-exporter, instance: a, sink: hook, reason: expired}
            exp_annotations:
              summary: Events may have been missed for good.
              description: What hook received has a gap (expired).
              runbook: docs/runbook.md#eventexportergap
      - {eval_time: 160m, alertname: EventExporterGap}

  - name: a compacted gap is only information
    interval: 1m
    input_series:
      - series: 'process_start_time_seconds{job="event-exporter", namespace="event-exporter", instance="a"}'
        values: 0x200
      - series: 'event_exporter_gaps_total{job="event-exporter", namespace="event-exporter", instance="a", sink="hook", reason="compacted"}'
        values: 1x200
    alert_rule_test:
      - {eval_time: 1m, alertname: EventExporterGap}
      - eval_time: 1m
        alertname: EventExporterVersionsMissed
        exp_alerts:
          - exp_labels: {severity: info, job: event-exporter, namespace: event-exporter, instance: a, sink: hook, reason: compacted}
            exp_annotations:
              summary: Earlier versions of Events, and deleted Events, may have been missed.
              description: What hook received has a gap (compacted).
              runbook: docs/runbook.md#eventexporterversionsmissed
      - {eval_time: 70m, alertname: EventExporterVersionsMissed}

  - name: terminations fail for long, and then expire
    interval: 1m
    input_series:
      - series: 'event_exporter_terminations_errors_total{job="event-exporter", namespace="event-exporter", instance="a"}'
        values: 0x5 3x24 5+2x60
      - series: 'event_exporter_terminations_dropped_total{job="event-exporter", namespace="event-exporter", instance="a", reason="refused"}'
        values: 0x5 9x90
      - series: 'event_exporter_terminations_dropped_total{job="event-exporter", namespace="event-exporter", instance="a", reason="expired"}'
        values: 0x80 2x15
    alert_rule_test:
      - {eval_time: 17m, alertname: EventExporterTerminationsFailing}
      - {eval_time: 10m, alertname: EventExporterTerminationsDropped}
      - eval_time: 45m
        alertname: EventExporterTerminationsFailing
        exp_alerts:
          - exp_labels: {severity: warning, job: event-exporter, namespace: event-exporter, instance: a}
            exp_annotations:
              summary: OOM kills, rollouts or recoveries are not getting Events.
              description: For ten minutes, a has had errors in watching objects or writing Events.
              runbook: docs/runbook.md#eventexporterterminationsfailing
      - eval_time: 82m
        alertname: EventExporterTerminationsDropped
        exp_alerts:
          - exp_labels: {severity: warning, job: event-exporter, namespace: event-exporter, instance: a, reason: expired}
            exp_annotations:
              summary: Some OOM kills, rollouts or recoveries got no Event.
              description: Events were dropped (expired).
              runbook: docs/runbook.md#eventexporterterminationsdropped

  - name: a backlog pages through a failover, until a rollout raises the limit, while one at three quarters is quiet
    interval: 1m
    input_series:
      - series: 'event_exporter_spool_max_bytes{job="event-exporter", namespace="event-exporter", instance="a"}'
        values: 1000x11 stale
      - series: 'event_exporter_spool_max_bytes{job="event-exporter", namespace="event-exporter", instance="b"}'
        values: 1000x19 stale
      - series: 'event_exporter_spool_max_bytes{job="event-exporter", namespace="event-exporter", instance="c"}'
        values: _x18 4000x20
      - series: 'event_exporter_sink_spool_bytes{job="event-exporter", namespace="event-exporter", instance="a", sink="hook"}'
        values: 125x9 800x1 stale
      - series: 'event_exporter_sink_spool_bytes{job="event-exporter", namespace="event-exporter", instance="a", sink="chat"}'
        values: 750x11 stale
      - series: 'event_exporter_sink_spool_bytes{job="event-exporter", namespace="event-exporter", instance="b", sink="hook"}'
        values: 0x13 800x5 stale
      - series: 'event_exporter_sink_spool_bytes{job="event-exporter", namespace="event-exporter", instance="c", sink="hook"}'
        values: _x21 800x17
    alert_rule_test:
      - {eval_time: 9m, alertname: EventExporterBacklogNearSpoolLimit}
      - {eval_time: 14m, alertname: EventExporterBacklogNearSpoolLimit}
      - eval_time: 15m
        alertname: EventExporterBacklogNearSpoolLimit
        exp_alerts:
          - exp_labels: {severity: critical, job: event-exporter, namespace: event-exporter, sink: hook}
            exp_annotations:
              summary: The spool will soon overwrite records that a sink has yet to get.
              description: The backlog of hook takes 80% of the spool's limit.
              runbook: docs/runbook.md#eventexporterbacklognearspoollimit
      - eval_time: 20m
        alertname: EventExporterBacklogNearSpoolLimit
        exp_alerts:
          - exp_labels: {severity: critical, job: event-exporter, namespace: event-exporter, sink: hook}
            exp_annotations:
              summary: The spool will soon overwrite records that a sink has yet to get.
              description: The backlog of hook takes 80% of the spool's limit.
              runbook: docs/runbook.md#eventexporterbacklognearspoollimit
      - {eval_time: 23m, alertname: EventExporterBacklogNearSpoolLimit}

  - name: a backlog that soon drains is quiet, and so is a spool without a limit
    interval: 1m
    input_series:
      - series: 'event_exporter_spool_max_bytes{job="event-exporter", namespace="event-exporter", instance="a", cluster="eu"}'
        values: 1000x20
      - series: 'event_exporter_sink_spool_bytes{job="event-exporter", namespace="event-exporter", instance="a", cluster="eu", sink="hook"}'
        values: 125x4 800 125x14
      - series: 'event_exporter_spool_max_bytes{job="event-exporter", namespace="event-exporter", instance="a", cluster="us"}'
        values: 0x20
      - series: 'event_exporter_sink_spool_bytes{job="event-exporter", namespace="event-exporter", instance="a", cluster="us", sink="hook"}'
        values: 1x20
    alert_rule_test:
      - {eval_time: 8m, alertname: EventExporterBacklogNearSpoolLimit}
      - {eval_time: 10m, alertname: EventExporterBacklogNearSpoolLimit}
      - {eval_time: 20m, alertname: EventExporterBacklogNearSpoolLimit}

  - name: the spool is off through a failover, until a rollout turns it on, and a standby's empty spool never counts
    interval: 1m
    input_series:
      - series: 'event_exporter_leader{job="event-exporter", namespace="event-exporter", instance="a"}'
        values: 1x5 stale
      - series: 'event_exporter_spool_bytes{job="event-exporter", namespace="event-exporter", instance="a"}'
        values: 0x5 stale
      - series: 'event_exporter_leader{job="event-exporter", namespace="event-exporter", instance="b"}'
        values: 0x7 1x7 stale
      - series: 'event_exporter_spool_bytes{job="event-exporter", namespace="event-exporter", instance="b"}'
        values: 0x15 stale
      - series: 'event_exporter_leader{job="event-exporter", namespace="event-exporter", instance="c"}'
        values: _x14 0x1 1x24
      - series: 'event_exporter_spool_bytes{job="event-exporter", namespace="event-exporter", instance="c"}'
        values: _x14 4096x26
      - series: 'event_exporter_leader{job="event-exporter", namespace="event-exporter", instance="d"}'
        values: _x16 0x24
      - series: 'event_exporter_spool_bytes{job="event-exporter", namespace="event-exporter", instance="d"}'
        values: _x16 0x24
    alert_rule_test:
      - {eval_time: 9m, alertname: EventExporterSpoolOff}
      - eval_time: 10m
        alertname: EventExporterSpoolOff
        exp_alerts:
          - exp_labels: {severity: warning, job: event-exporter, namespace: event-exporter}
            exp_annotations:
              summary: The leader has no spool, so a sink's outage can lose Events.
              description: For ten minutes, the leader's spool has been turned off or could not be opened.
              runbook: docs/runbook.md#eventexporterspooloff
      - {eval_time: 19m, alertname: EventExporterSpoolOff}
      - {eval_time: 40m, alertname: EventExporterSpoolOff}

  - name: a standby's spool fails through a failover, until a rollout replaces it, while a damaged file in each of the others is quiet
    interval: 1m
    input_series:
      - series: 'event_exporter_leader{job="event-exporter", namespace="event-exporter", instance="a"}'
        values: 1x9 stale
      - series: 'event_exporter_spool_errors_total{job="event-exporter", namespace="event-exporter", instance="a"}'
        values: 0x2 1x6 stale
      - series: 'event_exporter_leader{job="event-exporter", namespace="event-exporter", instance="b"}'
        values: 0x10 1x9 stale
      - series: 'event_exporter_spool_errors_total{job="event-exporter", namespace="event-exporter", instance="b"}'
        values: 0x4 1+1x15 stale
      - series: 'event_exporter_spool_errors_total{job="event-exporter", namespace="event-exporter", instance="c"}'
        values: _x10 0 1x29
    alert_rule_test:
      - {eval_time: 4m, alertname: EventExporterSpoolFailing}
      - {eval_time: 14m, alertname: EventExporterSpoolFailing}
      - eval_time: 15m
        alertname: EventExporterSpoolFailing
        exp_alerts:
          - exp_labels: {severity: warning, job: event-exporter, namespace: event-exporter, instance: b}
            exp_annotations:
              summary: A replica's spool is failing.
              description: For ten minutes, the spool of b has had errors.
              runbook: docs/runbook.md#eventexporterspoolfailing
      - {eval_time: 24m, alertname: EventExporterSpoolFailing}
      - {eval_time: 40m, alertname: EventExporterSpoolFailing}

  - name: the spool has no copy through a failover and a rollout, until a standby catches up, and a copy in another cluster is no help
    interval: 1m
    input_series:
      - series: 'event_exporter_leader{job="event-exporter", namespace="event-exporter", instance="a", cluster="eu"}'
        values: 1x4 stale
      - series: 'event_exporter_spool_copies_wanted{job="event-exporter", namespace="event-exporter", instance="a", cluster="eu"}'
        values: 1x4 stale
      - series: 'event_exporter_spool_copies{job="event-exporter", namespace="event-exporter", instance="a", cluster="eu"}'
        values: 0x4 stale
      - series: 'event_exporter_leader{job="event-exporter", namespace="event-exporter", instance="b", cluster="eu"}'
        values: 0x6 1x6 stale
      - series: 'event_exporter_spool_copies_wanted{job="event-exporter", namespace="event-exporter", instance="b", cluster="eu"}'
        values: 1x13 stale
      - series: 'event_exporter_spool_copies{job="event-exporter", namespace="event-exporter", instance="b", cluster="eu"}'
        values: 0x13 stale
      - series: 'event_exporter_leader{job="event-exporter", namespace="event-exporter", instance="c", cluster="eu"}'
        values: _x13 0x1 1x15
      - series: 'event_exporter_spool_copies_wanted{job="event-exporter", namespace="event-exporter", instance="c", cluster="eu"}'
        values: _x13 1x17
      - series: 'event_exporter_spool_copies{job="event-exporter", namespace="event-exporter", instance="c", cluster="eu"}'
        values: _x13 0x6 1x10
      - series: 'event_exporter_leader{job="event-exporter", namespace="event-exporter", instance="a", cluster="us"}'
        values: 1x30
      - series: 'event_exporter_spool_copies_wanted{job="event-exporter", namespace="event-exporter", instance="a", cluster="us"}'
        values: 1x30
      - series: 'event_exporter_spool_copies{job="event-exporter", namespace="event-exporter", instance="a", cluster="us"}'
        values: 1x30
    alert_rule_test:
      - {eval_time: 9m, alertname: EventExporterSpoolNotCopied}
      - eval_time: 10m
        alertname: EventExporterSpoolNotCopied
        exp_alerts:
          - exp_labels: {severity: warning, job: event-exporter, namespace: event-exporter, cluster: eu}
            exp_annotations:
              summary: The spool has no copy, so a sink's backlog could be lost with the leader's pod.
              description: For ten minutes, no standby has caught up with the leader's spool.
              runbook: docs/runbook.md#eventexporterspoolnotcopied
      - eval_time: 14m
        alertname: EventExporterSpoolNotCopied
        exp_alerts:
          - exp_labels: {severity: warning, job: event-exporter, namespace: event-exporter, cluster: eu}
            exp_annotations:
              summary: The spool has no copy, so a sink's backlog could be lost with the leader's pod.
              description: For ten minutes, no standby has caught up with the leader's spool.
              runbook: docs/runbook.md#eventexporterspoolnotcopied
      - eval_time: 19m
        alertname: EventExporterSpoolNotCopied
        exp_alerts:
          - exp_labels: {severity: warning, job: event-exporter, namespace: event-exporter, cluster: eu}
            exp_annotations:
              summary: The spool has no copy, so a sink's backlog could be lost with the leader's pod.
              description: For ten minutes, no standby has caught up with the leader's spool.
              runbook: docs/runbook.md#eventexporterspoolnotcopied
      - {eval_time: 20m, alertname: EventExporterSpoolNotCopied}

  - name: a copy that returns soon after a rollout is quiet, and so is a leader that wants none
    interval: 1m
    input_series:
      - series: 'event_exporter_leader{job="event-exporter", namespace="event-exporter", instance="a", cluster="eu"}'
        values: 1x11 stale
      - series: 'event_exporter_spool_copies_wanted{job="event-exporter", namespace="event-exporter", instance="a", cluster="eu"}'
        values: 1x11 stale
      - series: 'event_exporter_spool_copies{job="event-exporter", namespace="event-exporter", instance="a", cluster="eu"}'
        values: 1x11 stale
      - series: 'event_exporter_leader{job="event-exporter", namespace="event-exporter", instance="b", cluster="eu"}'
        values: 0x12 1x17
      - series: 'event_exporter_spool_copies_wanted{job="event-exporter", namespace="event-exporter", instance="b", cluster="eu"}'
        values: 1x30
      - series: 'event_exporter_spool_copies{job="event-exporter", namespace="event-exporter", instance="b", cluster="eu"}'
        values: 0x15 1x14
      - series: 'event_exporter_leader{job="event-exporter", namespace="event-exporter", instance="a", cluster="us"}'
        values: 1x30
      - series: 'event_exporter_spool_copies_wanted{job="event-exporter", namespace="event-exporter", instance="a", cluster="us"}'
        values: 0x30
      - series: 'event_exporter_spool_copies{job="event-exporter", namespace="event-exporter", instance="a", cluster="us"}'
        values: 0x30
    alert_rule_test:
      - {eval_time: 11m, alertname: EventExporterSpoolNotCopied}
      - {eval_time: 15m, alertname: EventExporterSpoolNotCopied}
      - {eval_time: 22m, alertname: EventExporterSpoolNotCopied}
      - {eval_time: 30m, alertname: EventExporterSpoolNotCopied}
