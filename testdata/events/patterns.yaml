# Sequences, absences and suppression. Times are small numbers of milliseconds.
failures, a success, a payout:
  head: &clock "time: {field: t}\nfields: {t: {type: timestamp, unit: ms}}"
  when: |
    sequence:
      entity_field: who
      within: 60s
      steps: [{where: "type = 'fail'", times: 2}, {where: "type = 'ok'"}, {where: "type = 'payout'"}]
  files:
    e.csv: |
      t,who,type
      1000,a,fail
      2000,b,ok
      3000,a,fail
      4000,b,fail
      5000,b,fail
      6000,a,ok
      7000,b,payout
      8000,a,payout
      9000,a,payout
      61000,a,payout
  path: e.csv
  match: [7, 8]
steps are ordered by time, not by arrival:
  head: *clock
  when: |
    sequence: {entity_field: who, within: 60s, steps: [{where: n = 1}, {where: n = 2}, {where: n = 3}]}
  files: {e.csv: "t,who,n\n2000,a,2\n1000,a,1\n3000,a,3\n2000,b,1\n1000,b,2\n3000,b,3\n"}
  path: e.csv
  match: [2]
no confirmation in time:
  head: *clock
  when: |
    absent:
      entity_field: id
      after: {where: "type = 'payment'"}
      expect: {where: "type = 'confirm'", entity_field: payment}
      within: 10s
  files:
    e.csv: |
      t,type,id,payment
      1000,payment,p1,
      2000,payment,p2,
      3000,payment,p3,
      11000,confirm,c1,p1
      13000,confirm,c2,p2
      20000,payment,p4,
  path: e.csv
  args: [--only, BLOCK, --keep, id]
  lines: [{row: 1, timer: true, event: {id: p2}}, {row: 2, timer: true, event: {id: p3}}]
a sensor falls silent:
  head: *clock
  when: 'absent: {entity_field: d, after: {where: t > 0}, expect: {where: t > 0}, within: 10s}'
  files: {e.csv: "t,d\n1000,a\n2000,b\n9000,a\n9500,b\n18000,a\n27000,a\n"}
  path: e.csv
  args: [--only, BLOCK]
  lines: [{row: 3, timer: true}]
one alert a minute:
  rules: |
    time: {field: t}
    fields: {t: {type: timestamp, unit: ms}}
    rules: [{id: hot, conditions: temp > 80, suppress: {entity_field: d, duration: 60s}}]
  files: {e.csv: "t,d,temp\n1000,a,90\n2000,b,90\n40000,a,90\n62000,a,90\n70000,a,90\n"}
  path: e.csv
  match: [0, 1, 3]
a block cannot be suppressed:
  rules: 'rules: [{id: r, action: block, conditions: x > 1, suppress: {entity_field: d, duration: 1h}}]'
  refused: true
  says: [suppress, block]
a window over a window:
  head: |
    time: {field: t}
    fields: {t: {type: timestamp, unit: ms}}
    values:
      recent: {window: {entity_field: card, duration: 5s}}
  when: '{window: {entity_field: shop, function: distinct_count, value_field: card, duration: 1h, where: recent >= 1, include_current: true, op: gte, value: 2}}'
  files: {e.csv: "t,card,shop\n1000,a,s\n2000,a,s\n3000,b,s\n20000,b,s\n21000,b,s\n"}
  path: e.csv
  match: [4]
