values:
  paid_in:
    window: &today {entity_field: account, function: sum, value_field: amount, duration: 24h, include_current: true, where: type = 'deposit'}
  paid_out: {window: {<<: *today, where: type = 'withdrawal'}}
rules:
  - id: pass_through
    action: review
    conditions: type = 'withdrawal' AND paid_in >= 2000 AND paid_out >= 0.9 * paid_in
tests:
  - name: reviews the withdrawal that nearly empties the day's deposits
    events:
      - {event: {created: 2026-03-01, type: deposit, account: a, amount: 4000}}
      - {event: {created: 2026-03-01, type: withdrawal, account: a, amount: 2000}, expect: {matched: false}}
      - {event: {created: 2026-03-01, type: withdrawal, account: a, amount: 1700}, expect: {matched_rules: [pass_through]}}
