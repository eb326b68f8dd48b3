values:
  failed_login: type = 'login' AND NOT success
  good_login: type = 'login' AND success
rules:
  - id: takeover
    action: block
    conditions:
      sequence:
        entity_field: customer
        within: 15m
        steps: [{where: failed_login, times: 5}, {where: good_login}, {where: type = 'payout'}]
tests:
  - name: blocks the payout only once a login has followed the failures
    events:
      - {event: {created: "2026-03-01T10:00:00Z", type: login, customer: c, success: true}}
      - {event: {created: "2026-03-01T10:01:00Z", type: login, customer: c, success: false}, repeat: 5}
      - {event: {created: "2026-03-01T10:02:00Z", type: payout, customer: c}, expect: {matched: false}}
      - {event: {created: "2026-03-01T10:03:00Z", type: login, customer: c, success: true}}
      - {event: {created: "2026-03-01T10:04:00Z", type: payout, customer: c}, expect: {matched_rules: [takeover]}}
