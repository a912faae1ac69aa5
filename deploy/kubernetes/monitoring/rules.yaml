# Written by `python -m deploy.generate`. Edit the source, not this file.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {name: spamicity}
spec:
  # docs/alerts.md says what to do about each. `namespace` keeps Kubernetes installations apart.
  groups:
    - name: spamicity-service
      rules:
        - alert: SpamicityDown
          expr: |
            group by (namespace) (last_over_time(up{job="spamicity"}[1d]))
              unless on (namespace) up{job="spamicity"} == 1
            or group(absent_over_time(up{job="spamicity"}[1d]))
          for: 3m
          labels: {severity: critical}
          annotations:
            summary: No replica answers, so no host is being labelled.

        - alert: SpamicityReplicaDown
          expr: up{job="spamicity"} == 0 and on (namespace) up{job="spamicity"} == 1
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: "{{ $labels.instance }} does not answer."

        # Over a window, since the liveness probe restarts a stalled replica, which then looks well.
        - alert: SpamicityStalled
          expr: min_over_time(spamicity_healthy[5m]) == 0
          for: 10m
          labels: {severity: critical}
          annotations:
            summary: "{{ $labels.instance }} keeps failing to make progress."

        - alert: SpamicityBrokerUnreachable
          expr: spamicity_ready == 0
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: "{{ $labels.instance }} cannot reach Kafka."

        # While a partition changes hands, two replicas may report it.
        - alert: SpamicityLagGrowing
          expr: |
            sum by (namespace) (max by (namespace, topic, partition) (spamicity_consumer_lag)) > 1000
            and deriv(
              sum by (namespace) (max by (namespace, topic, partition) (spamicity_consumer_lag))[10m:]
            ) > 0
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: "{{ $value | humanize }} records are waiting, and the number is growing."

        # A new replica finds them before its first scrape, which `increase` alone would not see.
        - alert: SpamicityRecordsExpired
          expr: |
            sum by (namespace) (
              spamicity_expired_records_total unless spamicity_expired_records_total offset 1h
              or increase(spamicity_expired_records_total[1h])
            ) > 0
          labels: {severity: critical}
          annotations:
            summary: Kafka deleted records before they were read.

        - alert: SpamicityRecordsSkipped
          expr: |
            sum by (namespace) (
              spamicity_oversized_records_total unless spamicity_oversized_records_total offset 1h
              or increase(spamicity_oversized_records_total[1h])
            ) > 0
          labels: {severity: critical}
          annotations:
            summary: Records were passed over, because their batch expands past the limit.

        - alert: SpamicityTopicChanged
          expr: |
            sum by (namespace) (
              spamicity_topics_recreated_total unless spamicity_topics_recreated_total offset 1h
              or increase(spamicity_topics_recreated_total[1h])
            ) > 0
            or sum by (namespace) (
              spamicity_offset_resets_total unless spamicity_offset_resets_total offset 1h
              or increase(spamicity_offset_resets_total[1h])
            ) > 0
          labels: {severity: critical}
          annotations:
            summary: A topic was made again or truncated, so records or verdicts may be lost.

        - alert: SpamicityTopicMisconfigured
          expr: max by (namespace, topic, setting) (spamicity_topic_misconfigured) == 1
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: "{{ $labels.topic }} has an unsafe {{ $labels.setting }}."

        - alert: SpamicityOrderCheckFailing
          expr: max by (namespace) (spamicity_order_check_failing) == 1
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: The verdict topic cannot be checked, so a late verdict may outlive a newer one.

        - alert: SpamicityBadTimestamps
          expr: |
            sum by (namespace, fault) (
              increase(spamicity_bad_timestamps_total{fault!="missing"}[1h])
            ) > 0
          labels: {severity: warning}
          annotations:
            summary: "Records arrive with bad timestamps ({{ $labels.fault }})."

        - alert: SpamicityBadFeed
          expr: |
            sum by (namespace) (rate(spamicity_dead_letters_total{reason="out_of_range"}[5m])) / (
              sum by (namespace) (rate(spamicity_dead_letters_total[5m]))
              + sum by (namespace) (rate(spamicity_verdicts_total[5m]))
            ) > 0.01
            and sum by (namespace) (
              increase(spamicity_dead_letters_total{reason="out_of_range"}[5m])
            ) > 10
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: "{{ $value | humanizePercentage }} of records are unlike anything in training."

        - alert: SpamicityDeadLetterSurge
          expr: |
            sum by (namespace) (rate(spamicity_dead_letters_total[10m])) / (
              sum by (namespace) (rate(spamicity_dead_letters_total[10m]))
              + sum by (namespace) (rate(spamicity_verdicts_total[10m]))
            ) > 0.05
            and sum by (namespace) (increase(spamicity_dead_letters_total[10m])) > 20
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: "{{ $value | humanizePercentage }} of records cannot be scored."

    - name: spamicity-model
      rules:
        # The usual share is taken from before the last hour, so that a jump does not hide itself.
        - alert: SpamicitySpamRateJump
          expr: |
            sum by (namespace) (rate(spamicity_verdicts_total{label="spam"}[15m]))
              / sum by (namespace) (rate(spamicity_verdicts_total[15m]))
            > 0.01 + 2 * (
              sum by (namespace) (rate(spamicity_verdicts_total{label="spam"}[1d] offset 1h))
              / sum by (namespace) (rate(spamicity_verdicts_total[1d] offset 1h))
            )
            and sum by (namespace) (increase(spamicity_verdicts_total[15m])) > 500
          for: 10m
          labels: {severity: critical}
          annotations:
            summary: "{{ $value | humanizePercentage }} of verdicts are spam, over twice the usual."

        # An idle replica keeps its last window of hosts, so only working ones count.
        - alert: SpamicityScoreDrift
          expr: |
            max by (namespace) (
              spamicity_score_drift and ignoring (label) rate(spamicity_verdicts_total[15m]) > 0
            ) > 0.25
          for: 1h
          labels: {severity: warning}
          annotations:
            summary: Scores are no longer distributed as in training.

        - alert: SpamicityFeatureDrift
          expr: |
            count by (namespace) (
              max by (namespace, feature) (
                spamicity_feature_drift
                and ignoring (feature, label) rate(spamicity_verdicts_total[15m]) > 0
              ) > 0.25
            )
          for: 1h
          labels: {severity: warning}
          annotations:
            summary: "{{ $value }} of the model's features are no longer distributed as in training."

        - alert: SpamicityReloadFailing
          expr: |
            max by (namespace, source) (spamicity_reload_failing or spamicity_lookup_reload_failing)
            == 1
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: "Cannot load {{ $labels.source }}, so the last good one is in use."

        - alert: SpamicityOverridesEmptied
          expr: max by (namespace) (spamicity_overrides_emptied) == 1
          labels: {severity: critical}
          annotations:
            summary: The overrides file has lost all its rules.

        - alert: SpamicityModelStale
          expr: time() - min by (namespace) (spamicity_model_created_timestamp_seconds) > 30 * 86400
          for: 1h
          labels: {severity: warning}
          annotations:
            summary: The serving model was trained over 30 days ago.

        - alert: SpamicityRetrainFailed
          expr: max by (registry) (spamicity_retrain_outcome{outcome="failed"}) == 1
          for: 1h
          labels: {severity: warning}
          annotations:
            summary: "The last retraining for {{ $labels.registry }} failed."

    # Each replica of `lookup` holds all the hosts, so the counts are not summed.
    - name: spamicity-blocklist
      rules:
        - alert: SpamicityLookupDown
          expr: up{job="spamicity-lookup"} == 0 or spamicity_lookup_ready == 0
          for: 15m
          labels: {severity: critical}
          annotations:
            summary: "{{ $labels.instance }} gives no answers about hosts."

        - alert: SpamicityBlocklistStale
          expr: spamicity_lookup_age_seconds > 60 and spamicity_lookup_ready == 1
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: "{{ $labels.instance }} answers from verdicts that are not current."

        - alert: SpamicityBlocklistGrowing
          expr: |
            max by (namespace) (spamicity_lookup_blocked_hosts)
            > 50 + 1.25 * max by (namespace) (spamicity_lookup_blocked_hosts offset 1d)
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: "{{ $value }} hosts are blocked, over a quarter more than a day ago."

        - alert: SpamicityBlocklistFalling
          expr: |
            max by (namespace) (spamicity_lookup_blocked_hosts)
            < 0.75 * max by (namespace) (max_over_time(spamicity_lookup_blocked_hosts[1d])) - 50
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: "{{ $value }} hosts are blocked, after a fall of over a quarter within a day."

        - alert: SpamicityBlocksLost
          expr: max by (namespace) (spamicity_lookup_lost_hosts) > 0
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: "{{ $value }} blocked hosts vanished with the verdict topic."

        - alert: SpamicityBlocksMisdated
          expr: max by (namespace) (spamicity_lookup_misdated_hosts) > 0
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: "{{ $value }} spam verdicts are not dated in milliseconds."

    - name: spamicity-ingest
      rules:
        - alert: SpamicityIngestDown
          expr: up{job="spamicity-ingest"} == 0 or spamicity_ingest_ready == 0
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: "{{ $labels.instance }} turns no pages into records."

        - alert: SpamicityIngestRestarting
          expr: increase(spamicity_ingest_reconnects_total[15m]) > 5
          labels: {severity: warning}
          annotations:
            summary: "{{ $labels.instance }} keeps losing its session with Kafka."

        - alert: SpamicityIngestBehind
          expr: |
            sum by (namespace) (spamicity_ingest_lag_messages) > 1000
            > 120 * sum by (namespace) (rate(spamicity_ingest_pages_total[5m]))
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: Over two minutes of pages are waiting.

        - alert: SpamicityPagesRejected
          expr: |
            sum by (namespace) (rate(spamicity_ingest_dead_letters_total[5m])) / (
              sum by (namespace) (rate(spamicity_ingest_dead_letters_total[5m]))
              + sum by (namespace) (rate(spamicity_ingest_pages_total[5m]))
            ) > 0.05
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: "{{ $value | humanizePercentage }} of pages cannot be read."

        - alert: SpamicityPagesLost
          expr: |
            sum by (namespace) (
              spamicity_ingest_expired_total unless spamicity_ingest_expired_total offset 1h
              or increase(spamicity_ingest_expired_total[1h])
            ) > 0
            or sum by (namespace) (
              spamicity_ingest_bad_summaries_total
                unless spamicity_ingest_bad_summaries_total offset 1h
              or increase(spamicity_ingest_bad_summaries_total[1h])
            ) > 0
          labels: {severity: critical}
          annotations:
            summary: Pages were deleted unread, or their stored summaries cannot be read.
