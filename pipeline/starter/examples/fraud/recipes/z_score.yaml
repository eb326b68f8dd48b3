values:
  mean:
    window: &sales {entity_field: merchant, function: avg, value_field: amount, duration: 7d, where: type = 'payment', min_count: 20}
  spread: {window: {<<: *sales, function: stddev}}
  z: (amount - mean) / spread
rules:
  - id: outlier
    action: review
    conditions: type = 'payment' AND z > 5
tests:
  - name: reviews five deviations above the mean
    events:
      - {event: {created: 2026-03-01, type: payment, card: c, merchant: m, device: d, amount: 10}, repeat: 10}
      - {event: {created: 2026-03-01, type: payment, card: c, merchant: m, device: d, amount: 30}, repeat: 10}
      - event: {created: 2026-03-02, type: payment, card: new, merchant: m, device: d, amount: 80}
        expect: {matched_rules: [outlier], values: {mean: 20}}
