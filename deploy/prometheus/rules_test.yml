# Each alert, silent and then firing. Run: promtool test rules rules_test.yml
# tests/deploy/test_rules.py adds months of simulated traffic.
rule_files: [rules.yml]
evaluation_interval: 1m
tests:
  - name: QhatCoverageDrop
    interval: 1m
    input_series:
      - {series: 'qhat_labels_total{job="qhat",model="m",shard="0"}', values: 0+600x200}
      - {series: 'qhat_misses_total{job="qhat",model="m",shard="0"}', values: 0+60x60 3720+120x19 6060+60x119}
      - {series: 'qhat_target_coverage{job="qhat",model="m",shard="0"}', values: 0.9+0x200}
    alert_rule_test:
      - {alertname: QhatCoverageDrop, eval_time: 60m, exp_alerts: []}
      - {alertname: QhatCoverageDrop, eval_time: 95m, exp_alerts: []}
    promql_expr_test:
      - expr: count(ALERTS{alertname="QhatCoverageDrop", alertstate="firing"})
        eval_time: 70m
        exp_samples: [{labels: '{}', value: 1}]
  - name: QhatSegmentDrop
    interval: 1m
    input_series:
      - {series: 'qhat_segment_drop{job="qhat",model="m",shard="0",field="group",value="lisbon"}', values: _x10 4+0x5 stale _x20 4+0x30}
      - {series: 'qhat_segment_drop{job="qhat",model="s",shard="0",field="group",value="lisbon"}', values: _x10 4+0x5 stale _x20 4+0x30}
      - {series: 'qhat_shadow{job="qhat",model="m",shard="0"}', values: 0+0x70}
      - {series: 'qhat_shadow{job="qhat",model="s",shard="0"}', values: 1+0x70}
    alert_rule_test:
      - {alertname: QhatSegmentDrop, eval_time: 15m, exp_alerts: []}
    promql_expr_test:
      - expr: count(ALERTS{alertname="QhatSegmentDrop", alertstate="firing"})
        eval_time: 60m
        exp_samples: [{labels: '{}', value: 1}]
  - name: QhatModelFailing
    interval: 1m
    input_series:
      - {series: 'qhat_score_shift{job="qhat",model="m",shard="0"}', values: -0.8+0x20 0.3+0x20 0.8+0x20}
      - {series: 'qhat_alarm_active{job="qhat",model="m",shard="0",kind="score_drift"}', values: 1+0x62}
    alert_rule_test:
      - {alertname: QhatModelFailing, eval_time: 40m, exp_alerts: []}
    promql_expr_test:
      - expr: count(ALERTS{alertname="QhatModelFailing", alertstate="firing"})
        eval_time: 55m
        exp_samples: [{labels: '{}', value: 1}]
  - name: QhatShadowFailing
    interval: 1m
    input_series:
      - {series: 'qhat_segment_drop{job="qhat",model="m",shard="0",field="group",value="lisbon"}', values: _x10 4+0x5 stale _x20 4+0x30}
      - {series: 'qhat_segment_drop{job="qhat",model="s",shard="0",field="group",value="lisbon"}', values: _x10 4+0x5 stale _x20 4+0x30}
      - {series: 'qhat_shadow{job="qhat",model="m",shard="0"}', values: 0+0x70}
      - {series: 'qhat_shadow{job="qhat",model="s",shard="0"}', values: 1+0x70}
    alert_rule_test:
      - {alertname: QhatShadowFailing, eval_time: 15m, exp_alerts: []}
    promql_expr_test:
      - expr: count(ALERTS{alertname="QhatShadowFailing", alertstate="firing"})
        eval_time: 60m
        exp_samples: [{labels: '{}', value: 1}]
  - name: QhatScoreDrift
    interval: 1m
    input_series:
      - {series: 'qhat_alarm_active{job="qhat",model="m",shard="0",kind="score_drift"}', values: 0+0x10 1+0x5 0+0x10 1+0x30}
    alert_rule_test:
      - {alertname: QhatScoreDrift, eval_time: 16m, exp_alerts: []}
    promql_expr_test:
      - expr: count(ALERTS{alertname="QhatScoreDrift", alertstate="firing"})
        eval_time: 50m
        exp_samples: [{labels: '{}', value: 1}]
  - name: QhatOutputDrift
    interval: 1m
    input_series:
      - {series: 'qhat_alarm_active{job="qhat",model="m",shard="0",kind="output_drift"}', values: 0+0x10 1+0x5 0+0x10 1+0x30}
    alert_rule_test:
      - {alertname: QhatOutputDrift, eval_time: 16m, exp_alerts: []}
    promql_expr_test:
      - expr: count(ALERTS{alertname="QhatOutputDrift", alertstate="firing"})
        eval_time: 50m
        exp_samples: [{labels: '{}', value: 1}]
  - name: QhatAnswersGrowing
    interval: 1m
    input_series:
      - {series: 'qhat_size_ratio{job="qhat",model="m",shard="0"}', values: 2+0x120}
      - {series: 'qhat_alarm_active{job="qhat",model="m",shard="0",kind="score_drift"}', values: 0+0x60 1+0x5 0+0x60}
    alert_rule_test:
      - {alertname: QhatAnswersGrowing, eval_time: 60m, exp_alerts: []}
    promql_expr_test:
      - expr: count(ALERTS{alertname="QhatAnswersGrowing", alertstate="firing"})
        eval_time: 100m
        exp_samples: [{labels: '{}', value: 1}]
  - name: QhatClassUndercovered
    interval: 1m
    input_series:
      - {series: 'qhat_class_labels_total{job="qhat",model="m",shard="0",class="c"}', values: 0+2x300}
      - {series: 'qhat_class_misses_total{job="qhat",model="m",shard="0",class="c"}', values: 0+0.3x120 38+2x180}
      - {series: 'qhat_target_coverage{job="qhat",model="m",shard="0"}', values: 0.9+0x300}
    alert_rule_test:
      - {alertname: QhatClassUndercovered, eval_time: 2h, exp_alerts: []}
    promql_expr_test:
      - expr: count(ALERTS{alertname="QhatClassUndercovered", alertstate="firing"})
        eval_time: 4h
        exp_samples: [{labels: '{}', value: 1}]
  - name: QhatLabelsStopped
    interval: 1m
    input_series:
      - {series: 'qhat_predictions_total{job="qhat",model="m",shard="0"}', values: 0+10x600}
      - {series: 'qhat_labels_total{job="qhat",model="m",shard="0"}', values: 0+10x480 4800+0x120}
    alert_rule_test:
      - {alertname: QhatLabelsStopped, eval_time: 8h, exp_alerts: []}
    promql_expr_test:
      - expr: count(ALERTS{alertname="QhatLabelsStopped", alertstate="firing"})
        eval_time: 9h
        exp_samples: [{labels: '{}', value: 1}]
  - name: QhatLabelsUnmatched
    interval: 1m
    input_series:
      - {series: 'qhat_labels_total{job="qhat",model="m",shard="0"}', values: 0+100x200}
      - {series: 'qhat_pending_labels{job="qhat",shard="0"}', values: 5+0x90 50+50x110}
      - {series: 'qhat_unmatched_labels_total{job="qhat",shard="0"}', values: 0+1x200}
    alert_rule_test:
      - {alertname: QhatLabelsUnmatched, eval_time: 90m, exp_alerts: []}
    promql_expr_test:
      - expr: count(ALERTS{alertname="QhatLabelsUnmatched", alertstate="firing"})
        eval_time: 150m
        exp_samples: [{labels: '{}', value: 1}]
  - name: QhatRejects
    interval: 1m
    input_series:
      - {series: 'qhat_predictions_total{job="qhat",model="m",shard="0"}', values: 0+1000x120}
      - {series: 'qhat_rejected_total{job="qhat",shard="0",reason="malformed"}', values: 0+1x60 160+100x60}
    alert_rule_test:
      - {alertname: QhatRejects, eval_time: 60m, exp_alerts: []}
    promql_expr_test:
      - expr: count(ALERTS{alertname="QhatRejects", alertstate="firing"})
        eval_time: 90m
        exp_samples: [{labels: '{}', value: 1}]
  - name: QhatStuckWarmingUp
    interval: 1m
    input_series:
      - {series: 'qhat_predictions_total{job="qhat",model="m",shard="0"}', values: 0+1x1700}
      - {series: 'qhat_warming_up{job="qhat",model="m",shard="0"}', values: 1+0x1700}
    alert_rule_test:
      - {alertname: QhatStuckWarmingUp, eval_time: 25h, exp_alerts: []}
    promql_expr_test:
      - expr: count(ALERTS{alertname="QhatStuckWarmingUp", alertstate="firing"})
        eval_time: 27h
        exp_samples: [{labels: '{}', value: 1}]
  - name: QhatConsumerLag
    interval: 1m
    input_series:
      - {series: 'qhat_predictions_total{job="qhat",model="m",shard="0"}', values: 0+6000x120}
      - {series: 'qhat_labels_total{job="qhat",model="m",shard="0"}', values: 0+6000x120}
      - {series: 'qhat_consumer_lag{job="qhat",shard="0",topic="p",partition="0"}', values: 5000+0x60 100000+0x60}
    alert_rule_test:
      - {alertname: QhatConsumerLag, eval_time: 60m, exp_alerts: []}
    promql_expr_test:
      - expr: count(ALERTS{alertname="QhatConsumerLag", alertstate="firing"})
        eval_time: 75m
        exp_samples: [{labels: '{}', value: 1}]
  - name: QhatInputLost
    interval: 1m
    input_series:
      - {series: 'qhat_lost_input_total{job="qhat",shard="0"}', values: 0+0x90 7+0x90}
    alert_rule_test:
      - {alertname: QhatInputLost, eval_time: 90m, exp_alerts: []}
      - {alertname: QhatInputLost, eval_time: 170m, exp_alerts: []}
    promql_expr_test:
      - expr: count(ALERTS{alertname="QhatInputLost", alertstate="firing"})
        eval_time: 95m
        exp_samples: [{labels: '{}', value: 1}]
  - name: QhatDown
    interval: 1m
    input_series:
      - {series: 'up{job="qhat"}', values: 1+0x30 0+0x30}
    alert_rule_test:
      - {alertname: QhatDown, eval_time: 30m, exp_alerts: []}
    promql_expr_test:
      - expr: count(ALERTS{alertname="QhatDown", alertstate="firing"})
        eval_time: 40m
        exp_samples: [{labels: '{}', value: 1}]
  - name: QhatDown
    interval: 1m
    input_series:
      - {series: 'qhat_ready{job="qhat"}', values: 1+0x10 0 0 1+0x17 0+0x30}
    alert_rule_test:
      - {alertname: QhatDown, eval_time: 30m, exp_alerts: []}
    promql_expr_test:
      - expr: count(ALERTS{alertname="QhatDown", alertstate="firing"})
        eval_time: 40m
        exp_samples: [{labels: '{}', value: 1}]
  - name: QhatDown
    interval: 1m
    input_series:
      - {series: 'qhat_shards{job="qhat"}', values: 2+0x60}
      - {series: 'qhat_pending_labels{job="qhat",shard="0"}', values: 0+0x60}
      - {series: 'qhat_pending_labels{job="qhat",shard="1"}', values: 0+0x30 stale}
    alert_rule_test:
      - {alertname: QhatDown, eval_time: 30m, exp_alerts: []}
    promql_expr_test:
      - expr: count(ALERTS{alertname="QhatDown", alertstate="firing"})
        eval_time: 40m
        exp_samples: [{labels: '{}', value: 1}]
  - name: QhatAbsent
    interval: 1m
    input_series:
      - {series: 'qhat_ready{job="qhat"}', values: 1+0x30 stale}
    alert_rule_test:
      - {alertname: QhatAbsent, eval_time: 30m, exp_alerts: []}
    promql_expr_test:
      - expr: count(ALERTS{alertname="QhatAbsent", alertstate="firing"})
        eval_time: 45m
        exp_samples: [{labels: '{}', value: 1}]
  # With default_label, silences keep qhat_labels_total rising after the feed has died.
  - name: QhatLabelsStopped
    interval: 1m
    input_series:
      - {series: 'qhat_predictions_total{job="qhat",model="m",shard="0"}', values: 0+10x600}
      - {series: 'qhat_labels_total{job="qhat",model="m",shard="0"}', values: 0+10x600}
      - {series: 'qhat_reported_labels_total{job="qhat",model="m",shard="0"}', values: 0+1x480 480+0x120}
    alert_rule_test:
      - {alertname: QhatLabelsStopped, eval_time: 8h, exp_alerts: []}
    promql_expr_test:
      - expr: count(ALERTS{alertname="QhatLabelsStopped", alertstate="firing"})
        eval_time: 9h
        exp_samples: [{labels: '{}', value: 1}]
  # A feed that stops for good is still named when its silence has filled the history, and until labels come again.
  - name: QhatLabelsStopped
    interval: 5m
    input_series:
      - {series: 'qhat_predictions_total{job="qhat",model="m",shard="0"}', values: 0+50x500}
      - {series: 'qhat_labels_total{job="qhat",model="m",shard="0"}', values: 0+50x96 4800+0x359 4850+50x43}
    alert_rule_test:
      - {alertname: QhatLabelsStopped, eval_time: 39h, exp_alerts: []}
    promql_expr_test:
      - expr: count(count_over_time(ALERTS{alertname="QhatLabelsStopped", alertstate="firing"}[28h:1h]) >= 28)
        eval_time: 37h30m
        exp_samples: [{labels: '{}', value: 1}]
  # An old loss is not news when its shard moves to another process, with a gap between them.
  - name: QhatInputLost
    interval: 1m
    input_series:
      - {series: 'qhat_lost_input_total{job="qhat",shard="0",instance="a"}', values: 7+0x120 stale}
      - {series: 'qhat_lost_input_total{job="qhat",shard="0",instance="b"}', values: _x130 7+0x90 9+0x30}
    alert_rule_test:
      - {alertname: QhatInputLost, eval_time: 135m, exp_alerts: []}
      - {alertname: QhatInputLost, eval_time: 185m, exp_alerts: []}
    promql_expr_test:
      - expr: count(ALERTS{alertname="QhatInputLost", alertstate="firing"})
        eval_time: 230m
        exp_samples: [{labels: '{}', value: 1}]
  - name: QhatInputHeld
    interval: 1m
    input_series:
      - {series: 'qhat_held_input{job="qhat",shard="0",topic="p",partition="0"}', values: 0+0x10 9 9 0+0x17 5000+0x30}
    alert_rule_test:
      - {alertname: QhatInputHeld, eval_time: 12m, exp_alerts: []}
      - {alertname: QhatInputHeld, eval_time: 30m, exp_alerts: []}
    promql_expr_test:
      - expr: count(ALERTS{alertname="QhatInputHeld", alertstate="firing"})
        eval_time: 40m
        exp_samples: [{labels: '{}', value: 1}]
  - name: QhatStateLost
    interval: 1m
    input_series:
      - {series: 'qhat_state_lost_timestamp_seconds{job="qhat",shard="0"}', values: _x30 1800+0x120}
    alert_rule_test:
      - {alertname: QhatStateLost, eval_time: 20m, exp_alerts: []}
      - {alertname: QhatStateLost, eval_time: 100m, exp_alerts: []}
    promql_expr_test:
      - expr: count(ALERTS{alertname="QhatStateLost", alertstate="firing"})
        eval_time: 35m
        exp_samples: [{labels: '{}', value: 1}]
  - name: QhatUnderreplicated
    interval: 1m
    input_series:
      - {series: 'qhat_missing_replicas{job="qhat",shard="0",topic="o.state"}', values: _x30 2+0x30}
    alert_rule_test:
      - {alertname: QhatUnderreplicated, eval_time: 20m, exp_alerts: []}
    promql_expr_test:
      - expr: count(ALERTS{alertname="QhatUnderreplicated", alertstate="firing"})
        eval_time: 35m
        exp_samples: [{labels: '{}', value: 1}]
  # One of two deployments loses all its pods.
  - name: QhatAbsent
    interval: 1m
    input_series:
      - {series: 'qhat_ready{job="qhat-a"}', values: 1+0x30 stale}
      - {series: 'qhat_ready{job="qhat-b"}', values: 1+0x60}
    alert_rule_test:
      - {alertname: QhatAbsent, eval_time: 30m, exp_alerts: []}
    promql_expr_test:
      - expr: count(ALERTS{alertname="QhatAbsent", alertstate="firing"})
        eval_time: 45m
        exp_samples: [{labels: '{}', value: 1}]
