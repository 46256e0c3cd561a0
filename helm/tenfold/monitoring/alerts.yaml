# Alerts for Prometheus. docs/runbook.md has a section for each.
#
# Every coordinator reports the same gauges, so take their `max`. Each has its own counters, so
# take their `sum`. Grouping by `namespace`, where that label exists, keeps several clusters apart.
groups:
  - name: tenfold
    rules:
      - alert: TenfoldCoordinatorsDown
        expr: absent(tenfold_service_up)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No coordinator can be scraped.

      - alert: TenfoldServiceDown
        expr: min by (namespace, backend) (tenfold_service_up) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: A coordinator's {{ $labels.backend }} service is down, or refuses writes.

      - alert: TenfoldDiskDown
        expr: tenfold_disk_up == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The coordinator at {{ $labels.instance }} cannot keep uploads on its disk.

      - alert: TenfoldClockSkew
        expr: abs(tenfold_clock_skew_seconds) > 60
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The clocks of {{ $labels.instance }} and Redis differ by {{ $value | humanizeDuration }}.

      - alert: TenfoldNoWorkers
        expr: >-
          max by (namespace, circuit) (tenfold_workers_wanted) > 0
          and max by (namespace, circuit) (tenfold_workers_active) == 0
        # This must exceed the time that a new worker needs to start and to download its key.
        for: 30m
        labels: {severity: critical}
        annotations:
          summary: Jobs wait for {{ $labels.circuit }}, and no active worker holds its key.

      - alert: TenfoldNoPostWorker
        # A verifying key alone does not show that a PoSt is expected. A kind is, if the coordinator's
        # --kind names it, and a circuit is, if it has had a worker or a job in the last week.
        expr: >-
          max by (namespace, proof_kind) (tenfold_kind_workers_active{proof_kind=~".*-post"}) == 0
          or (
            max by (namespace, circuit) (tenfold_workers_active{circuit=~"(window|winning)-post-.*"}) == 0
            and (
              max by (namespace, circuit) (max_over_time(tenfold_workers_active[7d])) > 0
              or sum by (namespace, circuit) (increase(tenfold_jobs_accepted_total[7d])) > 0
            )
          )
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No active worker could prove {{ or $labels.circuit $labels.proof_kind }}.

      - alert: TenfoldWindowPostWaiting
        expr: max by (namespace, circuit) (tenfold_oldest_partition_age_seconds{circuit=~"window-post-.*"}) > 300
        labels: {severity: critical}
        annotations:
          summary: A partition of {{ $labels.circuit }} has waited for {{ $value | humanizeDuration }}.

      - alert: TenfoldPartitionsWaiting
        expr: max by (namespace, circuit, priority) (tenfold_oldest_partition_age_seconds) > 3600
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A {{ $labels.priority }} partition has waited for {{ $value | humanizeDuration }}.

      - alert: TenfoldJobsFailing
        expr: sum by (namespace, circuit) (increase(tenfold_jobs_finished_total{state="failed"}[30m])) > 0
        labels: {severity: critical}
        annotations:
          summary: A job of {{ $labels.circuit }} has failed.

      - alert: TenfoldInvalidProofs
        expr: sum by (namespace, circuit) (increase(tenfold_invalid_proofs_total[30m])) > 0
        labels: {severity: warning}
        annotations:
          summary: A worker sent a proof of {{ $labels.circuit }} that was refused.

      - alert: TenfoldManyRetries
        expr: >-
          sum by (namespace, circuit) (increase(tenfold_retries_total[30m]))
          > 10 + 0.1 * sum by (namespace, circuit) (increase(tenfold_partitions_proved_total[30m]))
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over a tenth of the partitions of {{ $labels.circuit }} need another attempt.

      - alert: TenfoldWorkerQuarantined
        expr: max by (namespace) (tenfold_workers{standing="quarantined"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Workers on probation: {{ $value }}."

      - alert: TenfoldDeviceDown
        expr: tenfold_worker_device_up == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The worker at {{ $labels.instance }} has taken device {{ $labels.device }} out of use.

      - alert: TenfoldBridgeHoldingCalls
        expr: tenfold_bridge_calls_held > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Calls that the bridge at {{ $labels.instance }} holds: {{ $value }}."

      - alert: TenfoldBridgeNotReady
        expr: tenfold_bridge_ready == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The bridge at {{ $labels.instance }} cannot use its coordinator or its miner.

      - alert: TenfoldTestKey
        expr: max by (namespace, circuit) (tenfold_test_key) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.circuit }} has a test key, whose proofs the chain rejects."
