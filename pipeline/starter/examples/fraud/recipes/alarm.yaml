values:
  last_extreme:
    window: {entity_field: gateway, function: last, value_field: declined, duration: 1d, where: declined > 20 OR declined < 10}
rules:
  - id: decline_alarm
    action: flag
    conditions: declined > 20 AND coalesce(last_extreme, 0) < 10
tests:
  - name: sounds again only after a fall below 10
    events:
      - {event: {created: 2026-03-01, gateway: g, declined: 25}, expect: {matched_rules: [decline_alarm]}}
      - {event: {created: 2026-03-01, gateway: g, declined: 15}}
      - {event: {created: 2026-03-01, gateway: g, declined: 22}, expect: {matched: false}}
      - {event: {created: 2026-03-01, gateway: g, declined: 5}}
      - {event: {created: 2026-03-01, gateway: g, declined: 21}, expect: {matched_rules: [decline_alarm]}}
