rules:
  - id: unconfirmed
    action: review
    conditions:
      absent:
        entity_field: order
        after: {where: type = 'payment_started'}
        expect: {where: type = 'payment_confirmed'}
        within: 10m
tests:
  - name: reviews the one payment of two that is not confirmed
    events:
      - {event: {created: "2026-03-01T10:00:00Z", type: payment_started, order: o1}}
      - {event: {created: "2026-03-01T10:00:00Z", type: payment_started, order: o2}}
      - {event: {created: "2026-03-01T10:09:00Z", type: payment_confirmed, order: o1}, expect: {timers: []}}
      - {wait: 2m, expect: {timers: [unconfirmed]}}
