values:
  sales: {window: {entity_field: merchant, duration: 30d, where: type = 'payment'}}
  chargebacks: {window: {entity_field: merchant, duration: 30d, where: type = 'chargeback', include_current: true}}
  chargeback_rate: chargebacks / sales
rules:
  - id: chargeback_rate
    action: review
    conditions: type = 'chargeback' AND sales >= 100 AND chargeback_rate > 0.02
tests:
  - name: reviews the third chargeback in a hundred sales
    events:
      - {event: {created: 2026-03-01, type: payment, card: c, merchant: m, device: d}, repeat: 100}
      - {event: {created: 2026-03-09, type: chargeback, merchant: m}, repeat: 2, expect: {matched: false}}
      - event: {created: 2026-03-10, type: chargeback, merchant: m}
        expect: {matched_rules: [chargeback_rate], values: {chargeback_rate: 0.03}}
