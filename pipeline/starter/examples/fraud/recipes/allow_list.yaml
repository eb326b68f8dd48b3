lookups:
  trusted: {type: string_set, path: trusted.csv, expires: until}
rules:
  - id: large_payment
    action: review
    conditions: type = 'payment' AND amount > 5000 AND (card IS NULL OR NOT (card IN trusted))
tests:
  - name: trusts a card until its entry expires
    events:
      - event: {created: 2026-05-31, type: payment, card: "400000002", merchant: m2, device: d, amount: 6000}
        expect: {not_matched: [large_payment]}
      - event: {created: 2026-06-01, type: payment, card: "400000002", merchant: m2, device: d, amount: 6000}
        expect: {matched_rules: [large_payment]}
