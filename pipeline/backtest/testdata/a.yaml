schema_version: "2.1"
time: {field: ts}
ruleset:
  name: payments
  version: "1.0.0"
  rules:
    - {id: large, action: block, conditions: {field: amount, op: gt, value: 900}}
    - {id: country, action: review, conditions: {field: country, op: in, values: [NG, BR]}}
    - {id: medium, action: flag, conditions: {field: amount, op: gt, value: 600}}
    - {id: recent, action: flag, conditions: {field: opened, op: within_last, value: 3600}}
