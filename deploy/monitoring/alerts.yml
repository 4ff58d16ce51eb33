# Alert rules for Goddard. Load them with rule_files, and scrape the servers as the
# job "goddard". The thresholds suit a cluster whose consumers normally keep up.
groups:
  - name: goddard-servers
    rules:
      - alert: GoddardDown
        expr: up{job="goddard"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer"
      - alert: GoddardNotReady
        expr: goddard_ready == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.node_type }} {{ $labels.node_id }} is not ready; its /readyz says why"
      - alert: GoddardBrokerNotRegistered
        expr: goddard_name_server_registered == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.node_id }} cannot register with {{ $labels.name_server }}"
      - alert: GoddardSendsFail
        expr: |
          sum by (cluster, node_id, instance) (rate(rocketmq_rpc_latency_milliseconds_count{request_code=~"send_message.*|send_batch_message", response_code!="success"}[5m]))
            / sum by (cluster, node_id, instance) (rate(rocketmq_rpc_latency_milliseconds_count{request_code=~"send_message.*|send_batch_message"}[5m])) > 0.01
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.node_id }} fails {{ $value | humanizePercentage }} of its sends"
      - alert: GoddardSendsSlow
        expr: |
          histogram_quantile(0.99, sum by (cluster, node_id, instance, le) (rate(rocketmq_rpc_latency_milliseconds_bucket{request_code=~"send_message.*|send_batch_message"}[5m]))) > 500
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "One send in a hundred takes {{ $labels.node_id }} over 500 ms"

  - name: goddard-storage
    rules:
      - alert: GoddardStoreRefusesSends
        expr: goddard_store_writable == 0 or increase(goddard_append_failures_total[2m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "The disk of {{ $labels.node_id }} is full or failing; its log says which"
      - alert: GoddardDiskFilling
        expr: goddard_disk_used_ratio > 0.8
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.dir }} on {{ $labels.node_id }} is {{ $value | humanizePercentage }} full; by default sends are refused above 90%"
      - alert: GoddardDiskStalled
        expr: goddard_append_stall_milliseconds > 3000
        labels: {severity: critical}
        annotations:
          summary: "A write has held up the sends of {{ $labels.node_id }} for over 3 s"
      - alert: GoddardMessagesCut
        # A broker often cuts its log as it starts, before it is first scraped.
        expr: |
          increase(goddard_cut_messages_total[10m]) > 0
            or (goddard_cut_messages_total > 0 unless goddard_cut_messages_total offset 10m)
        labels: {severity: warning}
        annotations:
          summary: "Messages were cut from the commit log of {{ $labels.node_id }}; its log names the file that keeps them"

  - name: goddard-consumers
    rules:
      - alert: GoddardConsumerLagging
        expr: |
          max by (cluster, consumer_group, topic) (rocketmq_consumer_lag_latency_milliseconds{is_system="false"}
            and on (instance) goddard_broker_role{role="master"}) > 600000
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.consumer_group }} is over 10 minutes behind in {{ $labels.topic }}"
      - alert: GoddardGroupConflict
        expr: goddard_consumer_group_conflict == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: >-
            {{ $labels.consumer_group }} misses messages: {{ $labels.client_id }} at {{ $labels.peer }} and
            {{ $labels.other_client_id }} at {{ $labels.other_peer }} conflict in their {{ $labels.conflict }}
      - alert: GoddardDeadLetters
        # A counter begins with its first dead letter, which increase() alone would miss.
        expr: |
          increase(rocketmq_send_to_dlq_messages_total[10m]) > 0
            or (rocketmq_send_to_dlq_messages_total unless rocketmq_send_to_dlq_messages_total offset 10m)
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.consumer_group }} has given up on messages of {{ $labels.topic }}"
      - alert: GoddardMessagesSkipped
        # A new group that starts at the end has chosen to, each time that it is made.
        expr: |
          increase(goddard_skipped_messages_total{reason!="start"}[10m]) > 0
            or (goddard_skipped_messages_total{reason!="start"} unless goddard_skipped_messages_total offset 10m)
        labels: {severity: warning}
        annotations:
          summary: >-
            Messages of {{ $labels.topic }} were skipped{{ with $labels.consumer_group }} by {{ . }}{{ end }}
            ({{ $labels.reason }}); the log of {{ $labels.node_id }} says which
      - alert: GoddardMessagesStranded
        expr: goddard_stranded_messages and on (instance) goddard_broker_role{role="master"}
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $labels.consumer_group }} cannot reach {{ $value }} messages of {{ $labels.topic }} on {{ $labels.node_id }};
            raise the topic's readQueueNums until it has read them
      - alert: GoddardTimersLate
        expr: |
          (rocketmq_timer_dequeue_latency_milliseconds > 30000 or rocketmq_timer_enqueue_latency_milliseconds > 30000)
            and on (instance) goddard_broker_role{role="master"}
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Timer messages on {{ $labels.node_id }} are over 30 s late"
      - alert: GoddardTransactionsPileUp
        expr: rocketmq_half_messages > 10000
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} transactions for {{ $labels.topic }} have no outcome on {{ $labels.node_id }}"

  - name: goddard-replication
    rules:
      - alert: GoddardNoMaster
        expr: goddard_namesrv_broker_group_has_master == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.broker_name }} of {{ $labels.cluster }} has no master, and takes no sends"
      - alert: GoddardSlaveLost
        expr: goddard_replication_in_sync_slaves < max_over_time(goddard_replication_in_sync_slaves[1h])
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.node_id }} has fewer slaves in sync than it had in the last hour"
      - alert: GoddardSlaveLagging
        expr: goddard_replication_lag_bytes > 64 * 1024 * 1024
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.slave }} is {{ $value | humanize1024 }}B behind {{ $labels.node_id }}"
      - alert: GoddardSlaveCutOff
        expr: goddard_replication_master_silence_seconds > 60
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "The slave of {{ $labels.node_id }} at {{ $labels.instance }} hears nothing from a master"
      - alert: GoddardDLedgerHasNoLeader
        expr: goddard_dledger_has_leader == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.member }} of {{ $labels.node_id }} knows of no leader; a DLedger group needs a majority to elect one"
      - alert: GoddardDLedgerFollowerLost
        expr: goddard_dledger_follower_replicating == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.follower }} of {{ $labels.node_id }} is down, or refuses its leader's entries"
      - alert: GoddardDLedgerKeepsElecting
        # Restarting three members in turn can take three elections, of one or two terms each.
        expr: max by (cluster, node_id) (changes(goddard_dledger_term[15m])) > 6
        labels: {severity: warning}
        annotations:
          summary: "The term of {{ $labels.node_id }} has changed {{ $value }} times in 15 minutes"
      - alert: GoddardDLedgerRefilling
        expr: goddard_dledger_refilling == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.member }} of {{ $labels.node_id }} has not caught up, and holds its vote back until it has"
      - alert: GoddardControllersHaveNoLeader
        expr: goddard_controller_has_leader == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Controller {{ $labels.node_id }} knows of no leader; without one no master is replaced"
