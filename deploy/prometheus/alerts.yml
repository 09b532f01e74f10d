# Example alerts for nodes that are scraped as job "weir". docs/monitoring.md says what to do about each.
groups:
  - name: weir
    rules:
      - alert: WeirDown
        expr: up{job="weir"} == 0
        for: 1m
        labels: { severity: page }
        annotations:
          summary: "{{ $labels.instance }} does not answer scrapes."

      - alert: WeirNotServing
        expr: weir_serving == 0
        for: 2m
        labels: { severity: page }
        annotations:
          summary: "{{ $labels.instance }} is running, but answers calls with UNAVAILABLE."

      - alert: WeirJournalFailed
        expr: increase(weir_journal_failures_total[10m]) > 0
        labels: { severity: page }
        annotations:
          summary: "{{ $labels.instance }} could not write its journal."

      - alert: WeirMemoryFull
        expr: increase(weir_errors_total{reason="MEMORY_FULL"}[5m]) > 0
        labels: { severity: page }
        annotations:
          summary: "{{ $labels.instance }} rejects writes that need more memory than a cap allows."

      - alert: WeirMemoryHigh
        expr: weir_memory_bytes / weir_memory_max_bytes > 0.8
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} uses {{ $value | humanizePercentage }} of --max-memory."

      - alert: WeirNamespaceMemoryHigh
        expr: weir_namespace_memory_bytes / weir_namespace_memory_max_bytes > 0.8
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.namespace }} uses {{ $value | humanizePercentage }} of its max_memory on {{ $labels.instance }}."

      - alert: WeirInternalErrors
        expr: increase(weir_errors_total{reason="INTERNAL"}[10m]) > 0
        labels: { severity: warning }
        annotations:
          summary: "A call failed unexpectedly on {{ $labels.instance }}. Its log has the cause."

      - alert: WeirCallsFailing
        expr: rate(weir_errors_total[5m]) > 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Calls to {{ $labels.instance }} keep failing with {{ $labels.reason }}."

      - alert: WeirOverloaded
        expr: rate(weir_overload_seconds_total[2m]) > 0.1
        for: 2m
        labels: { severity: page }
        annotations:
          summary: "{{ $labels.instance }} gets more calls than it can answer, and is holding callers back."

      - alert: WeirSlow
        # Calls that scan keys may take their time.
        expr: |
          histogram_quantile(0.99, sum by (job, instance, le) (
            rate(weir_call_seconds_bucket{method!~"Inspect|TopKeys|ListOverrides|ForgetNamespace"}[5m])
          )) > 0.025
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "One call in a hundred to {{ $labels.instance }} takes over 25 ms."

      - alert: WeirStalling
        expr: weir_event_loop_delay_seconds > 0.1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} keeps pausing for over 100 ms."

      - alert: WeirRestarting
        expr: changes(process_start_time_seconds{job="weir"}[15m]) > 2
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} has restarted {{ $value }} times in 15 minutes."

      - alert: WeirClockSkewed
        expr: abs(weir_clock_skew_seconds) > 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "The clock of {{ $labels.instance }} differs from NATS's by {{ $value | humanizeDuration }}."

      - alert: WeirConfigRejected
        expr: weir_config_ok == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} could not reload its {{ $labels.config }} configuration."

      - alert: WeirMostlyRefusing
        expr: |
          sum by (job, policy) (rate(weir_decisions_total{verdict="refused"}[5m]))
            / sum by (job, policy) (rate(weir_decisions_total[5m])) > 0.5
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: 'Over half of the requests under {{ or $labels.policy "inline limits" }} are refused.'
