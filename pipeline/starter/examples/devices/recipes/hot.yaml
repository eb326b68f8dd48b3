rules:
  - id: hot
    action: flag
    conditions: value > 80
    suppress: {entity_field: __key, duration: 1h}
tests:
  - name: flags a hot sensor once an hour
    events:
      - {event: {__timestamp: "2026-03-01T10:00:00Z", __key: acme/sensors/t1, value: 85}, expect: {matched_rules: [hot]}}
      - {event: {__timestamp: "2026-03-01T10:01:00Z", __key: acme/sensors/t1, value: 86}, expect: {suppressed: [hot]}}
      - {event: {__timestamp: "2026-03-01T11:01:00Z", __key: acme/sensors/t1, value: 86}, expect: {matched_rules: [hot]}}
