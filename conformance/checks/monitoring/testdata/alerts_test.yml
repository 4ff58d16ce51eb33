# For promtool test rules: the rules whose logic is more than a threshold.
rule_files: [../../../../deploy/monitoring/alerts.yml]
tests:
  - name: the first dead letter raises an alert, which ends
    interval: 1m
    input_series:
      - series: rocketmq_send_to_dlq_messages_total{consumer_group="G", topic="T"}
        values: _x15 1x30
    alert_rule_test:
      - eval_time: 17m
        alertname: GoddardDeadLetters
        exp_alerts:
          - exp_labels: {severity: warning, consumer_group: G, topic: T}
            exp_annotations: {summary: G has given up on messages of T}
      - {eval_time: 30m, alertname: GoddardDeadLetters}
  - name: a cut raises an alert, also if it came before the first scrape
    interval: 1m
    input_series:
      - {series: 'goddard_cut_messages_total{node_id="running"}', values: 0x15 3x30}
      - {series: 'goddard_cut_messages_total{node_id="started"}', values: _x15 3x30}
      - {series: 'goddard_cut_messages_total{node_id="sound"}', values: _x15 0x30}
    alert_rule_test:
      - eval_time: 18m
        alertname: GoddardMessagesCut
        exp_alerts:
          - exp_labels: {severity: warning, node_id: running}
            exp_annotations: {summary: Messages were cut from the commit log of running; its log names the file that keeps them}
          - exp_labels: {severity: warning, node_id: started}
            exp_annotations: {summary: Messages were cut from the commit log of started; its log names the file that keeps them}
      - {eval_time: 30m, alertname: GoddardMessagesCut}
  - name: only a master's lag counts
    interval: 1m
    input_series:
      - {series: 'goddard_broker_role{instance="m", role="master"}', values: 1x20}
      - {series: 'goddard_broker_role{instance="s", role="slave"}', values: 1x20}
      - {series: 'rocketmq_consumer_lag_latency_milliseconds{instance="m", cluster="C", consumer_group="G", topic="T", is_system="false"}', values: 700000x20}
      - {series: 'rocketmq_consumer_lag_latency_milliseconds{instance="s", cluster="C", consumer_group="H", topic="T", is_system="false"}', values: 700000x20}
    alert_rule_test:
      - eval_time: 10m
        alertname: GoddardConsumerLagging
        exp_alerts:
          - exp_labels: {severity: warning, cluster: C, consumer_group: G, topic: T}
            exp_annotations: {summary: G is over 10 minutes behind in T}
  - name: a slave that leaves is missed
    interval: 1m
    input_series:
      - {series: 'goddard_replication_in_sync_slaves{node_id="a"}', values: 1x10 0x10}
      - {series: 'goddard_replication_in_sync_slaves{node_id="alone"}', values: 0x20}
    alert_rule_test:
      - eval_time: 15m
        alertname: GoddardSlaveLost
        exp_alerts:
          - exp_labels: {severity: warning, node_id: a}
            exp_annotations: {summary: a has fewer slaves in sync than it had in the last hour}
  - name: a DLedger group's lasting troubles raise alerts, and one failover does not
    interval: 1m
    input_series:
      - {series: 'goddard_dledger_has_leader{node_id="calm", member="n0"}', values: 1x38 0 1}
      - {series: 'goddard_dledger_term{cluster="C", node_id="calm", member="n0"}', values: 1x38 3 3}
      - {series: 'goddard_dledger_follower_replicating{node_id="calm", follower="n1"}', values: 1x38 0 0}
      - {series: 'goddard_dledger_refilling{node_id="calm", member="n0"}', values: 0x30 1x9}
      - {series: 'goddard_dledger_has_leader{node_id="a", member="n0"}', values: 1x30 0x9}
      - {series: 'goddard_dledger_term{cluster="C", node_id="a", member="n0"}', values: 1x30 2+1x9}
      - {series: 'goddard_dledger_follower_replicating{node_id="a", follower="n1"}', values: 1x30 0x9}
      - {series: 'goddard_dledger_refilling{node_id="a", member="n2"}', values: 1x40}
    alert_rule_test:
      - eval_time: 40m
        alertname: GoddardDLedgerHasNoLeader
        exp_alerts:
          - exp_labels: {severity: critical, node_id: a, member: n0}
            exp_annotations: {summary: n0 of a knows of no leader; a DLedger group needs a majority to elect one}
      - eval_time: 40m
        alertname: GoddardDLedgerFollowerLost
        exp_alerts:
          - exp_labels: {severity: warning, node_id: a, follower: n1}
            exp_annotations: {summary: "n1 of a is down, or refuses its leader's entries"}
      - eval_time: 40m
        alertname: GoddardDLedgerKeepsElecting
        exp_alerts:
          - exp_labels: {severity: warning, cluster: C, node_id: a}
            exp_annotations: {summary: The term of a has changed 10 times in 15 minutes}
      - eval_time: 40m
        alertname: GoddardDLedgerRefilling
        exp_alerts:
          - exp_labels: {severity: warning, node_id: a, member: n2}
            exp_annotations: {summary: "n2 of a has not caught up, and holds its vote back until it has"}
