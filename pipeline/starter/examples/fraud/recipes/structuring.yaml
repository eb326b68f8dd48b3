values:
  just_under: type = 'deposit' AND amount >= 9000 AND amount < 10000
  times_under: {window: {entity_field: account, duration: 7d, where: just_under, include_current: true}}
rules:
  - id: structuring
    action: review
    conditions: just_under AND times_under >= 3
tests:
  - name: reviews the third deposit just under the limit
    events:
      - {event: {created: 2026-03-01, type: deposit, account: a, amount: 9500}, repeat: 2, expect: {matched: false}}
      - {event: {created: 2026-03-05, type: deposit, account: a, amount: 9900}, expect: {matched_rules: [structuring]}}
