# promtool test rules deploy/prometheus/alerts.test.yml
# Beside the series that must raise each alert are some that come near it and must not.
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: every replica is down, or has vanished
    interval: 1m
    input_series:
      - {series: 'up{job="spamicity", namespace="bad", instance="a"}', values: 1x5 0x20}
      - {series: 'up{job="spamicity", namespace="gone", instance="b"}', values: 1x5 stale}
      - {series: 'up{job="spamicity", namespace="half", instance="c"}', values: 1x5 0x20}
      - {series: 'up{job="spamicity", namespace="half", instance="d"}', values: 1x30}
    alert_rule_test:
      - {alertname: SpamicityDown, eval_time: 7m}
      - alertname: SpamicityDown
        eval_time: 20m
        exp_alerts:
          - exp_labels: {namespace: bad, severity: critical}
            exp_annotations: &down {summary: "No replica answers, so no host is being labelled."}
          - exp_labels: {namespace: gone, severity: critical}
            exp_annotations: *down
      - alertname: SpamicityReplicaDown
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: spamicity, namespace: half, instance: c, severity: warning}
            exp_annotations: {summary: c does not answer.}

  - name: no replica was ever scraped
    interval: 1m
    input_series: []
    alert_rule_test:
      - alertname: SpamicityDown
        eval_time: 5m
        exp_alerts:
          - {exp_labels: {severity: critical}, exp_annotations: *down}

  - name: a replica stalls again after each restart, and another is cured by one
    interval: 1m
    input_series:
      - {series: 'spamicity_healthy{instance="bad"}', values: 1 0 1 1 0 1 1 0 1 1 0 1 1 0}
      - {series: 'spamicity_healthy{instance="cured"}', values: 1 0 1x12}
      - {series: 'spamicity_ready{instance="bad"}', values: 1x5 0x10}
      - {series: 'spamicity_ready{instance="cured"}', values: 1x10 0 0 1}
    alert_rule_test:
      - alertname: SpamicityStalled
        eval_time: 12m
        exp_alerts:
          - exp_labels: {instance: bad, severity: critical}
            exp_annotations: {summary: bad keeps failing to make progress.}
      - alertname: SpamicityBrokerUnreachable
        eval_time: 12m
        exp_alerts:
          - exp_labels: {instance: bad, severity: critical}
            exp_annotations: {summary: bad cannot reach Kafka.}

  - name: lag grows while its partition changes hands
    interval: 1m
    input_series:
      - {series: 'spamicity_consumer_lag{namespace="bad", partition="0", instance="a"}', values: 0+500x15 stale}
      - {series: 'spamicity_consumer_lag{namespace="bad", partition="0", instance="b"}', values: _x14 7000+500x20}
      - {series: 'spamicity_consumer_lag{namespace="bad", partition="1", instance="b"}', values: 1000x40}
      - {series: 'spamicity_consumer_lag{namespace="draining", partition="0"}', values: 90000-1000x40}
      - {series: 'spamicity_consumer_lag{namespace="small", partition="0"}', values: 0+10x40}
    alert_rule_test:
      - alertname: SpamicityLagGrowing
        eval_time: 28m
        exp_alerts:
          - exp_labels: {namespace: bad, severity: warning}
            exp_annotations: {summary: "15k records are waiting, and the number is growing."}

  - name: records expire unread
    interval: 1m
    input_series:
      - {series: 'spamicity_expired_records_total{namespace="bad"}', values: 0x70 9x10}
      - {series: 'spamicity_expired_records_total{namespace="just started"}', values: _x70 9x10}
      - {series: 'spamicity_expired_records_total{namespace="earlier"}', values: 0 9x80}
    alert_rule_test:
      - alertname: SpamicityRecordsExpired
        eval_time: 75m
        exp_alerts:
          - exp_labels: {namespace: bad, severity: critical}
            exp_annotations: &expired {summary: Kafka deleted records before they were read.}
          - exp_labels: {namespace: just started, severity: critical}
            exp_annotations: *expired

  - name: every record is rejected, which a quiet replica or a stray record is not
    interval: 1m
    input_series:
      - {series: 'spamicity_dead_letters_total{namespace="bad"}', values: 0+100x20}
      - {series: 'spamicity_verdicts_total{namespace="bad"}', values: 0x20}
      - {series: 'spamicity_dead_letters_total{namespace="uneven", instance="a"}', values: 0+10x20}
      - {series: 'spamicity_verdicts_total{namespace="uneven", instance="a"}', values: 0+10x20}
      - {series: 'spamicity_verdicts_total{namespace="uneven", instance="b"}', values: 0+1000x20}
      - {series: 'spamicity_dead_letters_total{namespace="stray"}', values: 0+1x20}
      - {series: 'spamicity_verdicts_total{namespace="stray"}', values: 0+1x20}
    alert_rule_test:
      - alertname: SpamicityDeadLetterSurge
        eval_time: 15m
        exp_alerts:
          - exp_labels: {namespace: bad, severity: warning}
            exp_annotations: {summary: 100% of records cannot be scored.}

  - name: the spam rate jumps, which more traffic or a handful of hosts does not make it
    interval: 1m
    input_series:
      - {series: 'spamicity_verdicts_total{namespace="bad", label="spam"}', values: 0+5x120 620+20x40}
      - {series: 'spamicity_verdicts_total{namespace="bad", label="normal"}', values: 0+95x120 11480+80x40}
      - {series: 'spamicity_verdicts_total{namespace="busier", label="spam"}', values: 0+5x120 650+50x40}
      - {series: 'spamicity_verdicts_total{namespace="busier", label="normal"}', values: 0+95x120 12350+950x40}
      - {series: 'spamicity_verdicts_total{namespace="quiet", label="spam"}', values: 0x120 1+1x40}
      - {series: 'spamicity_verdicts_total{namespace="quiet", label="normal"}', values: 0+1x161}
    alert_rule_test:
      - {alertname: SpamicitySpamRateJump, eval_time: 120m}
      - alertname: SpamicitySpamRateJump
        eval_time: 150m
        exp_alerts:
          - exp_labels: {namespace: bad, severity: critical}
            exp_annotations: {summary: "20% of verdicts are spam, over twice the usual."}

  - name: a working replica drifts, and an idle one keeps an old window
    interval: 1m
    input_series:
      - {series: 'spamicity_verdicts_total{label="normal", namespace="bad", instance="a"}', values: 0+100x70}
      - {series: 'spamicity_score_drift{namespace="bad", instance="a"}', values: 0.4+0x70}
      - {series: 'spamicity_feature_drift{namespace="bad", instance="a", feature="x"}', values: 0.4+0x70}
      - {series: 'spamicity_feature_drift{namespace="bad", instance="a", feature="y"}', values: 0.1+0x70}
      - {series: 'spamicity_verdicts_total{label="normal", namespace="idle", instance="b"}', values: 900x70}
      - {series: 'spamicity_score_drift{namespace="idle", instance="b"}', values: 0.4+0x70}
      - {series: 'spamicity_feature_drift{namespace="idle", instance="b", feature="x"}', values: 0.4+0x70}
      - {series: 'spamicity_verdicts_total{label="normal", namespace="idle", instance="c"}', values: 0+100x70}
      - {series: 'spamicity_score_drift{namespace="idle", instance="c"}', values: 0.2+0x70}
    alert_rule_test:
      - alertname: SpamicityScoreDrift
        eval_time: 65m
        exp_alerts:
          - exp_labels: {namespace: bad, severity: warning}
            exp_annotations: {summary: Scores are no longer distributed as in training.}
      - alertname: SpamicityFeatureDrift
        eval_time: 65m
        exp_alerts:
          - exp_labels: {namespace: bad, severity: warning}
            exp_annotations: {summary: 1 of the model's features are no longer distributed as in training.}

  - name: one replica cannot load the model, and the registry was away for a moment
    interval: 1m
    input_series:
      - {series: 'spamicity_reload_failing{namespace="bad", source="current", instance="a"}', values: 1x10}
      - {series: 'spamicity_reload_failing{namespace="bad", source="current", instance="b"}', values: 0x10}
      - {series: 'spamicity_reload_failing{namespace="bad", source="registry", instance="a"}', values: 0x8 1 1}
    alert_rule_test:
      - alertname: SpamicityReloadFailing
        eval_time: 10m
        exp_alerts:
          - exp_labels: {namespace: bad, source: current, severity: warning}
            exp_annotations: {summary: "Cannot load current, so the last good one is in use."}

  - name: one replica serves a model of 31 days, and a retraining failed
    interval: 1m
    input_series:
      - {series: 'spamicity_model_created_timestamp_seconds{namespace="bad", instance="a"}', values: -2678400+0x70}
      - {series: 'spamicity_model_created_timestamp_seconds{namespace="bad", instance="b"}', values: 0x70}
      - {series: 'spamicity_model_created_timestamp_seconds{namespace="younger"}', values: -2505600+0x70}
      - {series: 'spamicity_retrain_outcome{registry="bad", outcome="failed"}', values: 1x70}
      - {series: 'spamicity_retrain_outcome{registry="refusing", outcome="failed"}', values: 0x70}
      - {series: 'spamicity_retrain_outcome{registry="refusing", outcome="refused"}', values: 1x70}
    alert_rule_test:
      - alertname: SpamicityModelStale
        eval_time: 65m
        exp_alerts:
          - exp_labels: {namespace: bad, severity: warning}
            exp_annotations: {summary: The serving model was trained over 30 days ago.}
      - alertname: SpamicityRetrainFailed
        eval_time: 65m
        exp_alerts:
          - exp_labels: {registry: bad, severity: warning}
            exp_annotations: {summary: The last retraining for bad failed.}

  - name: topics and records are faulty in one namespace, and were long ago in another
    interval: 1m
    input_series:
      - {series: 'spamicity_oversized_records_total{namespace="bad"}', values: 0x65 9x5}
      - {series: 'spamicity_oversized_records_total{namespace="mended"}', values: 9x70}
      - {series: 'spamicity_topics_recreated_total{namespace="bad", role="input"}', values: _x65 1x5}
      - {series: 'spamicity_offset_resets_total{namespace="mended"}', values: 1x70}
      - {series: 'spamicity_topic_misconfigured{namespace="bad", topic="verdicts", setting="cleanup.policy"}', values: 1x70}
      - {series: 'spamicity_order_check_failing{namespace="bad"}', values: 1x70}
      - {series: 'spamicity_order_check_failing{namespace="brief"}', values: 0x67 1x2}
      - {series: 'spamicity_bad_timestamps_total{namespace="bad", fault="seconds"}', values: 0+1x70}
      - {series: 'spamicity_bad_timestamps_total{namespace="bad", fault="missing"}', values: 0+1x70}
      - {series: 'spamicity_overrides_emptied{namespace="bad"}', values: 0x68 1x2}
      - {series: 'spamicity_overrides_emptied{namespace="mended"}', values: 1x5 0x65}
    alert_rule_test:
      - alertname: SpamicityRecordsSkipped
        eval_time: 70m
        exp_alerts:
          - exp_labels: {namespace: bad, severity: critical}
            exp_annotations: {summary: "Records were passed over, because their batch expands past the limit."}
      - alertname: SpamicityTopicChanged
        eval_time: 70m
        exp_alerts:
          - exp_labels: {namespace: bad, severity: critical}
            exp_annotations: {summary: "A topic was made again or truncated, so records or verdicts may be lost."}
      - alertname: SpamicityTopicMisconfigured
        eval_time: 70m
        exp_alerts:
          - exp_labels: {namespace: bad, topic: verdicts, setting: cleanup.policy, severity: warning}
            exp_annotations: {summary: "verdicts has an unsafe cleanup.policy."}
      - alertname: SpamicityOrderCheckFailing
        eval_time: 70m
        exp_alerts:
          - exp_labels: {namespace: bad, severity: warning}
            exp_annotations: {summary: "The verdict topic cannot be checked, so a late verdict may outlive a newer one."}
      - alertname: SpamicityBadTimestamps
        eval_time: 70m
        exp_alerts:
          - exp_labels: {namespace: bad, fault: seconds, severity: warning}
            exp_annotations: {summary: "Records arrive with bad timestamps (seconds)."}
      - alertname: SpamicityOverridesEmptied
        eval_time: 70m
        exp_alerts:
          - exp_labels: {namespace: bad, severity: critical}
            exp_annotations: {summary: "The overrides file has lost all its rules."}

  - name: a feed has the wrong units, and another has its usual few odd hosts
    interval: 1m
    input_series:
      - {series: 'spamicity_dead_letters_total{namespace="bad", reason="out_of_range"}', values: 0+20x15}
      - {series: 'spamicity_verdicts_total{namespace="bad"}', values: 0+980x15}
      - {series: 'spamicity_dead_letters_total{namespace="usual", reason="out_of_range"}', values: 0+20x15}
      - {series: 'spamicity_verdicts_total{namespace="usual"}', values: 0+20000x15}
    alert_rule_test:
      - alertname: SpamicityBadFeed
        eval_time: 15m
        exp_alerts:
          - exp_labels: {namespace: bad, severity: critical}
            exp_annotations: {summary: "2% of records are unlike anything in training."}

  - name: one lookup never gets ready, one has lost Kafka, and one has lost its topic
    interval: 1m
    input_series:
      - {series: 'spamicity_lookup_ready{instance="a"}', values: 0x20}
      - {series: 'spamicity_lookup_age_seconds{instance="a"}', values: 0+60x20}
      - {series: 'spamicity_lookup_ready{instance="b"}', values: 1x20}
      - {series: 'spamicity_lookup_age_seconds{instance="b"}', values: 0+60x20}
      - {series: 'spamicity_lookup_lost_hosts{namespace="bad"}', values: 0x10 70x10}
      - {series: 'spamicity_lookup_lost_hosts{namespace="refilled"}', values: 70x10 0x10}
      - {series: 'spamicity_lookup_misdated_hosts{namespace="bad"}', values: 3x20}
    alert_rule_test:
      - alertname: SpamicityLookupDown
        eval_time: 20m
        exp_alerts:
          - exp_labels: {instance: a, severity: critical}
            exp_annotations: {summary: "a gives no answers about hosts."}
      - alertname: SpamicityBlocklistStale
        eval_time: 20m
        exp_alerts:
          - exp_labels: {instance: b, severity: warning}
            exp_annotations: {summary: "b answers from verdicts that are not current."}
      - alertname: SpamicityBlocksLost
        eval_time: 20m
        exp_alerts:
          - exp_labels: {namespace: bad, severity: critical}
            exp_annotations: {summary: "70 blocked hosts vanished with the verdict topic."}
      - alertname: SpamicityBlocksMisdated
        eval_time: 20m
        exp_alerts:
          - exp_labels: {namespace: bad, severity: warning}
            exp_annotations: {summary: "3 spam verdicts are not dated in milliseconds."}

  - name: one list jumps, one falls, one is short, and one gains a replica
    interval: 5m
    input_series:
      - {series: 'spamicity_lookup_blocked_hosts{namespace="up"}', values: 1000x288 1400x6}
      - {series: 'spamicity_lookup_blocked_hosts{namespace="down"}', values: 1000x288 600x6}
      - {series: 'spamicity_lookup_blocked_hosts{namespace="short"}', values: 10x288 40x6}
      - {series: 'spamicity_lookup_blocked_hosts{namespace="scaled", instance="a"}', values: 1000x295}
      - {series: 'spamicity_lookup_blocked_hosts{namespace="scaled", instance="b"}', values: _x288 NaN 1000x5}
    alert_rule_test:
      - alertname: SpamicityBlocklistGrowing
        eval_time: 24h25m
        exp_alerts:
          - exp_labels: {namespace: up, severity: critical}
            exp_annotations: {summary: "1400 hosts are blocked, over a quarter more than a day ago."}
      - alertname: SpamicityBlocklistFalling
        eval_time: 24h25m
        exp_alerts:
          - exp_labels: {namespace: down, severity: warning}
            exp_annotations: {summary: "600 hosts are blocked, after a fall of over a quarter within a day."}

  - name: one ingest is faulty in every way, and another is only busy
    interval: 1m
    input_series:
      - {series: 'spamicity_ingest_ready{instance="a"}', values: 0x20}
      - {series: 'spamicity_ingest_reconnects_total{instance="a"}', values: 0+1x20}
      - {series: 'spamicity_ingest_lag_messages{namespace="bad"}', values: 5000x20}
      - {series: 'spamicity_ingest_pages_total{namespace="bad"}', values: 0+90x20}
      - {series: 'spamicity_ingest_dead_letters_total{namespace="bad"}', values: 0+10x20}
      - {series: 'spamicity_ingest_expired_total{namespace="bad"}', values: 7x20}
      - {series: 'spamicity_ingest_lag_messages{namespace="busy"}', values: 5000x20}
      - {series: 'spamicity_ingest_pages_total{namespace="busy"}', values: 0+9000x20}
      - {series: 'spamicity_ingest_dead_letters_total{namespace="busy"}', values: 0+10x20}
      - {series: 'spamicity_ingest_expired_total{namespace="busy"}', values: 0x20}
    alert_rule_test:
      - alertname: SpamicityIngestDown
        eval_time: 20m
        exp_alerts:
          - exp_labels: {instance: a, severity: critical}
            exp_annotations: {summary: "a turns no pages into records."}
      - alertname: SpamicityIngestRestarting
        eval_time: 20m
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations: {summary: "a keeps losing its session with Kafka."}
      - alertname: SpamicityIngestBehind
        eval_time: 20m
        exp_alerts:
          - exp_labels: {namespace: bad, severity: warning}
            exp_annotations: {summary: "Over two minutes of pages are waiting."}
      - alertname: SpamicityPagesRejected
        eval_time: 20m
        exp_alerts:
          - exp_labels: {namespace: bad, severity: warning}
            exp_annotations: {summary: "10% of pages cannot be read."}
      - alertname: SpamicityPagesLost
        eval_time: 20m
        exp_alerts:
          - exp_labels: {namespace: bad, severity: critical}
            exp_annotations: {summary: "Pages were deleted unread, or their stored summaries cannot be read."}
