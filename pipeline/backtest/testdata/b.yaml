schema_version: "2.1"
time: {field: ts}
ruleset:
  name: payments
  version: "1.1.0"
  rules:
    - {id: large, action: block, conditions: {field: amount, op: gt, value: 950}}
    - id: burst
      action: block
      conditions: {window: {entity_field: card, function: count, duration_seconds: 120, op: gte, value: 3}}
    - {id: country, action: review, conditions: {field: country, op: in, values: [NG, RU]}}
    - {id: medium, action: flag, conditions: {field: amount, op: gt, value: 600}}
