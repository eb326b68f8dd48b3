# Tries stricter rules on live traffic, beside the revision in force.
tenant: payments
jobs:
  - name: fraud-screen
    shadow: true
    streams: [card-payments]
    rules: payments/fraud-next.yaml
    type_mismatch_mode: dead_letter
    sinks:
      - {type: memory, topic: fraud/cards, only: [REVIEW, BLOCK], keep: [id, merchant, amount, time]}
