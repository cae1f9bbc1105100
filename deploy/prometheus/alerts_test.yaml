# For "promtool test rules". Each alert fires for the instances whose names start with "bad", and for no other.
rule_files: [alerts.yaml]
evaluation_interval: 5m
tests:
  - interval: 1m
    input_series:
      - {series: 'up{instance="bad"}', values: 1+0x9 0+0x20}
      - {series: 'seenlog_relay_state{state="running",instance="bad"}', values: 1+0x9 stale}
      - {series: 'up{instance="good"}', values: 1+0x26 0+0x3}
      - {series: 'seenlog_relay_state{state="running",instance="good"}', values: 1+0x26 stale}
      - {series: 'up{instance="another-program"}', values: 0+0x30}
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="SeenlogDown", alertstate="firing"})
        eval_time: 30m
        exp_samples: [{labels: '{instance="bad"}', value: 1}]

  - interval: 1m
    input_series:
      - {series: 'seenlog_relay_state{state="running",instance="bad"}', values: 0+0x30}
      - {series: 'seenlog_relay_state{state="restoring",instance="bad"}', values: 0+0x30}
      - {series: 'seenlog_relay_state{state="retrying",instance="bad"}', values: 1+0x30}
      - {series: 'seenlog_relay_state{state="running",instance="good"}', values: 0+0x30}
      - {series: 'seenlog_relay_state{state="restoring",instance="good"}', values: 1+0x30}
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="SeenlogRelayNotRunning", alertstate="firing"})
        eval_time: 30m
        exp_samples: [{labels: '{instance="bad"}', value: 1}]

  - interval: 1m
    input_series:
      - {series: 'seenlog_relay_lag{instance="bad"}', values: 5+0x30}
      - {series: 'seenlog_relay_copied_total{instance="bad"}', values: 7+0x30}
      - {series: 'seenlog_relay_duplicates_total{instance="bad"}', values: 7+0x30}
      - {series: 'seenlog_relay_filtered_total{instance="bad"}', values: 0+0x30}
      - {series: 'seenlog_relay_dead_lettered_total{instance="bad"}', values: 0+0x30}
      - {series: 'seenlog_relay_lag{instance="good-dropping"}', values: 5+0x30}
      - {series: 'seenlog_relay_copied_total{instance="good-dropping"}', values: 7+0x30}
      - {series: 'seenlog_relay_duplicates_total{instance="good-dropping"}', values: 0+1x30}
      - {series: 'seenlog_relay_filtered_total{instance="good-dropping"}', values: 0+0x30}
      - {series: 'seenlog_relay_dead_lettered_total{instance="good-dropping"}', values: 0+0x30}
      - {series: 'seenlog_relay_lag{instance="good-idle"}', values: 0+0x29 1}
      - {series: 'seenlog_relay_copied_total{instance="good-idle"}', values: 7+0x30}
      - {series: 'seenlog_relay_duplicates_total{instance="good-idle"}', values: 7+0x30}
      - {series: 'seenlog_relay_filtered_total{instance="good-idle"}', values: 0+0x30}
      - {series: 'seenlog_relay_dead_lettered_total{instance="good-idle"}', values: 0+0x30}
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="SeenlogRelayStalled", alertstate="firing"})
        eval_time: 30m
        exp_samples: [{labels: '{instance="bad"}', value: 1}]

  - interval: 1m
    input_series:
      - {series: 'seenlog_relay_state{state="restoring",instance="bad"}', values: 1+0x30}
      - {series: 'seenlog_relay_restore_lag{instance="bad"}', values: 500+0x30}
      - {series: 'seenlog_relay_state{state="restoring",instance="good"}', values: 1+0x30}
      - {series: 'seenlog_relay_restore_lag{instance="good"}', values: 500-10x30}
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="SeenlogRelayRestoreStuck", alertstate="firing"})
        eval_time: 30m
        exp_samples: [{labels: '{instance="bad"}', value: 1}]

  - interval: 1m
    input_series:
      - {series: 'seenlog_relay_lag{instance="bad"}', values: 20000+100x30}
      - {series: 'seenlog_relay_lag{instance="good"}', values: 90000-100x30}
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="SeenlogRelayFallingBehind", alertstate="firing"})
        eval_time: 30m
        exp_samples: [{labels: '{instance="bad"}', value: 1}]

  - interval: 1m
    input_series:
      - {series: 'seenlog_relay_delay_seconds{instance="bad"}', values: 400+10x30}
      - {series: 'seenlog_relay_lag{instance="bad"}', values: 5+0x30}
      - {series: 'seenlog_relay_delay_seconds{instance="good"}', values: 9000-10x30}
      - {series: 'seenlog_relay_lag{instance="good"}', values: 5+0x30}
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="SeenlogRelayDelayed", alertstate="firing"})
        eval_time: 30m
        exp_samples: [{labels: '{instance="bad"}', value: 1}]

  - interval: 1m
    input_series:
      - {series: 'seenlog_relay_outrun_offsets_total{instance="bad"}', values: 3+0x25 4+0x5}
      - {series: 'seenlog_relay_outrun_offsets_total{instance="good"}', values: 3+0x30}
      - {series: 'seenlog_relay_outrun_offsets_total{instance="bad-at-start"}', values: _x25 4+0x5}
      - {series: 'seenlog_relay_outrun_offsets_total{instance="good-at-start"}', values: _x25 0+0x5}
      - {series: 'seenlog_relay_outrun_offsets_total{instance="good-missed-a-scrape"}', values: 3+0x19 stale 3+0x9}
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="SeenlogRelayLostEvents", alertstate="firing"})
        eval_time: 30m
        exp_samples: [{labels: '{instance="bad"}', value: 1}, {labels: '{instance="bad-at-start"}', value: 1}]

  - interval: 1m
    input_series:
      - {series: 'seenlog_relay_duplicates_total{instance="bad"}', values: 0+99x30}
      - {series: 'seenlog_relay_copied_total{instance="bad"}', values: 0+1x30}
      - {series: 'seenlog_relay_filtered_total{instance="bad"}', values: 0+0x30}
      - {series: 'seenlog_relay_duplicates_total{instance="good"}', values: 0+50x30}
      - {series: 'seenlog_relay_copied_total{instance="good"}', values: 0+1x30}
      - {series: 'seenlog_relay_filtered_total{instance="good"}', values: 0+49x30}
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="SeenlogRelayDropsNearlyAll", alertstate="firing"})
        eval_time: 30m
        exp_samples: [{labels: '{instance="bad"}', value: 1}]

  - interval: 1m
    input_series:
      - {series: 'seenlog_relay_duplicate_age_seconds_bucket{le="259200.0",instance="bad"}', values: 0+1x30}
      - {series: 'seenlog_relay_duplicate_age_seconds_bucket{le="+Inf",instance="bad"}', values: 0+2x30}
      - {series: 'seenlog_relay_duplicate_age_seconds_bucket{le="259200",instance="good"}', values: 0+1x30}
      - {series: 'seenlog_relay_duplicate_age_seconds_bucket{le="+Inf",instance="good"}', values: 0+1x30}
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="SeenlogRelayLateDuplicates", alertstate="firing"})
        eval_time: 30m
        exp_samples: [{labels: '{instance="bad"}', value: 1}]

  - interval: 1m
    input_series:
      - {series: 'seenlog_relay_without_id_total{instance="bad"}', values: 3+0x25 4+0x5}
      - {series: 'seenlog_relay_without_id_total{instance="good"}', values: 3+0x30}
      - {series: 'seenlog_relay_without_id_total{instance="bad-at-start"}', values: _x25 4+0x5}
      - {series: 'seenlog_relay_without_id_total{instance="good-at-start"}', values: _x25 0+0x5}
      - {series: 'seenlog_relay_without_id_total{instance="good-missed-a-scrape"}', values: 3+0x19 stale 3+0x9}
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="SeenlogRelayRecordsWithoutID", alertstate="firing"})
        eval_time: 30m
        exp_samples: [{labels: '{instance="bad"}', value: 1}, {labels: '{instance="bad-at-start"}', value: 1}]

  - interval: 1m
    input_series:
      - {series: 'seenlog_relay_dead_lettered_total{instance="bad"}', values: 3+0x25 4+0x5}
      - {series: 'seenlog_relay_dead_lettered_total{instance="good"}', values: 3+0x30}
      - {series: 'seenlog_relay_dead_lettered_total{instance="bad-at-start"}', values: _x25 4+0x5}
      - {series: 'seenlog_relay_dead_lettered_total{instance="good-at-start"}', values: _x25 0+0x5}
      - {series: 'seenlog_relay_dead_lettered_total{instance="good-missed-a-scrape"}', values: 3+0x19 stale 3+0x9}
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="SeenlogRelayDeadLetters", alertstate="firing"})
        eval_time: 30m
        exp_samples: [{labels: '{instance="bad"}', value: 1}, {labels: '{instance="bad-at-start"}', value: 1}]

  - interval: 1m
    input_series:
      - {series: 'seenlog_relay_timestamps_changed_total{instance="bad"}', values: 3+0x25 4+0x5}
      - {series: 'seenlog_relay_timestamps_changed_total{instance="good"}', values: 3+0x30}
      - {series: 'seenlog_relay_timestamps_changed_total{instance="bad-at-start"}', values: _x25 4+0x5}
      - {series: 'seenlog_relay_timestamps_changed_total{instance="good-at-start"}', values: _x25 0+0x5}
      - {series: 'seenlog_relay_timestamps_changed_total{instance="good-missed-a-scrape"}', values: 3+0x19 stale 3+0x9}
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="SeenlogRelayTimestampsChanged", alertstate="firing"})
        eval_time: 30m
        exp_samples: [{labels: '{instance="bad"}', value: 1}, {labels: '{instance="bad-at-start"}', value: 1}]

  - interval: 1m
    input_series:
      - {series: 'seenlog_relay_faults_total{instance="bad"}', values: 0+1x30}
      - {series: 'seenlog_relay_faults_total{instance="good"}', values: 0+0x25 1+0x5}
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="SeenlogRelayFaults", alertstate="firing"})
        eval_time: 30m
        exp_samples: [{labels: '{instance="bad"}', value: 1}]

  - interval: 1m
    input_series:
      - {series: 'seenlog_repository_state{state="failed",instance="bad"}', values: 0+0x29 1}
      - {series: 'seenlog_repository_state{state="failed",instance="good"}', values: 0+0x30}
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="SeenlogRepositoryFailed", alertstate="firing"})
        eval_time: 30m
        exp_samples: [{labels: '{instance="bad"}', value: 1}]

  - interval: 1m
    input_series:
      - {series: 'seenlog_repository_state{state="live",instance="bad"}', values: 1+0x20 0+0x10}
      - {series: 'seenlog_repository_state{state="live",instance="good"}', values: 1+0x27 0+0x3}
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="SeenlogRepositoryNotLive", alertstate="firing"})
        eval_time: 30m
        exp_samples: [{labels: '{instance="bad"}', value: 1}]

  - interval: 1m
    input_series:
      - {series: 'seenlog_repository_horizon_seconds{instance="bad"}', values: 3600+0x30}
      - {series: 'seenlog_repository_horizon_seconds{instance="good"}', values: 0+0x30}
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="SeenlogRepositoryWindowShort", alertstate="firing"})
        eval_time: 30m
        exp_samples: [{labels: '{instance="bad"}', value: 1}]

  - interval: 1m
    input_series:
      - {series: 'seenlog_repository_lag_records{instance="bad"}', values: 20000+0x30}
      - {series: 'seenlog_repository_lag_records{instance="good"}', values: 0+0x27 20000+0x3}
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="SeenlogRepositoryLagging", alertstate="firing"})
        eval_time: 30m
        exp_samples: [{labels: '{instance="bad"}', value: 1}]

  - interval: 1m
    input_series:
      - {series: 'seenlog_repository_leases_lost_total{instance="bad"}', values: 3+0x25 4+0x5}
      - {series: 'seenlog_repository_leases_lost_total{instance="good"}', values: 3+0x30}
      - {series: 'seenlog_repository_leases_lost_total{instance="bad-at-start"}', values: _x25 4+0x5}
      - {series: 'seenlog_repository_leases_lost_total{instance="good-at-start"}', values: _x25 0+0x5}
      - {series: 'seenlog_repository_leases_lost_total{instance="good-missed-a-scrape"}', values: 3+0x19 stale 3+0x9}
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="SeenlogRepositoryLeasesLost", alertstate="firing"})
        eval_time: 30m
        exp_samples: [{labels: '{instance="bad"}', value: 1}, {labels: '{instance="bad-at-start"}', value: 1}]

  - interval: 1m
    input_series:
      - {series: 'seenlog_repository_producers_replaced_total{instance="bad"}', values: 3+0x25 4+0x5}
      - {series: 'seenlog_repository_producers_replaced_total{instance="good"}', values: 3+0x30}
      - {series: 'seenlog_repository_producers_replaced_total{instance="bad-at-start"}', values: _x25 4+0x5}
      - {series: 'seenlog_repository_producers_replaced_total{instance="good-at-start"}', values: _x25 0+0x5}
      - {series: 'seenlog_repository_producers_replaced_total{instance="good-missed-a-scrape"}', values: 3+0x19 stale 3+0x9}
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="SeenlogRepositoryWritesFailing", alertstate="firing"})
        eval_time: 30m
        exp_samples: [{labels: '{instance="bad"}', value: 1}, {labels: '{instance="bad-at-start"}', value: 1}]

  - interval: 1m
    input_series:
      - {series: 'seenlog_repository_unstored_ids{instance="bad"}', values: 1+0x30}
      - {series: 'seenlog_repository_unstored_ids{instance="good"}', values: 0+0x27 1+0x3}
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="SeenlogRepositoryUnstoredWork", alertstate="firing"})
        eval_time: 30m
        exp_samples: [{labels: '{instance="bad"}', value: 1}]

  - interval: 1m
    input_series:
      - {series: 'seenlog_repository_skipped_records_total{instance="bad"}', values: 3+0x25 4+0x5}
      - {series: 'seenlog_repository_skipped_records_total{instance="good"}', values: 3+0x30}
      - {series: 'seenlog_repository_skipped_records_total{instance="bad-at-start"}', values: _x25 4+0x5}
      - {series: 'seenlog_repository_skipped_records_total{instance="good-at-start"}', values: _x25 0+0x5}
      - {series: 'seenlog_repository_skipped_records_total{instance="good-missed-a-scrape"}', values: 3+0x19 stale 3+0x9}
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="SeenlogRepositoryForeignRecords", alertstate="firing"})
        eval_time: 30m
        exp_samples: [{labels: '{instance="bad"}', value: 1}, {labels: '{instance="bad-at-start"}', value: 1}]

  - interval: 1m
    input_series:
      - {series: 'seenlog_consumer_state{state="running",instance="bad"}', values: 1+0x20 0+0x10}
      - {series: 'seenlog_consumer_state{state="running",instance="good"}', values: 1+0x27 0+0x3}
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="SeenlogConsumerNotRunning", alertstate="firing"})
        eval_time: 30m
        exp_samples: [{labels: '{instance="bad"}', value: 1}]

  - interval: 1m
    input_series:
      - {series: 'seenlog_consumer_retrying_partitions{instance="bad"}', values: 1+0x30}
      - {series: 'seenlog_consumer_retrying_partitions{instance="good"}', values: 0+0x24 1+0x6}
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="SeenlogConsumerStuck", alertstate="firing"})
        eval_time: 30m
        exp_samples: [{labels: '{instance="bad"}', value: 1}]

  - interval: 1m
    input_series:
      - {series: 'seenlog_consumer_without_id_total{instance="bad"}', values: 3+0x25 4+0x5}
      - {series: 'seenlog_consumer_without_id_total{instance="good"}', values: 3+0x30}
      - {series: 'seenlog_consumer_without_id_total{instance="bad-at-start"}', values: _x25 4+0x5}
      - {series: 'seenlog_consumer_without_id_total{instance="good-at-start"}', values: _x25 0+0x5}
      - {series: 'seenlog_consumer_without_id_total{instance="good-missed-a-scrape"}', values: 3+0x19 stale 3+0x9}
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="SeenlogConsumerRecordsWithoutID", alertstate="firing"})
        eval_time: 30m
        exp_samples: [{labels: '{instance="bad"}', value: 1}, {labels: '{instance="bad-at-start"}', value: 1}]

  - interval: 1m
    input_series:
      - {series: 'seenlog_consumer_expired_total{instance="bad"}', values: 3+0x25 4+0x5}
      - {series: 'seenlog_consumer_expired_total{instance="good"}', values: 3+0x30}
      - {series: 'seenlog_consumer_expired_total{instance="bad-at-start"}', values: _x25 4+0x5}
      - {series: 'seenlog_consumer_expired_total{instance="good-at-start"}', values: _x25 0+0x5}
      - {series: 'seenlog_consumer_expired_total{instance="good-missed-a-scrape"}', values: 3+0x19 stale 3+0x9}
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="SeenlogConsumerLostEvents", alertstate="firing"})
        eval_time: 30m
        exp_samples: [{labels: '{instance="bad"}', value: 1}, {labels: '{instance="bad-at-start"}', value: 1}]

  - interval: 1m
    input_series:
      - {series: 'seenlog_consumer_dead_letters_total{instance="bad"}', values: 3+0x25 4+0x5}
      - {series: 'seenlog_consumer_dead_letters_total{instance="good"}', values: 3+0x30}
      - {series: 'seenlog_consumer_dead_letters_total{instance="bad-at-start"}', values: _x25 4+0x5}
      - {series: 'seenlog_consumer_dead_letters_total{instance="good-at-start"}', values: _x25 0+0x5}
      - {series: 'seenlog_consumer_dead_letters_total{instance="good-missed-a-scrape"}', values: 3+0x19 stale 3+0x9}
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="SeenlogConsumerDeadLetters", alertstate="firing"})
        eval_time: 30m
        exp_samples: [{labels: '{instance="bad"}', value: 1}, {labels: '{instance="bad-at-start"}', value: 1}]

  - interval: 1m
    input_series:
      - {series: 'seenlog_consumer_commit_failures_total{instance="bad"}', values: 0+1x30}
      - {series: 'seenlog_consumer_commit_failures_total{instance="good"}', values: 0+0x25 1+0x5}
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="SeenlogConsumerCommitsFailing", alertstate="firing"})
        eval_time: 30m
        exp_samples: [{labels: '{instance="bad"}', value: 1}]

  - interval: 1m
    input_series:
      - {series: 'seenlog_consumer_received_total{instance="bad"}', values: 0+100x30}
      - {series: 'seenlog_consumer_duplicates_total{instance="bad"}', values: 0+99x30}
      - {series: 'seenlog_consumer_received_total{instance="good"}', values: 0+100x30}
      - {series: 'seenlog_consumer_duplicates_total{instance="good"}', values: 0+50x30}
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="SeenlogConsumerDropsNearlyAll", alertstate="firing"})
        eval_time: 30m
        exp_samples: [{labels: '{instance="bad"}', value: 1}]

  - interval: 1m
    input_series:
      - {series: 'seenlog_proxy_requests_total{outcome="unknown",instance="bad"}', values: 3+0x25 4+0x5}
      - {series: 'seenlog_proxy_requests_total{outcome="unknown",instance="good"}', values: 3+0x30}
      - {series: 'seenlog_proxy_requests_total{outcome="unknown",instance="bad-at-start"}', values: _x25 4+0x5}
      - {series: 'seenlog_proxy_requests_total{outcome="unknown",instance="good-at-start"}', values: _x25 0+0x5}
      - {series: 'seenlog_proxy_requests_total{outcome="unknown",instance="good-missed-a-scrape"}', values: 3+0x19 stale 3+0x9}
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="SeenlogProxyUnknownOutcomes", alertstate="firing"})
        eval_time: 30m
        exp_samples: [{labels: '{instance="bad"}', value: 1}, {labels: '{instance="bad-at-start"}', value: 1}]

  - interval: 1m
    input_series:
      - {series: 'seenlog_proxy_requests_total{outcome="unstored",instance="bad"}', values: 3+0x25 4+0x5}
      - {series: 'seenlog_proxy_requests_total{outcome="unstored",instance="good"}', values: 3+0x30}
      - {series: 'seenlog_proxy_requests_total{outcome="unstored",instance="bad-at-start"}', values: _x25 4+0x5}
      - {series: 'seenlog_proxy_requests_total{outcome="unstored",instance="good-at-start"}', values: _x25 0+0x5}
      - {series: 'seenlog_proxy_requests_total{outcome="unstored",instance="good-missed-a-scrape"}', values: 3+0x19 stale 3+0x9}
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="SeenlogProxyUnstoredResponses", alertstate="firing"})
        eval_time: 30m
        exp_samples: [{labels: '{instance="bad"}', value: 1}, {labels: '{instance="bad-at-start"}', value: 1}]

  - interval: 1m
    input_series:
      - {series: 'seenlog_proxy_requests_total{outcome="too_large",instance="bad"}', values: 3+0x25 4+0x5}
      - {series: 'seenlog_proxy_requests_total{outcome="too_large",instance="good"}', values: 3+0x30}
      - {series: 'seenlog_proxy_requests_total{outcome="too_large",instance="bad-at-start"}', values: _x25 4+0x5}
      - {series: 'seenlog_proxy_requests_total{outcome="too_large",instance="good-at-start"}', values: _x25 0+0x5}
      - {series: 'seenlog_proxy_requests_total{outcome="too_large",instance="good-missed-a-scrape"}', values: 3+0x19 stale 3+0x9}
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="SeenlogProxyResponsesTooLarge", alertstate="firing"})
        eval_time: 30m
        exp_samples: [{labels: '{instance="bad"}', value: 1}, {labels: '{instance="bad-at-start"}', value: 1}]

  - interval: 1m
    input_series:
      - {series: 'seenlog_proxy_requests_total{outcome="unreachable",instance="bad"}', values: 0+1x30}
      - {series: 'seenlog_proxy_requests_total{outcome="unreachable",instance="good"}', values: 0+0x25 1+0x5}
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="SeenlogProxyRefusing", alertstate="firing"})
        eval_time: 30m
        exp_samples: [{labels: '{instance="bad"}', value: 1}]
