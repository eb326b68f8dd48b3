# Reads the decisions of fraud-screen, with the fields that its sink keeps under event.
schema_version: "2.1"
time: {field: event.time}
decisions:
  default: noted
  precedence: [noted, escalate, freeze]
ruleset:
  name: merchant-watch
  version: "1.0.0"
  rules:
    - id: merchant_under_attack
      description: Many blocked payments at one merchant within ten seconds.
      action: block
      label: freeze
      conditions:
        window:
          entity_field: event.merchant
          function: count
          duration_seconds: 10
          where: {field: decision, op: eq, value: BLOCK}
          op: gte
          value: 60

    - id: high_exposure
      action: review
      label: escalate
      conditions: {sql: "score >= 45 AND event.amount > 900"}
