# yaml-language-server: $schema=rules.schema.json
# A proposed change to rules.yaml: card_testing and large_amount have lower thresholds.
schema_version: "2.1"
time: {field: time} # windows count in the events' own time
lookups:
  stolen: {type: string_set, path: stolen_cards.csv}
ruleset:
  name: payments
  version: "1.1.0"
  rules:
    - id: stolen_card
      action: block
      weight: 100
      conditions: {field: card, op: in_lookup, lookup: stolen}

    - id: card_testing
      description: Many small payments by one card within five minutes.
      action: block
      weight: 80
      conditions:
        and:
          - {field: amount, op: lt, value: 5}
          - window: {entity_field: card, function: count, duration_seconds: 300, op: gte, value: 3}

    - id: large_amount
      action: review
      weight: 40
      conditions: {sql: "amount > 1000"}
