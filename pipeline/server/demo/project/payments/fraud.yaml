schema_version: "2.1"
time: {field: time}
lookups:
  stolen: {type: string_set, path: stolen_cards.csv}
plugins:
  cards: {path: luhn.wasm}
ruleset:
  name: fraud-screen
  version: "1.1.0"
  rules:
    - id: stolen_card
      description: The card was reported stolen.
      action: block
      weight: 100
      conditions: {field: card, op: in_lookup, lookup: stolen}

    - id: invented_number
      description: The card's number fails the Luhn check, which a plugin does.
      action: block
      weight: 90
      conditions: {sql: "NOT cards.luhn_valid(card)"}

    - id: card_testing
      description: Many small payments by one card within a minute.
      action: block
      weight: 80
      conditions:
        and:
          - {field: amount, op: lt, value: 3}
          - window: {entity_field: card, function: count, duration_seconds: 60, op: gte, value: 4}

    - id: large_amount
      action: review
      weight: 45
      conditions: {field: amount, op: gt, value: 600}

    - id: foreign_online
      description: An online payment from outside the card's country.
      action: flag
      weight: 20
      conditions: {sql: "channel = 'online' AND country != card_country"}
