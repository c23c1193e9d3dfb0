# Alerts on qhat, which rules_test.yml tests. Each links to the runbook that qhat serves on its metrics port.
# If those on call reach qhat at another address than 127.0.0.1:9464, replace it throughout.
groups:
  - name: qhat-coverage
    rules:
      # A shard's totals continue when it moves to another process. Taking the maximum over processes makes them one
      # series again, so that nothing is counted twice.
      - record: shard:qhat_labels_total:max
        expr: max by (namespace, job, model, shard) (qhat_labels_total)
      - record: shard:qhat_misses_total:max
        expr: max by (namespace, job, model, shard) (qhat_misses_total)
      - record: shard:qhat_retracted_misses_total:max  # by corrected labels
        expr: max by (namespace, job, model, shard) (qhat_retracted_misses_total) or 0 * shard:qhat_misses_total:max
      - record: model:qhat_alpha:max
        expr: 1 - min by (namespace, job, model) (qhat_target_coverage)

      # Three windows, for fast and slow streams. After a change of alpha, each is held to its laxer value.
      - record: window:qhat_labels:increase
        expr: sum without (shard) (increase(shard:qhat_labels_total:max[10m]))
        labels: {window: fast}
      - record: window:qhat_misses:increase
        expr: sum without (shard) (increase(shard:qhat_misses_total:max[10m]) - increase(shard:qhat_retracted_misses_total:max[10m]))
        labels: {window: fast}
      - record: window:qhat_alpha:max
        expr: max_over_time(model:qhat_alpha:max[10m])
        labels: {window: fast}
      - record: window:qhat_labels:increase
        expr: sum without (shard) (increase(shard:qhat_labels_total:max[2h]))
        labels: {window: medium}
      - record: window:qhat_misses:increase
        expr: sum without (shard) (increase(shard:qhat_misses_total:max[2h]) - increase(shard:qhat_retracted_misses_total:max[2h]))
        labels: {window: medium}
      - record: window:qhat_alpha:max
        expr: max_over_time(model:qhat_alpha:max[2h])
        labels: {window: medium}
      - record: window:qhat_labels:increase
        expr: sum without (shard) (increase(shard:qhat_labels_total:max[1d]))
        labels: {window: slow}
      - record: window:qhat_misses:increase
        expr: sum without (shard) (increase(shard:qhat_misses_total:max[1d]) - increase(shard:qhat_retracted_misses_total:max[1d]))
        labels: {window: slow}
      - record: window:qhat_alpha:max
        expr: max_over_time(model:qhat_alpha:max[1d])
        labels: {window: slow}

      # A threshold that rests on m earlier labels has a sampling error of its own, which multiplies the variance of
      # n later ones by 1 + n / m. That matters for a new model whose labels come in batches.
      - record: window:qhat_labels:weighted
        expr: |
          window:qhat_labels:increase * (1 + window:qhat_labels:increase / clamp_min(
            sum without (shard) (shard:qhat_labels_total:max) - ignoring (window) group_right window:qhat_labels:increase,
            1000
          ))

      # Misses must exceed 1.1 alpha, a practical tolerance, by more than sampling error. The error is Bernstein's
      # bound, sqrt(2 L n a (1 - a)) + 2 L / 3 with L = 14: chance passes it in under one look in a million, at any n.
      # A long window does not hold the page once 1,000 fresh labels are within the tolerance.
      - record: model:qhat_coverage:dropped
        expr: |
          min without (window) (
            (1 - window:qhat_misses:increase / window:qhat_labels:increase)
            and
            window:qhat_misses:increase
              > 1.1 * window:qhat_alpha:max * window:qhat_labels:increase
              + sqrt(28 * window:qhat_labels:weighted * window:qhat_alpha:max * (1 - window:qhat_alpha:max))
              + 28 / 3
          )
          unless ignoring (window) (
            window:qhat_misses:increase{window="fast"}
              <= 1.1 * window:qhat_alpha:max * (window:qhat_labels:increase >= 1000)
          )
      - alert: QhatCoverageDrop
        expr: model:qhat_coverage:dropped unless on (namespace, job, model) qhat_shadow == 1
        for: 2m
        labels: {severity: page}
        annotations:
          summary: Answers miss the truth more often than promised.
          description: "Model {{ $labels.model }} has covered {{ $value | humanizePercentage }} of its labels."
          runbook_url: http://127.0.0.1:9464/runbook#qhatcoveragedrop

      - record: segment:qhat_segment_drop:max
        expr: max by (namespace, job, model, field, value) (qhat_segment_drop)
      - alert: QhatSegmentDrop
        expr: segment:qhat_segment_drop:max unless on (namespace, job, model) qhat_shadow == 1
        for: 10m
        labels: {severity: page}
        annotations:
          summary: One segment has got much worse than the rest.
          description: "Model {{ $labels.model }} is broken for {{ $labels.field }} {{ $labels.value }}: its mean score is {{ $value | humanize }} times the usual."
          runbook_url: http://127.0.0.1:9464/runbook#qhatsegmentdrop

      # Half of all scores have moved up past one value, as when errors triple; or the labels cannot be right.
      - record: model:qhat_failing:max
        expr: |
          max by (namespace, job, model) (
            qhat_score_shift >= 0.5 and ignoring (kind) qhat_alarm_active{kind="score_drift"} == 1
            or qhat_finding{kind=~"suspect_labels|class_order"}
          )
      - alert: QhatModelFailing
        expr: model:qhat_failing:max unless on (namespace, job, model) qhat_shadow == 1
        for: 5m
        labels: {severity: page}
        annotations:
          summary: A model or its labels have gone badly wrong.
          description: "Model {{ $labels.model }} fits its labels far worse than it did. Wider answers may be hiding it."
          runbook_url: http://127.0.0.1:9464/runbook#qhatmodelfailing

      - alert: QhatShadowFailing
        expr: |
          count by (namespace, job, model) (model:qhat_coverage:dropped or segment:qhat_segment_drop:max or model:qhat_failing:max)
          and on (namespace, job, model) qhat_shadow == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A shadow model would have paged.
          description: "Model {{ $labels.model }} has lost coverage, or has gone badly wrong in whole or in part."
          runbook_url: http://127.0.0.1:9464/runbook#qhatshadowfailing

  - name: qhat-warnings
    rules:
      - alert: QhatScoreDrift
        expr: max by (namespace, job, model) (qhat_alarm_active{kind="score_drift"}) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Labelled scores are unusual for this model.
          description: "Model {{ $labels.model }} is doing better or worse than it did, whatever its coverage."
          runbook_url: http://127.0.0.1:9464/runbook#qhatscoredrift

      - alert: QhatOutputDrift
        expr: max by (namespace, job, model) (qhat_alarm_active{kind="output_drift"}) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Outputs are unusual for this model.
          description: "The confidence, class mix or predicted values of model {{ $labels.model }} have changed."
          runbook_url: http://127.0.0.1:9464/runbook#qhatoutputdrift

      # Sizes follow the hours, so growth counts only after the model has done worse than it usually does at that hour.
      - alert: QhatAnswersGrowing
        expr: |
          avg by (namespace, job, model) (qhat_size_ratio) > 1.5
          and max by (namespace, job, model) (max_over_time(qhat_alarm_active{kind="score_drift"}[2d])) == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Sets or intervals have grown.
          description: "Answers of model {{ $labels.model }} are {{ $value | humanize }} times their usual size."
          runbook_url: http://127.0.0.1:9464/runbook#qhatanswersgrowing

      # A class's counts less what corrections took back, and its own alpha if it has one.
      - record: shard:qhat_class_labels:net
        expr: |
          max by (namespace, job, model, shard, class) (
            qhat_class_labels_total - qhat_class_retracted_labels_total or qhat_class_labels_total
          )
      - record: class:qhat_class_labels:delta1d
        expr: sum without (shard) (delta(shard:qhat_class_labels:net[1d]))
      - record: shard:qhat_class_misses:net
        expr: |
          max by (namespace, job, model, shard, class) (
            qhat_class_misses_total - qhat_class_retracted_misses_total or qhat_class_misses_total
          )
      - record: class:qhat_class_misses:delta1d
        expr: sum without (shard) (delta(shard:qhat_class_misses:net[1d]))
      - record: class:qhat_allowed_misses:delta1d
        expr: |
          class:qhat_class_labels:delta1d * (1 - min by (namespace, job, model, class) (qhat_class_target_coverage))
          or class:qhat_class_labels:delta1d * ignoring (class) group_left () model:qhat_alpha:max
      - alert: QhatClassUndercovered
        expr: |
          class:qhat_class_misses:delta1d{class!="(other)"}
            > 2 * class:qhat_allowed_misses:delta1d + sqrt(28 * class:qhat_allowed_misses:delta1d) + 5
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: One class is missed over twice as often as alpha.
          description: "Class {{ $labels.class }} of model {{ $labels.model }} was missed {{ $value | humanize }} times in a day."
          runbook_url: http://127.0.0.1:9464/runbook#qhatclassundercovered

      # Under default_label, qhat_labels_total counts silences too, and a reported label only at its deadline.
      - record: shard:qhat_reported_labels_total:max
        expr: |
          max by (namespace, job, model, shard) (
            qhat_reported_labels_total or qhat_labels_total - qhat_default_labels_total or qhat_labels_total
          )
      - record: model:qhat_labels:flowing
        expr: sum without (shard) (increase(shard:qhat_reported_labels_total:max[30m])) > bool 0
      - alert: QhatLabelsStopped
        expr: |
          model:qhat_labels:flowing == 0 and (
            # Once it fires, only a label ends it, or a day with no prediction. The silence would soon look usual.
            (
              max by (namespace, job, model) (max_over_time(ALERTS{alertname="QhatLabelsStopped", alertstate="firing"}[25m]))
              and sum by (namespace, job, model) (increase(qhat_predictions_total[26h])) > 0
            )
            or (
              sum by (namespace, job, model) (increase(qhat_predictions_total[30m])) > 0
              and (
                # A stream that has labels in most half hours, and in at least three, has had none for one,
                (
                  avg_over_time(model:qhat_labels:flowing[3d:30m]) > 0.8
                  and sum_over_time(model:qhat_labels:flowing[3d:30m]) >= 3
                )
                # or any stream has had none for longer than a nightly batch explains.
                or (
                  sum without (shard) (increase(shard:qhat_reported_labels_total:max[26h])) == 0
                  and (
                    sum without (shard) (shard:qhat_reported_labels_total:max offset 26h) > 0
                    or sum by (namespace, job, model) (qhat_labels_total offset 26h) > 0
                  )
                )
              )
            )
          )
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Predictions come, but labels have stopped.
          description: "Coverage of model {{ $labels.model }} is unknown, and its threshold is growing stale."
          runbook_url: http://127.0.0.1:9464/runbook#qhatlabelsstopped

      - alert: QhatLabelsUnmatched
        expr: |
          sum by (namespace, job) (increase(qhat_unmatched_labels_total[1h]) + delta(qhat_pending_labels[1h]))
            > 10 + 0.1 * (sum by (namespace, job) (increase(qhat_labels_total[1h])) or 0 * sum by (namespace, job) (qhat_pending_labels))
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Labels find no prediction.
          description: "{{ $value | humanize }} labels in the last hour have found no prediction."
          runbook_url: http://127.0.0.1:9464/runbook#qhatlabelsunmatched

      - alert: QhatRejects
        expr: |
          sum by (namespace, job) (increase(qhat_rejected_total[15m]))
            > 2 + 0.01 * (sum by (namespace, job) (increase(qhat_predictions_total[15m])) or 0 * sum by (namespace, job) (qhat_pending_labels))
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Over 1% of events are rejected.
          description: "{{ $value | humanize }} events went to the dead-letter topic in 15 minutes."
          runbook_url: http://127.0.0.1:9464/runbook#qhatrejects

      - alert: QhatStuckWarmingUp
        expr: |
          max by (namespace, job, model) (qhat_warming_up) == 1
          and sum by (namespace, job, model) (increase(qhat_predictions_total[1h])) > 0
        for: 26h  # longer than a nightly batch of labels explains
        labels: {severity: warning}
        annotations:
          summary: A model still has too few labels for a threshold.
          description: "Model {{ $labels.model }} answers with every class, or an unbounded interval."
          runbook_url: http://127.0.0.1:9464/runbook#qhatstuckwarmingup

      - alert: QhatConsumerLag
        expr: |
          sum by (namespace, job) (qhat_consumer_lag)
            > 1000 + 300 * (
              sum by (namespace, job) (rate(qhat_predictions_total[5m]) + rate(qhat_labels_total[5m])) or 0 * sum by (namespace, job) (qhat_pending_labels)
            )
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: qhat is over five minutes behind its input.
          description: "{{ $value | humanize }} messages wait to be read."
          runbook_url: http://127.0.0.1:9464/runbook#qhatconsumerlag

      - alert: QhatInputHeld
        expr: sum by (namespace, job, topic) (qhat_held_input) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A producer's open transaction holds the input up.
          description: "{{ $value | humanize }} messages of topic {{ $labels.topic }} cannot be read until it ends."
          runbook_url: http://127.0.0.1:9464/runbook#qhatinputheld

      # Against the shard's last total from before the hour, whichever process exported that.
      - record: shard:qhat_lost_input_total:max
        expr: max by (namespace, job, shard) (qhat_lost_input_total)
      - alert: QhatInputLost
        expr: |
          sum without (shard) (
            shard:qhat_lost_input_total:max
              > (last_over_time(shard:qhat_lost_input_total:max[7d] offset 1h) or 0 * shard:qhat_lost_input_total:max)
          )
        labels: {severity: warning}
        annotations:
          summary: Kafka deleted input before qhat read it.
          description: "Some predictions got no answer, or some labels were not learned."
          runbook_url: http://127.0.0.1:9464/runbook#qhatinputlost

      - alert: QhatStateLost
        expr: time() - max by (namespace, job) (qhat_state_lost_timestamp_seconds) < 3600
        labels: {severity: warning}
        annotations:
          summary: qhat's stored state is gone.
          description: "Job {{ $labels.job }} has lost its pending predictions, calibration and totals, and has started afresh."
          runbook_url: http://127.0.0.1:9464/runbook#qhatstatelost

      - alert: QhatUnderreplicated
        expr: max by (namespace, job, topic) (qhat_missing_replicas) > 0
        labels: {severity: warning}
        annotations:
          summary: One of qhat's topics has fewer replicas than its inputs.
          description: "A lost disk can destroy topic {{ $labels.topic }}."
          runbook_url: http://127.0.0.1:9464/runbook#qhatunderreplicated

      - alert: QhatDown
        expr: |
          max by (namespace, job) (up{job=~".*qhat.*"}) == 0
          or min by (namespace, job) (qhat_ready) == 0
          or max by (namespace, job) (qhat_shards) > (count by (namespace, job) (count by (namespace, job, shard) (qhat_pending_labels)) or 0 * max by (namespace, job) (qhat_shards))
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: qhat is down, paused, or not serving every shard.
          description: "Some predictions of job {{ $labels.job }} may be getting no answer."
          runbook_url: http://127.0.0.1:9464/runbook#qhatdown

      - alert: QhatAbsent
        expr: |
          max by (namespace, job) (max_over_time(qhat_ready[1d])) unless on (namespace, job) (qhat_ready or up{job=~".*qhat.*"})
          or absent(qhat_ready) unless on () max_over_time(qhat_ready[1d])
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Prometheus no longer sees a deployment of qhat, or sees none at all.
          description: "No target{{ with $labels.job }} of job {{ . }}{{ end }} exports qhat_ready, so none of the other alerts can fire."
          runbook_url: http://127.0.0.1:9464/runbook#qhatabsent
