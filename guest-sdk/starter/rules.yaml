schema_version: "2.1"
plugins:
  cards: {path: plugin.wasm} # written by: sluice plugin build
ruleset:
  name: payments
  version: "1.0.0"
  rules:
    - id: bad_card_number
      action: block
      conditions:
        not: {wasm: {plugin: cards, function: luhn_valid, args: [card_number]}}
    - id: large_payment
      action: review
      conditions: {sql: "amount > 2000 AND cards.luhn_valid(card_number)"}
# Run these cases with: sluice test rules.yaml
tests:
  - name: approves a good card
    event: {amount: 25, card_number: "4111 1111 1111 1111"}
    expect: {decision: APPROVE, matched_rules: []}
  - name: blocks a wrong check digit
    event: {amount: 25, card_number: "4111 1111 1111 1112"}
    expect: {decision: BLOCK, matched_rules: [bad_card_number]}
  - name: reviews a large payment
    event: {amount: 2500, card_number: "378282246310005"}
    expect: {decision: REVIEW, matched_rules: [large_payment]}
