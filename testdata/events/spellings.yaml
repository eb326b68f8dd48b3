# More text that spells another type, and more rule files that would not do what they say.

a decimal is a number, and a code is not:
  when: '{sql: "a <> 100"}'
  events: |
    {"a":"+100.000000000000000000"}
    {"a":"1e2"}
    {"a":"0100"}
    {"a":"100.0000000000000000001"}
  match: [1, 2, 3]
long ids are not rounded into each other:
  when: '{field: id, op: eq, value: 9007199254740993}'
  events: |
    {"id":"9007199254740993.00"}
    {"id":"9007199254740992.00"}
  match: [0]
booleans as text and as numbers:
  when: '{sql: "NOT ok"}'
  events: |
    {"ok":"F"}
    {"ok":0}
    {"ok":"FALSE"}
    {"ok":1}
    {"ok":"no"}
    {"ok":2}
  lines: [{matched: true}, {matched: true}, {matched: true}, {matched: false, mismatched_fields: null}, {mismatched_fields: [ok]}, {mismatched_fields: [ok]}]
a mask as Windows logs it:
  when: '{field: access, op: flags_all, mask: 0x8000000000000010}'
  files: {e.csv: "access,n\n0X8000000000001010,1\n0x10,1\n"}
  path: e.csv
  match: [0]
a port is not the end of an IPv6 address:
  when: '{field: ip, op: ip_not_in_subnet, value: "2001:db8::1"}'
  events: |
    {"ip":"[2001:db8::1]:443"}
    {"ip":"[2001:db8::1]"}
    {"ip":"2001:db8::1:443"}
    {"ip":"::ffff:192.0.2.7:443"}
  match: [2, 3]
an address that cannot be read shows:
  when: '{field: ip, op: ip_not_in_subnet, value: 10.0.0.0/8}'
  events: |
    {"ip":"192.0.2.7, 10.0.0.1"}
    {"ip":"192.0.2.7"}
  lines: [{matched: false, mismatched_fields: [ip]}, {matched: true, mismatched_fields: null}]
large amounts add up:
  when: '{sql: "a + b + c = total"}'
  events: |
    {"a":98765432101.23,"b":0.1,"c":0.2,"total":98765432101.53}
    {"a":0.000001,"b":0.1,"c":0.2,"total":0.300001}
    {"a":0.000001,"b":0.1,"c":0.2,"total":0.3}
  match: [0, 1]
a Windows path in double quotes:
  when: '{field: p, op: starts_with, value: "C:\temp"}'
  refused: true
  says: [single quotes]
a backspace in SQL:
  when: '{sql: "p LIKE ''%\bin%''"}'
  refused: true
  says: [single quotes]
a tab and a spelled-out escape are meant:
  when: '{field: p, op: eq, value: "a\tb\x08"}'
  events: '{"p":"a\tb\b"}'
  match: [0]
a quoted name that is tested for null:
  when: |
    {sql: '"Card Country" IS NOT NULL'}
  refused: true
  says: ['`Card Country`']
double quotes beside a field are text:
  when: |
    {sql: '"SE" = country'}
  events: '{"country":"SE"}'
  match: [0]
a precedence from the harshest down:
  head: 'decisions: {default: allow, precedence: [block, review, allow]}'
  when: '{field: amount, op: gt, value: 1000}'
  refused: true
  says: [precedence]
