tests:
  - name: still blocks a stolen card
    event: {time: 2026-03-02T12:00:00Z, card: c901, amount: 42.50}
    expect: {decision: BLOCK, matched_rules: [stolen_card]}

  - name: reviews a payment of more than 1000
    events:
      - event: {time: 2026-03-02T12:00:00Z, card: c100, amount: 1000}
        expect: {decision: APPROVE}
      - event: {time: 2026-03-02T12:01:00Z, card: c100, amount: 1000.01}
        expect: {decision: REVIEW, matched_rules: [large_amount]}

  - name: blocks the fourth small payment in five minutes
    events:
      - event: {time: 2026-03-02T12:00:00Z, card: c100, amount: 1}
        repeat: 3
        expect: {decision: APPROVE}
      - event: {time: 2026-03-02T12:04:00Z, card: c100, amount: 1}
        expect: {decision: BLOCK, matched_rules: [card_testing]}
