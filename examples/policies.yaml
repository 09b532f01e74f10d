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
    rules: [{ limit: 5, window: 15m }]

  signups:
    shadow: true # Always allowed; what would be refused is flagged, and not recorded.
    rules: [{ limit: 5, window: 1d }]
