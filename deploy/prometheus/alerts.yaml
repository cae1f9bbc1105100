# Alerts for the relay, the proxy, and programs that register the collectors of package metrics.
# The waits and thresholds are starting points.
#
# increase() misses what a process counted before its first scrape, which is when it finds that records
# have expired. So a rule on a single event also fires for a new series that is above zero. One that only
# missed some scrapes is not new.
groups:
  - name: seenlog
    rules:
      - alert: SeenlogDown
        expr: |
          up == 0 and on (job, instance) (
            last_over_time(seenlog_relay_state{state="running"}[7d])
            or last_over_time(seenlog_repository_state{state="live"}[7d])
            or last_over_time(seenlog_consumer_state{state="running"}[7d])
          )
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: A process that ran seenlog does not answer.
          description: >-
            A relay that cannot go on safely exits, and so has no metrics. The end of its log names the cause and the fix.
            A proxy also answers nothing while it replays its topic.

  - name: seenlog-relay
    rules:
      - alert: SeenlogRelayNotRunning
        expr: sum without (state) (seenlog_relay_state{state=~"running|restoring"}) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The relay copies nothing.
          description: >-
            It cannot join its group, waits for a shard that another replica restores, or starts again after each fault.
            Read its log, and run "seenlog doctor --exactly-once".

      - alert: SeenlogRelayStalled
        expr: |
          seenlog_relay_lag > 0 and (
            increase(seenlog_relay_copied_total[5m]) + increase(seenlog_relay_duplicates_total[5m])
            + increase(seenlog_relay_filtered_total[5m]) + increase(seenlog_relay_dead_lettered_total[5m])
          ) == 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: Records wait, and the relay finishes none.
          description: >-
            It may be waiting for a schema registry that is away or refuses its login, which leaves its state at
            "running". Its log names the cause.

      - alert: SeenlogRelayRestoreStuck
        expr: |
          seenlog_relay_state{state="restoring"} == 1
          and ignoring (state) delta(seenlog_relay_restore_lag[10m]) >= 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: A restore makes no headway.
          description: >-
            The replica reads its shards no faster than they grow. Check the brokers, and give it more CPU or a faster
            disk.

      - alert: SeenlogRelayFallingBehind
        expr: seenlog_relay_lag > 10000 and deriv(seenlog_relay_lag[10m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The relay's lag keeps rising.
          description: >-
            Add replicas or CPU before retention deletes records that were not copied.

      - alert: SeenlogRelayDelayed
        expr: seenlog_relay_delay_seconds > 300 and deriv(seenlog_relay_delay_seconds[10m]) > 0 and seenlog_relay_lag > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Copies come ever later.
          description: >-
            The time from a record's timestamp to its commit keeps rising. Add replicas or CPU, or check the producers'
            clocks.

      - alert: SeenlogRelayLostEvents
        expr: |
          increase(seenlog_relay_outrun_offsets_total[10m]) > 0
          or (seenlog_relay_outrun_offsets_total > 0 unless last_over_time(seenlog_relay_outrun_offsets_total[1h] offset 10m))
        labels: {severity: critical}
        annotations:
          summary: Retention deleted records before they were copied.
          description: >-
            These events are lost, and the log has their offsets. Publish them again, and raise the source's retention.

      - alert: SeenlogRelayLateDuplicates
        expr: |
          increase(seenlog_relay_duplicate_age_seconds_bucket{le="+Inf"}[1h])
          > ignoring (le) increase(seenlog_relay_duplicate_age_seconds_bucket{le=~"259200|259200.0"}[1h])
        labels: {severity: warning}
        annotations:
          summary: Duplicates come more than three days after their first copy.
          description: >-
            One that comes after the TTL, 7 days by default, gets through unseen, so raise --ttl. With another TTL, put a
            bucket of about half of it for 259200.

      - alert: SeenlogRelayDropsNearlyAll
        expr: |
          rate(seenlog_relay_duplicates_total[5m]) / (
            rate(seenlog_relay_duplicates_total[5m]) + rate(seenlog_relay_copied_total[5m]) + rate(seenlog_relay_filtered_total[5m])
          ) > 0.95
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Nearly all records are dropped as duplicates.
          description: >-
            Either the sources are being read again, or events are being lost since a producer reuses IDs. "seenlog scan"
            counts the IDs that come with differing payloads.

      - alert: SeenlogRelayRecordsWithoutID
        expr: |
          increase(seenlog_relay_without_id_total[10m]) > 0
          or (seenlog_relay_without_id_total > 0 unless last_over_time(seenlog_relay_without_id_total[1h] offset 10m))
        labels: {severity: warning}
        annotations:
          summary: Records have no ID.
          description: >-
            Their copies get through, unless they go to a dead-letter topic. Correct the --id flags or the producer.

      - alert: SeenlogRelayDeadLetters
        expr: |
          increase(seenlog_relay_dead_lettered_total[10m]) > 0
          or (seenlog_relay_dead_lettered_total > 0 unless last_over_time(seenlog_relay_dead_lettered_total[1h] offset 10m))
        labels: {severity: warning}
        annotations:
          summary: Records were set aside.
          description: >-
            Repair the cause, and send them back with "seenlog redrive".

      - alert: SeenlogRelayTimestampsChanged
        expr: |
          increase(seenlog_relay_timestamps_changed_total[10m]) > 0
          or (seenlog_relay_timestamps_changed_total > 0 unless last_over_time(seenlog_relay_timestamps_changed_total[1h] offset 10m))
        labels: {severity: warning}
        annotations:
          summary: Copies did not keep their timestamps.
          description: >-
            The timestamps were out of the target's range. Check the producers' clocks and the target's limits.

      - alert: SeenlogRelayFaults
        expr: increase(seenlog_relay_faults_total[5m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The relay keeps starting again from its last commit.
          description: >-
            Nothing is lost or repeated, but output is delayed. The log names each fault.

  - name: seenlog-repository
    rules:
      - alert: SeenlogRepositoryFailed
        expr: seenlog_repository_state{state="failed"} == 1
        labels: {severity: critical}
        annotations:
          summary: The replica met a newer record format, and has stopped.
          description: >-
            Upgrade it.

      - alert: SeenlogRepositoryNotLive
        expr: seenlog_repository_state{state="live"} == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: New IDs wait or fail.
          description: >-
            Kafka is away or takes no writes, or the cache is being rebuilt. Run "seenlog doctor".

      - alert: SeenlogRepositoryWindowShort
        expr: 0 < seenlog_repository_horizon_seconds < 86400
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: IDs are evicted within a day.
          description: >-
            A duplicate that comes later gets through. Give the replica a state directory, or raise its capacity. Put the
            longest delay of your duplicates for 86400.

      - alert: SeenlogRepositoryLagging
        expr: seenlog_repository_lag_records > 10000
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The replica reads more slowly than the state topic grows.
          description: >-
            Give it more CPU, or use Packed.

      - alert: SeenlogRepositoryLeasesLost
        expr: |
          increase(seenlog_repository_leases_lost_total[10m]) > 0
          or (seenlog_repository_leases_lost_total > 0 unless last_over_time(seenlog_repository_leases_lost_total[1h] offset 10m))
        labels: {severity: warning}
        annotations:
          summary: Work outlived its lease, and may have run twice.
          description: >-
            Look for pauses and outages, and raise the lease term.

      - alert: SeenlogRepositoryWritesFailing
        expr: |
          increase(seenlog_repository_producers_replaced_total[10m]) > 0
          or (seenlog_repository_producers_replaced_total > 0 unless last_over_time(seenlog_repository_producers_replaced_total[1h] offset 10m))
        labels: {severity: warning}
        annotations:
          summary: Writes were refused or overdue.
          description: >-
            Cached IDs still answer, and new ones fail. Read the log for the cause, and run "seenlog doctor".

      - alert: SeenlogRepositoryUnstoredWork
        expr: seenlog_repository_unstored_ids > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Finished work is not stored yet.
          description: >-
            It would run again after a restart, so repair the writes before you restart.

      - alert: SeenlogRepositoryForeignRecords
        expr: |
          increase(seenlog_repository_skipped_records_total[10m]) > 0
          or (seenlog_repository_skipped_records_total > 0 unless last_over_time(seenlog_repository_skipped_records_total[1h] offset 10m))
        labels: {severity: warning}
        annotations:
          summary: Something else writes to the state topic.
          description: >-
            Find the records with "seenlog watch".

  - name: seenlog-consumer
    rules:
      - alert: SeenlogConsumerNotRunning
        expr: seenlog_consumer_state{state="running"} == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The consumer has failed, or cannot join its group.
          description: >-
            Read its log.

      - alert: SeenlogConsumerStuck
        expr: seenlog_consumer_retrying_partitions > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A record, or the repository, holds up a partition.
          description: >-
            Repair the target, or set a dead-letter topic.

      - alert: SeenlogConsumerRecordsWithoutID
        expr: |
          increase(seenlog_consumer_without_id_total[10m]) > 0
          or (seenlog_consumer_without_id_total > 0 unless last_over_time(seenlog_consumer_without_id_total[1h] offset 10m))
        labels: {severity: warning}
        annotations:
          summary: Records have no ID, so their copies get through.
          description: >-
            Correct the ID's parts or the producer. The log names what the first one had.

      - alert: SeenlogConsumerLostEvents
        expr: |
          increase(seenlog_consumer_expired_total[10m]) > 0
          or (seenlog_consumer_expired_total > 0 unless last_over_time(seenlog_consumer_expired_total[1h] offset 10m))
        labels: {severity: critical}
        annotations:
          summary: Retention deleted records before the group read them.
          description: >-
            The log has the offsets, of which some may have been transaction markers or finished records. Publish the
            events again, and raise the retention.

      - alert: SeenlogConsumerDeadLetters
        expr: |
          increase(seenlog_consumer_dead_letters_total[10m]) > 0
          or (seenlog_consumer_dead_letters_total > 0 unless last_over_time(seenlog_consumer_dead_letters_total[1h] offset 10m))
        labels: {severity: warning}
        annotations:
          summary: Records were set aside.
          description: >-
            Send them back with "seenlog redrive" once they can succeed.

      - alert: SeenlogConsumerCommitsFailing
        expr: increase(seenlog_consumer_commit_failures_total[5m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Offsets are not being stored.
          description: >-
            Check the group's coordinator.

      - alert: SeenlogConsumerDropsNearlyAll
        expr: rate(seenlog_consumer_duplicates_total[5m]) / rate(seenlog_consumer_received_total[5m]) > 0.95
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Nearly all records are dropped as duplicates.
          description: >-
            Either the group was rewound without "seenlog forget", or events are being lost: a producer reuses IDs, or
            another group shares them, which "seenlog doctor" shows.

  - name: seenlog-proxy
    rules:
      - alert: SeenlogProxyUnknownOutcomes
        expr: |
          increase(seenlog_proxy_requests_total{outcome="unknown"}[10m]) > 0
          or (seenlog_proxy_requests_total{outcome="unknown"} > 0 unless last_over_time(seenlog_proxy_requests_total{outcome="unknown"}[1h] offset 10m))
        labels: {severity: critical}
        annotations:
          summary: A request may or may not have had its effect.
          description: >-
            Its retries are refused. List the keys with "seenlog unknown", look each up in the service, and free those
            that did nothing.

      - alert: SeenlogProxyUnstoredResponses
        expr: |
          increase(seenlog_proxy_requests_total{outcome="unstored"}[10m]) > 0
          or (seenlog_proxy_requests_total{outcome="unstored"} > 0 unless last_over_time(seenlog_proxy_requests_total{outcome="unstored"}[1h] offset 10m))
        labels: {severity: critical}
        annotations:
          summary: Kafka did not take a response in time.
          description: >-
            Until it does, other proxies answer retries with an unknown outcome. Repair the writes before you restart this
            proxy.

      - alert: SeenlogProxyResponsesTooLarge
        expr: |
          increase(seenlog_proxy_requests_total{outcome="too_large"}[10m]) > 0
          or (seenlog_proxy_requests_total{outcome="too_large"} > 0 unless last_over_time(seenlog_proxy_requests_total{outcome="too_large"}[1h] offset 10m))
        labels: {severity: warning}
        annotations:
          summary: A response was too large to store, so its retries get 410.
          description: >-
            Raise --max-response-kib.

      - alert: SeenlogProxyRefusing
        expr: rate(seenlog_proxy_requests_total{outcome=~"unavailable|unreachable"}[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Requests keep getting 503.
          description: >-
            With the outcome "unavailable", Kafka, memory or the disk is short. With "unreachable", the service is away.
            None of these requests has run.
