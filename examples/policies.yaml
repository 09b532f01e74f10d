# yaml-language-server: $schema=../schema/policies.schema.json
policies:
  api:
    rules: # All must pass; a refusal by one charges none.
      - { limit: 10, window: 1s }
      - { limit: 1000, window: 1h }
    tiers: # Picked by the request's tier; usage carries over between them.
      pro: { rules: [{ limit: 100, window: 1s }] }
      internal: { unlimited: true }
    overrides: # These beat the request's tier: an exact key first, then the longest prefix.
      "tenant:acme": pro
      "svc:*": internal

  login:
    rules: # Each breach locks the key out for longer.
      - { name: failures, limit: 5, window: 15m, lockout: [1h, 4h, 24h] }

  llm:
    rules:
      - { name: calls, limit: 60, window: 1m, burst: 10, per_request: true } # A token bucket.
      - { name: monthly, limit: 5000000, period: month, timezone: Europe/Berlin }
      - { name: parallel, limit: 4, lease: 2m } # At most four at once. Requests need an id.

  signups:
    shadow: true # Always allowed; what would be refused is flagged, and not recorded.
    rules: [{ limit: 5, window: 1d }]
