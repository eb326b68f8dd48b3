rules:
  - id: silent
    action: review
    conditions:
      absent:
        entity_field: __key
        after: {where: value IS NOT NULL}
        expect: {where: value IS NOT NULL}
        within: 5m
tests:
  - name: reports a sensor once, five minutes after its last reading
    events:
      - {event: {__timestamp: "2026-03-01T10:00:00Z", __key: acme/sensors/t1, value: 21.5}}
      - {event: {__timestamp: "2026-03-01T10:04:00Z", __key: acme/sensors/t1, value: 21.6}}
      - {wait: 4m, expect: {timers: []}}
      - {wait: 2m, expect: {timers: [silent]}}
      - {wait: 1h, expect: {timers: []}}
