# Every API replica reports the same learner, so its figures are taken by `max`, and requests by `sum`.
# A ratio is judged only once there is enough behind it, so that a new or quiet service raises no alarm.
groups:
  - name: livectr-service
    rules:
      - alert: LivectrDown
        expr: up{job="livectr"} == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: Prometheus cannot scrape the API
          runbook: docs/operations.md#livectrdown

      - alert: LivectrErrors
        expr: |
          sum by (job) (increase(livectr_request_duration_seconds_count{route=~"/v1/.*", status=~"5.."}[5m])) >= 10
          and
          sum by (job) (rate(livectr_request_duration_seconds_count{route=~"/v1/.*", status=~"5.."}[5m]))
            > 0.01 * sum by (job) (rate(livectr_request_duration_seconds_count{route=~"/v1/.*"}[5m]))
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: More than 1% of requests fail
          runbook: docs/operations.md#livectrerrors

      - alert: LivectrSlow
        expr: |
          histogram_quantile(0.99,
            sum by (job, route, le) (rate(livectr_request_duration_seconds_bucket{route=~"/v1/(predict|rank)"}[5m]))
          ) > 0.025
          and
          sum by (job, route) (increase(livectr_request_duration_seconds_count[5m])) >= 500
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: More than 1% of requests take over 25 ms
          runbook: docs/operations.md#livectrslow

  - name: livectr-freshness
    rules:
      - alert: LivectrLearnerDead
        expr: min by (job) (sum by (job, instance) (livectr_learner_state{state=~"silent|stopped"})) == 1
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: No learner is running
          runbook: docs/operations.md#livectrlearnerdead

      - alert: LivectrModelStale
        # An idle learner publishes nothing, so age alone is no fault.
        expr: |
          livectr_model_age_seconds > 120
          and on (job, instance) (livectr_model_unserved_events > 0 or livectr_source_lag_records > 0)
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: Events are waiting, and the served model does not change
          runbook: docs/operations.md#livectrmodelstale

      - record: job:livectr_source_lag_records:sum
        expr: sum by (job) (max by (job, partition) (livectr_source_lag_records))

      - alert: LivectrLagGrowing
        expr: job:livectr_source_lag_records:sum > 10000 and deriv(job:livectr_source_lag_records:sum[10m]) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: The learner is falling behind
          runbook: docs/operations.md#livectrlaggrowing

      - alert: LivectrBrokerUnreachable
        expr: max by (job) (livectr_learner_state{state="waiting"}) == 1
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: The learner cannot read from the broker
          runbook: docs/operations.md#livectrbrokerunreachable

      - alert: LivectrSnapshotsUnwritable
        expr: max by (job) (increase(livectr_snapshot_failures_total[2m])) > 0
        for: 3m
        labels: { severity: critical }
        annotations:
          summary: The learner cannot write to the store
          runbook: docs/operations.md#livectrsnapshotsunwritable

      - alert: LivectrSnapshotDamaged
        expr: |
          max by (job) (increase(livectr_snapshots_damaged_total[1h])) > 0
          or
          min by (job) (min_over_time(livectr_model_following[15m])) == 0
        labels: { severity: warning }
        annotations:
          summary: A snapshot could not be read
          runbook: docs/operations.md#livectrsnapshotdamaged

  - name: livectr-quality
    rules:
      - record: job:livectr_predicted_clicks:increase30m
        expr: |
          max by (job, probability) (increase(livectr_calibration_predicted_clicks_total[30m]))
          or
          max by (job, field, value) (increase(livectr_slice_predicted_clicks_total[30m]))

      - record: job:livectr_observed_clicks:increase30m
        expr: |
          max by (job, probability) (increase(livectr_calibration_observed_clicks_total[30m]))
          or
          max by (job, field, value) (increase(livectr_slice_observed_clicks_total[30m]))

      - alert: LivectrCalibrationOff
        expr: |
          (
            job:livectr_predicted_clicks:increase30m > 1.2 * job:livectr_observed_clicks:increase30m
            or job:livectr_observed_clicks:increase30m > 1.2 * job:livectr_predicted_clicks:increase30m
          )
          and
          job:livectr_predicted_clicks:increase30m + job:livectr_observed_clicks:increase30m >= 1000
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: Predicted and observed clicks differ by more than 20%
          runbook: docs/operations.md#livectrcalibrationoff

      - alert: LivectrWorseThanBaseRate
        expr: |
          max by (job, model) (
            avg_over_time(livectr_model_normalised_entropy{window="recent"}[30m])
            and on (job, instance, model) livectr_model_served
          ) > 1
          and on (job) job:livectr_observed_clicks:increase30m{probability="progressive"} >= 200
          and on (job) livectr_events_total{outcome="learned"} >= 100000
        for: 15m
        labels: { severity: critical }
        annotations:
          summary: Always predicting the click rate would beat the served model
          runbook: docs/operations.md#livectrworsethanbaserate

  - name: livectr-events
    rules:
      - alert: LivectrRejects
        # Impressions that wait in the join were read too, though they are not yet learned.
        expr: |
          max by (job) (increase(livectr_events_total{outcome="rejected"}[10m])) >= 20
          and
          max by (job) (increase(livectr_events_total{outcome="rejected"}[10m])) > 0.01 * (
            sum by (job) (max by (job, outcome) (increase(livectr_events_total{outcome=~"learned|rejected"}[10m])))
            + clamp_min(max by (job) (delta(livectr_join_pending{type="impression"}[10m])), 0)
          )
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: More than 1% of events are rejected
          runbook: docs/operations.md#livectrrejects

      - alert: LivectrClickFeedStalled
        expr: max by (job) (livectr_join_click_feed_stalled) == 1
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: Clicks have stopped while impressions go on
          runbook: docs/operations.md#livectrclickfeedstalled

      - alert: LivectrJoinMemory
        expr: max by (job) (livectr_join_memory_ratio) > 0.8
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: The join's memory is more than 80% full
          runbook: docs/operations.md#livectrjoinmemory

      - record: job:livectr_sampled_events:increase30m
        expr: max by (job) (increase(livectr_sampled_events_total[30m]))

      - record: job:livectr_sampled_requests:increase30m
        expr: sum by (job) (increase(livectr_sampled_requests_total[30m]))

      - record: job_field:livectr_event_presence:ratio30m
        expr: |
          max by (job, field) (increase(livectr_sampled_event_fields_total[30m]))
          / on (job) group_left job:livectr_sampled_events:increase30m

      - record: job_field:livectr_request_presence:ratio30m
        expr: |
          sum by (job, field) (increase(livectr_sampled_request_fields_total[30m]))
          / on (job) group_left job:livectr_sampled_requests:increase30m

      - alert: LivectrFieldsDiffer
        # A field that one side has never seen has no series there, so the other side's share is the whole gap.
        expr: |
          (
            abs(job_field:livectr_event_presence:ratio30m - job_field:livectr_request_presence:ratio30m)
            or job_field:livectr_event_presence:ratio30m
            or job_field:livectr_request_presence:ratio30m
          ) > 0.25
          and on (job) job:livectr_sampled_events:increase30m >= 200
          and on (job) job:livectr_sampled_requests:increase30m >= 200
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: A field is present much more often in events than in requests, or the reverse
          runbook: docs/operations.md#livectrfieldsdiffer
