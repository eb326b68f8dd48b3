values:
  second: epoch(created)
  last_lat:
    window: &located {entity_field: card, function: last, value_field: lat, duration: 1d, where: lat IS NOT NULL AND lon IS NOT NULL}
  last_lon: {window: {<<: *located, value_field: lon}}
  last_second: {window: {<<: *located, value_field: second}}
  km: distance_km(lat, lon, last_lat, last_lon)
  kmh: km / greatest(second - last_second, 1) * 3600
rules:
  - id: impossible_travel
    action: block
    conditions: km > 300 AND kmh > 900
tests:
  - name: blocks Stockholm and then New York within an hour
    events:
      - event: {created: "2026-03-01T10:00:00Z", card: c, lat: 59.3, lon: 18.1}
      - event: {created: "2026-03-01T11:00:00Z", card: c, lat: 40.7, lon: -74.0}
        expect: {matched_rules: [impossible_travel]}
