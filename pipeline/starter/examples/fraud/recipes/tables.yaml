lookups:
  bins: {type: table, path: bins.csv, key: bin, match: prefix}
  merchants: {type: table, path: merchants.csv, key: merchant}
values:
  issued_in: bins[card].country
  cap: coalesce(merchants[merchant].cap, 10000)
rules:
  - id: foreign_card
    action: flag
    conditions: issued_in <> country
  - id: over_cap
    action: block
    conditions: type = 'payment' AND amount > cap
tests:
  - name: takes the longest BIN, and the merchant's own cap
    event: {created: 2026-03-01, type: payment, card: "400099123", country: SE, merchant: m1, device: d, amount: 301}
    expect: {matched_rules: [foreign_card, over_cap], values: {issued_in: US, cap: 300}}
