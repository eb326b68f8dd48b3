tests:
  - name: approves an ordinary payment
    event: {time: 2026-03-02T12:00:00Z, card: c100, amount: 42.50}
    expect: {decision: APPROVE, matched_rules: []}

  - name: blocks a stolen card
    event: {time: 2026-03-02T12:00:00Z, card: c901, amount: 42.50}
    expect: {decision: BLOCK, matched_rules: [stolen_card]}

  - name: reviews a large payment
    event: {time: 2026-03-02T12:00:00Z, card: c100, amount: 1500.01}
    expect: {decision: REVIEW, score: 40}

  - name: blocks the sixth small payment in five minutes
    events:
      - event: {time: 2026-03-02T12:00:00Z, card: c100, amount: 1}
        repeat: 5
        expect: {decision: APPROVE}
      - event: {time: 2026-03-02T12:04:00Z, card: c100, amount: 1}
        expect: {decision: BLOCK, matched_rules: [card_testing]}
