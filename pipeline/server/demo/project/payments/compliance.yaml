schema_version: "2.1"
time: {field: time}
ruleset:
  name: compliance
  version: "1.0.0"
  rules:
    - id: just_under_limit
      description: Just under the amount that must be reported.
      action: review
      conditions: {sql: "amount BETWEEN 900 AND 999.99"}

    - id: gambling_abroad
      action: flag
      conditions: {sql: "category = 'gambling' AND country != card_country"}

    - id: heavy_spending
      description: The card has spent much within five minutes.
      action: flag
      conditions:
        window: {entity_field: card, function: sum, value_field: amount, duration_seconds: 300, op: gt, value: 1500}
