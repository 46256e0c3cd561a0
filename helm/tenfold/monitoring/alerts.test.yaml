# For `promtool test rules`: a healthy cluster is quiet, and each alert fires on its fault.
rule_files: [alerts.yaml]
tests:
  - name: healthy, and scaled to zero
    interval: 1m
    input_series:
      - {series: 'tenfold_service_up{backend="state"}', values: 1x60}
      - {series: tenfold_disk_up, values: 1x60}
      - {series: tenfold_bridge_ready, values: 1x60}
      - {series: tenfold_bridge_calls_held, values: 0x60}
      - {series: tenfold_clock_skew_seconds, values: 2x60}
      - {series: 'tenfold_workers_wanted{circuit="c"}', values: 0x60}
      - {series: 'tenfold_workers_active{circuit="c"}', values: 0x60}
      - {series: 'tenfold_oldest_partition_age_seconds{circuit="c"}', values: 600x60}
      - {series: 'tenfold_jobs_finished_total{circuit="c", state="done"}', values: 0+1x60}
      - {series: 'tenfold_jobs_finished_total{circuit="c", state="failed"}', values: 3x60}
      - {series: 'tenfold_invalid_proofs_total{circuit="c"}', values: 3x60}
      - {series: 'tenfold_retries_total{circuit="c"}', values: 0+1x60}
      - {series: 'tenfold_partitions_proved_total{circuit="c"}', values: 0+50x60}
      - {series: 'tenfold_workers{standing="active"}', values: 2x60}
      - {series: 'tenfold_worker_device_up{device="0"}', values: 1x60}
      - {series: 'tenfold_test_key{circuit="c"}', values: 0x60}
      - {series: 'tenfold_kind_workers_active{proof_kind="porep"}', values: 0x60}
      # A verifying key that nobody uses.
      - {series: 'tenfold_workers_active{circuit="winning-post-64GiB-c"}', values: 0x60}
      - {series: 'tenfold_jobs_accepted_total{circuit="winning-post-64GiB-c"}', values: 0x60}
      - {series: 'tenfold_kind_workers_active{proof_kind="window-post"}', values: 1x60}
      - {series: 'tenfold_workers_active{circuit="window-post-32GiB-c"}', values: 1x60}
      - {series: 'tenfold_oldest_partition_age_seconds{circuit="window-post-32GiB-c"}', values: 20x60}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 50m, exp_samples: []}

  - name: a PoSt is expected, has lost its worker, or has had a job
    interval: 1m
    input_series:
      - {series: 'tenfold_kind_workers_active{proof_kind="winning-post"}', values: 0x60}
      - {series: 'tenfold_workers_active{circuit="window-post-32GiB-c"}', values: 1x10 0x50}
      - {series: 'tenfold_workers_active{circuit="window-post-64GiB-c"}', values: 0x60}
      - {series: 'tenfold_jobs_accepted_total{circuit="window-post-64GiB-c"}', values: 0x10 1x50}
      # Sealing may scale to zero.
      - {series: 'tenfold_workers_active{circuit="snap-32GiB-c"}', values: 1x10 0x50}
    alert_rule_test:
      - alertname: TenfoldNoPostWorker
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: critical, proof_kind: winning-post}
            exp_annotations: {summary: No active worker could prove winning-post.}
          - exp_labels: {severity: critical, circuit: window-post-32GiB-c}
            exp_annotations: {summary: No active worker could prove window-post-32GiB-c.}
          - exp_labels: {severity: critical, circuit: window-post-64GiB-c}
            exp_annotations: {summary: No active worker could prove window-post-64GiB-c.}

  - name: all goes wrong
    interval: 1m
    input_series:
      - {series: 'tenfold_service_up{backend="state", instance="a"}', values: 1x60}
      - {series: 'tenfold_service_up{backend="state", instance="b"}', values: 0x60}
      - {series: tenfold_disk_up, values: 0x60}
      - {series: tenfold_clock_skew_seconds, values: -90x60}
      - {series: 'tenfold_workers_wanted{circuit="c"}', values: 1x60}
      - {series: 'tenfold_workers_active{circuit="c"}', values: 0x60}
      - {series: 'tenfold_oldest_partition_age_seconds{circuit="c"}', values: 3000+60x60}
      - {series: 'tenfold_jobs_finished_total{circuit="c", state="failed"}', values: 0x40 1x20}
      - {series: 'tenfold_invalid_proofs_total{circuit="c"}', values: 0x40 1x20}
      - {series: 'tenfold_retries_total{circuit="c"}', values: 0+10x60}
      - {series: 'tenfold_partitions_proved_total{circuit="c"}', values: 0+50x60}
      - {series: 'tenfold_workers{standing="quarantined"}', values: 1x60}
      - {series: 'tenfold_worker_device_up{device="0"}', values: 0x60}
      - {series: tenfold_bridge_calls_held, values: 2x60}
      - {series: tenfold_bridge_ready, values: 0x60}
      - {series: 'tenfold_test_key{circuit="c"}', values: 1x60}
      - {series: 'tenfold_oldest_partition_age_seconds{circuit="window-post-32GiB-c"}', values: 400x60}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 50m
        exp_samples:
          - {labels: '{alertname="TenfoldServiceDown"}', value: 1}
          - {labels: '{alertname="TenfoldDiskDown"}', value: 1}
          - {labels: '{alertname="TenfoldClockSkew"}', value: 1}
          - {labels: '{alertname="TenfoldNoWorkers"}', value: 1}
          - {labels: '{alertname="TenfoldWindowPostWaiting"}', value: 1}
          - {labels: '{alertname="TenfoldPartitionsWaiting"}', value: 1}
          - {labels: '{alertname="TenfoldJobsFailing"}', value: 1}
          - {labels: '{alertname="TenfoldInvalidProofs"}', value: 1}
          - {labels: '{alertname="TenfoldManyRetries"}', value: 1}
          - {labels: '{alertname="TenfoldWorkerQuarantined"}', value: 1}
          - {labels: '{alertname="TenfoldDeviceDown"}', value: 1}
          - {labels: '{alertname="TenfoldBridgeHoldingCalls"}', value: 1}
          - {labels: '{alertname="TenfoldBridgeNotReady"}', value: 1}
          - {labels: '{alertname="TenfoldTestKey"}', value: 1}
      # The input series end at 60m, as they would if no coordinator could be scraped.
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 90m
        exp_samples:
          - {labels: '{alertname="TenfoldCoordinatorsDown"}', value: 1}
