# More ways to write a time, and more places where one is read.

seconds as a fraction or as text are ambiguous too:
  when: '{field: t, op: day_of_week_in, value: [5]}'
  events: |
    {"t":1767348000.25}
    {"t":"1767348000"}
    {"t":1767348000000}
  match: [2]
  decided: 1
  says: [AMBIGUOUS_TIME, 'unit: s']
seconds do not drive a window:
  head: 'time: {field: t}'
  when: '{window: {entity_field: c, duration_seconds: 60, op: gte, value: 0}}'
  events: '{"c":1,"t":1767348000}'
  decided: 0
  says: [AMBIGUOUS_TIME]
timestamp_ms declares milliseconds:
  head: 'fields: {t: {type: timestamp_ms}}'
  when: '{field: t, op: before, value: "1971-01-01"}'
  files: {e.csv: "t,n\n1767348000,1\n30000,1\n31.01.2024,1\n"}
  path: e.csv
  match: [0, 1]
nanoseconds keep their millisecond:
  head: 'fields: {t: {unit: ns}}'
  when: '{field: t, op: eq, value: "2026-01-02T10:00:00.001Z"}'
  events: |
    {"t":1767348000001999999}
    {"t":1767348000002000000}
  match: [0]
a literal is in the unit of its field:
  head: 'fields: {t: {type: timestamp, unit: s}}'
  when: '{sql: "t BETWEEN 1767348000 AND 1767348060"}'
  events: |
    {"t":1767348060}
    {"t":1767348061}
  match: [0]
milliseconds beside a field of seconds do not load:
  head: 'fields: {t: {type: timestamp, unit: s}}'
  when: '{field: t, op: after, value: 1767348000000}'
  refused: true
  says: [unit]
milliseconds in a field of seconds are a mismatch:
  head: 'fields: {t: {type: timestamp, unit: s}}'
  when: '{field: t, op: after, value: "2026-01-01"}'
  events: '{"t":1767348000000}'
  lines: [{matched: false, mismatched_fields: [t]}]
a hint reaches into an array:
  head: 'fields: {"items[].at": {type: timestamp, unit: s}}'
  when: '{array_any: {path: items, where: {field: at, op: after, value: 1767348000}}}'
  events: |
    {"items":[{"at":1767348000},{"at":1767348001}]}
    {"items":[{"at":1767348000}]}
  match: [0]
a literal with no zone does not load where the file has one:
  head: 'time: {zone: Europe/Paris}'
  when: '{sql: "t > ''2026-01-02 10:00:00''"}'
  refused: true
  says: [no zone]
the hour that daylight saving repeats is the earlier:
  head: 'fields: {t: {type: timestamp, zone: America/New_York}}'
  when: '{field: t, op: in, value: ["2026-11-01T05:30:00Z", "2026-03-08T07:30:00Z"]}'
  events: |
    {"t":"2026-11-01 01:30:00"}
    {"t":"2026-03-08 02:30:00"}
    {"t":"2026-11-01 01:30:00-05"}
  match: [0, 1]
a date keeps its weekday beside a zone of its own:
  head: |
    time: {zone: America/Los_Angeles}
    fields: {d: {type: timestamp, format: "%Y%m%d", zone: Asia/Tokyo}}
  when: '{field: d, op: day_of_week_in, value: [6]}'
  events: |
    {"d":20260103}
    {"d":20260104}
  match: [0]
a web server's format:
  head: 'fields: {t: {format: "%d/%b/%Y:%H:%M:%S %z"}}'
  when: '{field: t, op: time_of_day_between, value: [17, 18]}'
  events: |
    {"t":"02/Jan/2026:10:00:00 -0700"}
    {"t":"02/Jan/2026:17:00:00 -0700"}
  match: [0]
a format with no year does not load:
  head: 'fields: {t: {format: "%b %d %T"}}'
  when: '{field: t, op: within_last, value: 60}'
  refused: true
  says: [year]
one time in two spellings is equal:
  when: '{and: [{field: a, op: eq_field, other_field: b}, {field: a, op: eq, value: "2026-01-02T10:00:00Z"}]}'
  events: |
    {"a":"2026-01-02 11:00:00+01","b":"2026-01-02T10:00:00Z"}
    {"a":"2026-01-02 11:00:00+00","b":"2026-01-02T10:00:00Z"}
  match: [0]
seconds beside a time are ambiguous:
  when: '{sql: "paid > due"}'
  events: |
    {"paid":1767348000,"due":"2026-01-01"}
    {"paid":1767348000,"due":1767225600}
  match: [1]
  decided: 1
  says: [paid, unit]
