schema_version: "2.1"
time: {field: ts}
lookups:
  countries: {type: string_set, path: countries.csv}
  amounts: {type: int_set, path: amounts.csv}
  networks: {type: ipv4_cidr_set, path: networks.csv}
values:
  half: amount / 2
  foreign: {field: country, op: neq, value: SE}
  share: {expr: {op: div, left: amount, right: limit}}
  seen: {window: {entity_field: card, duration_seconds: 604800}}
outputs: [half, foreign, share, seen]
ruleset:
  rules:
    - {id: gt, conditions: {field: amount, op: gt, value: 100}}
    - {id: lte, conditions: {field: lat, op: lte, value: 40.7}}
    - {id: eq, conditions: {field: country, op: eq, value: US}}
    - {id: neq, conditions: {field: country, op: neq, value: SE}}
    - {id: between_including, conditions: {field: amount, op: between_including, value: [100, 900]}}
    - {id: between_excluding, conditions: {field: amount, op: between_excluding, value: [10, 901]}}
    - {id: gt_field, conditions: {field: amount, op: gt_field, other_field: limit}}
    - {id: in, conditions: {field: country, op: in, values: [US, CA]}}
    - {id: not_in, conditions: {field: country, op: not_in, values: [SE]}}
    - {id: is_null, conditions: {field: coupon, op: is_null}}
    - {id: is_not_empty, conditions: {field: note, op: is_not_empty}}
    - {id: contains, conditions: {field: note, op: contains, value: ft}}
    - {id: starts_with, conditions: {field: note, op: starts_with, value: Gift}}
    - {id: ends_with, conditions: {field: note, op: ends_with, value: card}}
    - {id: ci_eq, conditions: {field: note, op: ci_eq, value: GIFT CARD}}
    - {id: length_gt, conditions: {field: note, op: length_gt, value: 3}}
    - {id: regex, conditions: {field: note, op: regex, value: '^G.*d$'}}
    - {id: not_regex, conditions: {field: country, op: not_regex, value: '^SE'}}
    - {id: contains_any, conditions: {field: tags, op: contains_any, values: [b, z]}}
    - {id: contains_all, conditions: {field: tags, op: contains_all, values: [b, c]}}
    - {id: not_intersects, conditions: {field: tags, op: not_intersects, values: [a]}}
    - {id: array_len_eq, conditions: {field: tags, op: array_len_eq, value: 2}}
    - {id: flags_any, conditions: {field: bits, op: flags_any, mask: 1}}
    - {id: flags_all, conditions: {field: bits, op: flags_all, mask: 3}}
    - {id: flags_none, conditions: {field: bits, op: flags_none, mask: 8}}
    - {id: ip_in_subnet, conditions: {field: ip, op: ip_in_subnet, value: 10.1.0.0/16}}
    - {id: ip_not_in_subnet, conditions: {field: ip, op: ip_not_in_subnet, value: 192.0.2.0/24}}
    - {id: countries, conditions: {field: country, op: in_lookup, lookup: countries}}
    - {id: amounts, conditions: {field: amount, op: in_lookup, lookup: amounts}}
    - {id: networks, conditions: {field: ip, op: in_lookup, lookup: networks}}
    - {id: after, conditions: {field: ts, op: after, value: "2026-03-05T00:00:00Z"}}
    - {id: within_last, conditions: {field: ts, op: within_last, value: 3600}}
    - {id: day_of_week_in, conditions: {field: ts, op: day_of_week_in, values: [6]}}
    - {id: time_of_day_between, conditions: {field: ts, op: time_of_day_between, value: [22, 2]}}
    - {id: distance, conditions: {op: distance_gt, lat_field: lat, lon_field: lon, other_lat_field: home_lat, other_lon_field: home_lon, value: 5000}}
    - {id: arithmetic, conditions: {expr: {op: div, left: amount, right: limit}, op: gt, value: 1.5}}
    - {id: array_any, conditions: {array_any: {path: items, where: {field: price, op: gt, value: 100}}}}
    - {id: cosine, conditions: {vector_distance: {field: v, metric: cosine, reference: [1, 0.1], op: gt, value: 0.9}}}
    - {id: l2, conditions: {vector_distance: {dims: [lat, lon], metric: l2, reference: [40, -74], op: lt, value: 1}}}
    - {id: dot, conditions: {vector_distance: {field: v, metric: dot, reference: [3, 1], op: gt, value: 2}}}
    - {id: model, conditions: {model_score: {model: add, features: [amount, limit], op: gt, value: 1399}}}
    - {id: window_count, conditions: {window: {entity_field: card, function: count, duration_seconds: 604800, op: eq, value: 1}}}
    - {id: window_sum, conditions: {window: {entity_field: card, function: sum, value_field: amount, duration_seconds: 604800, op: eq, value: 10}}}
    - {id: window_avg, conditions: {window: {entity_field: card, function: avg, value_field: amount, duration_seconds: 604800, op: eq, value: 10}}}
    - {id: window_min, conditions: {window: {entity_field: card, function: min, value_field: amount, duration_seconds: 604800, op: eq, value: 10}}}
    - {id: window_max, conditions: {window: {entity_field: card, function: max, value_field: amount, duration_seconds: 604800, op: eq, value: 10}}}
    - {id: window_ratio, conditions: {window: {entity_field: card, function: ratio, numerator_field: limit, denominator_field: amount, duration_seconds: 604800, op: eq, value: 50}}}
    - {id: sql, conditions: {sql: "amount * 2 > limit AND note LIKE 'G%' AND any_match(items, x -> x.price > 5)"}}
    - {id: logic, conditions: {and: [{not: {field: country, op: eq, value: SE}}, {or: [{sql: amount < 0}, {sql: amount > 10}]}]}}
    - {id: values, conditions: {and: [foreign, "half > 50 AND upper(note) LIKE 'G%'"]}}
