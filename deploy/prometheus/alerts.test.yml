# promtool test rules deploy/prometheus/alerts.test.yml
rule_files: [alerts.yml]
tests:
  - name: a short replay is quiet, and a long outage pages
    interval: 1m
    input_series:
      - { series: 'weir_serving{instance="a"}', values: 0 1 1 0 0 0 }
    alert_rule_test:
      - { eval_time: 4m, alertname: WeirNotServing, exp_alerts: [] }
      - eval_time: 5m
        alertname: WeirNotServing
        exp_alerts:
          - exp_labels: { severity: page, instance: a }
            exp_annotations: { summary: "a is running, but answers calls with UNAVAILABLE." }

  - name: memory warns near the cap, and pages at the first rejected write
    interval: 1m
    input_series:
      - { series: 'weir_memory_bytes{instance="a"}', values: 90x10 }
      - { series: 'weir_memory_bytes{instance="b"}', values: 70x10 }
      - { series: 'weir_memory_max_bytes{instance="a"}', values: 100x10 }
      - { series: 'weir_memory_max_bytes{instance="b"}', values: 100x10 }
      - { series: 'weir_errors_total{instance="a", reason="MEMORY_FULL"}', values: 0x6 1x3 }
    alert_rule_test:
      - { eval_time: 6m, alertname: WeirMemoryFull, exp_alerts: [] }
      - eval_time: 6m
        alertname: WeirMemoryHigh
        exp_alerts:
          - exp_labels: { severity: warning, instance: a }
            exp_annotations: { summary: a uses 90% of --max-memory. }
      - eval_time: 7m
        alertname: WeirMemoryFull
        exp_alerts:
          - exp_labels: { severity: page, instance: a, reason: MEMORY_FULL }
            exp_annotations: { summary: "a rejects writes that need more memory than a cap allows." }

  - name: a namespace warns near its own cap, if it has one
    interval: 1m
    input_series:
      - { series: 'weir_namespace_memory_bytes{instance="a", namespace="payments"}', values: 85x10 }
      - { series: 'weir_namespace_memory_bytes{instance="a", namespace="search"}', values: 900x10 }
      - { series: 'weir_namespace_memory_max_bytes{instance="a", namespace="payments"}', values: 100x10 }
    alert_rule_test:
      - eval_time: 6m
        alertname: WeirNamespaceMemoryHigh
        exp_alerts:
          - exp_labels: { severity: warning, instance: a, namespace: payments }
            exp_annotations: { summary: payments uses 85% of its max_memory on a. }

  - name: refusals are weighed policy by policy
    interval: 1m
    input_series:
      - { series: 'weir_decisions_total{policy="api", verdict="allowed"}', values: 0+900x20 }
      - { series: 'weir_decisions_total{policy="api", verdict="refused"}', values: 0+100x20 }
      - { series: 'weir_decisions_total{policy="idle", verdict="allowed"}', values: 0x20 }
      - { series: 'weir_decisions_total{policy="idle", verdict="refused"}', values: 0x20 }
      - { series: 'weir_decisions_total{verdict="allowed"}', values: 0+10x20 }
      - { series: 'weir_decisions_total{verdict="refused"}', values: 0+30x20 }
    alert_rule_test:
      - eval_time: 20m
        alertname: WeirMostlyRefusing
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations: { summary: Over half of the requests under inline limits are refused. }

  - name: slow checks warn, and slow scans do not
    interval: 1m
    input_series:
      - { series: 'weir_call_seconds_bucket{instance="a", method="Allow", le="0.025"}', values: 0+90x15 }
      - { series: 'weir_call_seconds_bucket{instance="b", method="TopKeys", le="0.025"}', values: 0x15 }
      - { series: 'weir_call_seconds_bucket{instance="a", method="Allow", le="0.1"}', values: 0+100x15 }
      - { series: 'weir_call_seconds_bucket{instance="b", method="TopKeys", le="0.1"}', values: 0+5x15 }
      - { series: 'weir_call_seconds_bucket{instance="a", method="Allow", le="+Inf"}', values: 0+100x15 }
      - { series: 'weir_call_seconds_bucket{instance="b", method="TopKeys", le="+Inf"}', values: 0+5x15 }
    alert_rule_test:
      - eval_time: 15m
        alertname: WeirSlow
        exp_alerts:
          - exp_labels: { severity: warning, instance: a }
            exp_annotations: { summary: One call in a hundred to a takes over 25 ms. }

  - name: a lasting overload pages, and a burst does not
    interval: 1m
    input_series:
      - { series: 'weir_overload_seconds_total{instance="a"}', values: 0+50x6 }
      - { series: 'weir_overload_seconds_total{instance="b"}', values: 0 0 0 2x3 }
    alert_rule_test:
      - eval_time: 5m
        alertname: WeirOverloaded
        exp_alerts:
          - exp_labels: { severity: page, instance: a }
            exp_annotations: { summary: "a gets more calls than it can answer, and is holding callers back." }

  - name: a clock that is minutes behind warns, and one that is a moment ahead does not
    interval: 1m
    input_series:
      - { series: 'weir_clock_skew_seconds{instance="a"}', values: -600x6 }
      - { series: 'weir_clock_skew_seconds{instance="b"}', values: 0.2x6 }
    alert_rule_test:
      - eval_time: 5m
        alertname: WeirClockSkewed
        exp_alerts:
          - exp_labels: { severity: warning, instance: a }
            exp_annotations: { summary: The clock of a differs from NATS's by 10m 0s. }
