policies:
  api:
    rules:
      - { name: calls, limit: 2, window: 1h }
      - { name: yearly, limit: 10, period: year }
    tiers:
      pro:
        rules:
          - { name: calls, limit: 5, window: 1h }
          - { name: yearly, limit: 100, period: year }
      internal: { unlimited: true }
    overrides: { staff: internal }
