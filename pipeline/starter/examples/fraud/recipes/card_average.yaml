values:
  usual:
    window: {entity_field: card, function: avg, value_field: amount, duration: 30d, where: type = 'payment', min_count: 5}
outputs: [usual]
rules:
  - id: above_average
    action: review
    conditions: type = 'payment' AND amount > 3 * usual
tests:
  - name: reviews more than three times the average
    events:
      - {event: {created: 2026-03-01, type: payment, card: c, merchant: m, device: d, amount: 20}, repeat: 5}
      - event: {created: 2026-03-02, type: payment, card: c, merchant: m, device: d, amount: 61}
        expect: {matched_rules: [above_average], values: {usual: 20}}
