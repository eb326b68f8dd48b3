values:
  card_uses: {window: {entity_field: card, duration: 90d, where: type = 'payment'}}
  device_uses: {window: {entity_field: [card, device], duration: 90d, where: type = 'payment'}}
rules:
  - id: new_device
    action: flag
    conditions: type = 'payment' AND card_uses >= 5 AND device_uses = 0
tests:
  - name: flags a known card on a new device, once
    events:
      - {event: {created: 2026-03-01, type: payment, card: c, merchant: m, device: phone}, repeat: 5, expect: {matched: false}}
      - {event: {created: 2026-03-02, type: payment, card: c, merchant: m, device: laptop}, expect: {matched_rules: [new_device]}}
      - {event: {created: 2026-03-03, type: payment, card: c, merchant: m, device: laptop}, expect: {matched: false}}
