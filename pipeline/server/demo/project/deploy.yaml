tenants:
  - name: payments
    quotas: {jobs: 20, events_per_second: 20_000}
  - name: identity
    quotas: {jobs: 10, events_per_second: 5_000}
---
tenant: payments
streams:
  - name: card-payments
    source: {type: http}
    shared: true
  - name: suspicious
    source: {type: memory, topic: fraud/+}
jobs:
  - name: fraud-screen
    streams: [card-payments]
    rules: payments/fraud.yaml
    type_mismatch_mode: dead_letter
    sinks:
      - {type: memory, topic: fraud/cards, only: [REVIEW, BLOCK], keep: [id, merchant, amount, time]}
  - name: merchant-watch
    streams: [suspicious]
    rules: payments/merchants.yaml
  - name: compliance
    streams: [card-payments]
    rules: payments/compliance.yaml
---
tenant: identity
streams:
  - name: logins
    source: {type: http}
jobs:
  - name: login-guard
    streams: [logins]
    rules: identity/logins.yaml
