# Run with `promtool test rules`. Each case lists all the alerts that fire, so it shows the others staying quiet too.
rule_files: [alerts.yml]

tests:
  - name: a busy and healthy service, with blips
    interval: 1m
    input_series:
      - { series: 'up{job="livectr"}', values: 1x58 0 1 }
      - { series: 'livectr_request_duration_seconds_count{route="/v1/predict",status="200"}', values: 0+9000x60 }
      - { series: 'livectr_request_duration_seconds_count{route="/v1/events",status="503"}', values: 0+10x60 }
      - { series: 'livectr_request_duration_seconds_bucket{route="/v1/predict",le="0.025"}', values: 0+8990x60 }
      - { series: 'livectr_request_duration_seconds_bucket{route="/v1/predict",le="0.1"}', values: 0+9000x60 }
      - { series: 'livectr_request_duration_seconds_bucket{route="/v1/predict",le="+Inf"}', values: 0+9000x60 }
      - { series: 'livectr_learner_state{state="stopped"}', values: 0x57 1 1 1 }
      - { series: 'livectr_learner_state{state="waiting"}', values: 0x58 1 1 }
      - { series: livectr_model_age_seconds, values: 0.3x60 }
      - { series: livectr_model_unserved_events, values: 900x60 }
      - { series: livectr_model_following, values: 1x60 }
      - { series: 'livectr_source_lag_records{partition="a:0"}', values: 9000000-100000x60 }
      - { series: livectr_snapshot_failures_total, values: 0x58 1 1 }
      - { series: livectr_snapshots_damaged_total, values: 2x60 }
      - { series: 'livectr_calibration_predicted_clicks_total{probability="progressive"}', values: 0+1100x60 }
      - { series: 'livectr_calibration_observed_clicks_total{probability="progressive"}', values: 0+1000x60 }
      - { series: 'livectr_model_served{model="blend"}', values: 1x60 }
      - { series: 'livectr_model_normalised_entropy{model="blend",window="recent"}', values: 0.9x57 1.2 1.2 1.2 }
      - { series: 'livectr_model_normalised_entropy{model="lr",window="recent"}', values: 1.1x60 }
      - { series: 'livectr_events_total{outcome="learned"}', values: 0+50000x60 }
      - { series: 'livectr_events_total{outcome="rejected"}', values: 0+100x60 }
      - { series: 'livectr_join_pending{type="impression"}', values: 500000x60 }
      - { series: livectr_join_click_feed_stalled, values: 0x60 }
      - { series: livectr_join_memory_ratio, values: 0.7x60 }
      - { series: livectr_sampled_events_total, values: 0+300x60 }
      - { series: livectr_sampled_requests_total, values: 0+600x60 }
      - { series: 'livectr_sampled_event_fields_total{field="site"}', values: 0+300x60 }
      - { series: 'livectr_sampled_request_fields_total{field="site"}', values: 0+540x60 }
      - { series: 'livectr_sampled_event_fields_total{field="rare"}', values: 0+9x60 }
    promql_expr_test:
      - &quiet
        expr: count without (alertstate, severity, job) (ALERTS{alertstate="firing"})
        eval_time: 1h
        exp_samples: []

  - name: an idle service
    interval: 1m
    input_series:
      - { series: livectr_model_age_seconds, values: 9000+60x60 }
      - { series: livectr_model_unserved_events, values: 0x60 }
      - { series: 'livectr_source_lag_records{partition="a:0"}', values: 0x60 }
      - { series: 'livectr_calibration_predicted_clicks_total{probability="progressive"}', values: 9000x60 }
      - { series: 'livectr_calibration_observed_clicks_total{probability="progressive"}', values: 3000x60 }
      - { series: 'livectr_model_served{model="blend"}', values: 1x60 }
      - { series: 'livectr_model_normalised_entropy{model="blend",window="recent"}', values: 1.1x60 }
      - { series: 'livectr_events_total{outcome="learned"}', values: 900000x60 }
      - { series: livectr_sampled_events_total, values: 9000x60 }
      - { series: 'livectr_sampled_event_fields_total{field="site"}', values: 9000x60 }
      - { series: livectr_sampled_requests_total, values: 0+300x60 }
      - { series: 'livectr_sampled_request_fields_total{field="site"}', values: 0+300x60 }
    promql_expr_test: [*quiet]

  - name: a quiet service, whose every ratio is noise
    interval: 1m
    input_series:
      - { series: 'livectr_request_duration_seconds_count{route="/v1/predict",status="503"}', values: 0+1x60 }
      - { series: 'livectr_request_duration_seconds_bucket{route="/v1/predict",le="0.1"}', values: 0+1x60 }
      - { series: 'livectr_request_duration_seconds_bucket{route="/v1/predict",le="+Inf"}', values: 0+1x60 }
      - { series: 'livectr_source_lag_records{partition="a:0"}', values: 0+1x60 }
      - { series: 'livectr_calibration_predicted_clicks_total{probability="progressive"}', values: 0+3x60 }
      - { series: 'livectr_calibration_observed_clicks_total{probability="progressive"}', values: 0+1x60 }
      - { series: 'livectr_model_served{model="blend"}', values: 1x60 }
      - { series: 'livectr_model_normalised_entropy{model="blend",window="recent"}', values: 1.1x60 }
      - { series: 'livectr_events_total{outcome="learned"}', values: 900000+5x60 }
      - { series: 'livectr_events_total{outcome="rejected"}', values: 0+1x60 }
      - { series: 'livectr_join_pending{type="impression"}', values: 0x60 }
      - { series: livectr_sampled_events_total, values: 0+5x60 }
      - { series: livectr_sampled_requests_total, values: 0+1x60 }
      - { series: 'livectr_sampled_event_fields_total{field="site"}', values: 0+5x60 }
    promql_expr_test: [*quiet]

  - name: a new service, not yet ready, whose first window is still open
    interval: 1m
    input_series:
      - { series: 'livectr_request_duration_seconds_count{route="/readyz",status="503"}', values: 0+60x60 }
      - { series: 'livectr_events_total{outcome="learned"}', values: 0x60 }
      - { series: 'livectr_events_total{outcome="rejected"}', values: 0+50x60 }
      - { series: 'livectr_join_pending{type="impression"}', values: 0+50000x60 }
      - { series: livectr_sampled_events_total, values: 0+300x60 }
      - { series: livectr_sampled_requests_total, values: 0x60 }
      - { series: 'livectr_sampled_event_fields_total{field="site"}', values: 0+300x60 }
    promql_expr_test: [*quiet]

  - name: faults of the API
    interval: 1m
    input_series:
      - { series: 'up{job="livectr"}', values: 1x50 0x10 }
      - { series: 'livectr_request_duration_seconds_count{route="/v1/predict",status="200"}', values: 0+1000x60 }
      - { series: 'livectr_request_duration_seconds_count{route="/v1/events",status="503"}', values: 0+50x60 }
      - { series: 'livectr_request_duration_seconds_bucket{route="/v1/predict",le="0.025"}', values: 0+950x60 }
      - { series: 'livectr_request_duration_seconds_bucket{route="/v1/predict",le="0.1"}', values: 0+1000x60 }
      - { series: 'livectr_request_duration_seconds_bucket{route="/v1/predict",le="+Inf"}', values: 0+1000x60 }
      - { series: livectr_model_age_seconds, values: 0+60x60 }
      - { series: livectr_model_unserved_events, values: 0+1000x60 }
      - { series: livectr_model_following, values: 1x50 0x10 }
    promql_expr_test:
      - <<: *quiet
        exp_samples:
          - { labels: '{alertname="LivectrDown"}', value: 1 }
          - { labels: '{alertname="LivectrErrors"}', value: 1 }
          - { labels: '{alertname="LivectrSlow",route="/v1/predict"}', value: 1 }
          - { labels: '{alertname="LivectrModelStale"}', value: 1 }
          - { labels: '{alertname="LivectrSnapshotDamaged"}', value: 1 }

  - name: a dead learner
    interval: 1m
    input_series:
      - { series: 'livectr_learner_state{state="silent"}', values: 0x50 1x10 }
      - { series: 'livectr_learner_state{state="stopped"}', values: 0x60 }
    promql_expr_test:
      - <<: *quiet
        exp_samples: [{ labels: '{alertname="LivectrLearnerDead"}', value: 1 }]

  - name: faults of the learner, its source and its store
    interval: 1m
    input_series:
      - { series: 'livectr_learner_state{state="waiting"}', values: 0x50 1x10 }
      - { series: 'livectr_source_lag_records{partition="a:0"}', values: 0+200x60 }
      - { series: 'livectr_source_lag_records{partition="a:1"}', values: 0+200x60 }
      - { series: livectr_model_age_seconds, values: 0+60x60 }
      - { series: livectr_snapshot_failures_total, values: 0x50 0+30x10 }
      - { series: livectr_snapshots_damaged_total, values: 0x30 _ _ 1x30 }
    promql_expr_test:
      - <<: *quiet
        exp_samples:
          - { labels: '{alertname="LivectrBrokerUnreachable"}', value: 1 }
          - { labels: '{alertname="LivectrLagGrowing"}', value: 1 }
          - { labels: '{alertname="LivectrModelStale"}', value: 1 }
          - { labels: '{alertname="LivectrSnapshotsUnwritable"}', value: 1 }
          - { labels: '{alertname="LivectrSnapshotDamaged"}', value: 1 }

  - name: faults of the model
    interval: 1m
    input_series:
      - { series: 'livectr_calibration_predicted_clicks_total{probability="progressive"}', values: 0+100x60 }
      - { series: 'livectr_calibration_observed_clicks_total{probability="progressive"}', values: 0+100x60 }
      - { series: 'livectr_calibration_predicted_clicks_total{probability="served"}', values: 0+70x60 }
      - { series: 'livectr_calibration_observed_clicks_total{probability="served"}', values: 0+100x60 }
      - { series: 'livectr_slice_predicted_clicks_total{field="os",value="ios"}', values: 0+50x60 }
      - { series: 'livectr_slice_observed_clicks_total{field="os",value="ios"}', values: 0x60 }
      - { series: 'livectr_model_served{model="blend"}', values: 1x60 }
      - { series: 'livectr_model_normalised_entropy{model="blend",window="recent"}', values: 1.05x60 }
      - { series: 'livectr_events_total{outcome="learned"}', values: 0+5000x60 }
    promql_expr_test:
      - <<: *quiet
        exp_samples:
          - { labels: '{alertname="LivectrCalibrationOff",probability="served"}', value: 1 }
          - { labels: '{alertname="LivectrCalibrationOff",field="os",value="ios"}', value: 1 }
          - { labels: '{alertname="LivectrWorseThanBaseRate",model="blend"}', value: 1 }

  - name: faults of the events
    interval: 1m
    input_series:
      - { series: 'livectr_events_total{outcome="learned"}', values: 0+5000x60 }
      - { series: 'livectr_events_total{outcome="rejected"}', values: 0+100x60 }
      - { series: 'livectr_join_pending{type="impression"}', values: 0x60 }
      - { series: livectr_join_click_feed_stalled, values: 0x50 1x10 }
      - { series: livectr_join_memory_ratio, values: 0.85x60 }
      - { series: livectr_sampled_events_total, values: 0+300x60 }
      - { series: livectr_sampled_requests_total, values: 0+600x60 }
      - { series: 'livectr_sampled_event_fields_total{field="site"}', values: 0+300x60 }
      - { series: 'livectr_sampled_request_fields_total{field="site_id"}', values: 0+600x60 }
      - { series: 'livectr_sampled_event_fields_total{field="user"}', values: 0+300x60 }
      - { series: 'livectr_sampled_request_fields_total{field="user"}', values: 0+300x60 }
    promql_expr_test:
      - <<: *quiet
        exp_samples:
          - { labels: '{alertname="LivectrRejects"}', value: 1 }
          - { labels: '{alertname="LivectrClickFeedStalled"}', value: 1 }
          - { labels: '{alertname="LivectrJoinMemory"}', value: 1 }
          - { labels: '{alertname="LivectrFieldsDiffer",field="site"}', value: 1 }
          - { labels: '{alertname="LivectrFieldsDiffer",field="site_id"}', value: 1 }
          - { labels: '{alertname="LivectrFieldsDiffer",field="user"}', value: 1 }
