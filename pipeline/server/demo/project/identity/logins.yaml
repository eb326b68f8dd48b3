schema_version: "2.1"
time: {field: time}
lookups:
  proxies: {type: cidr_set, path: proxies.csv}
decisions:
  default: allow
  precedence: [allow, challenge, deny]
ruleset:
  name: login-guard
  version: "1.0.0"
  rules:
    - id: credential_stuffing
      description: One address tries many accounts within a minute.
      action: block
      label: deny
      weight: 90
      conditions:
        window: {entity_field: ip, function: distinct_count, value_field: user, duration_seconds: 60, op: gte, value: 10}

    - id: scripted_client
      action: block
      label: deny
      weight: 60
      conditions: {field: agent, op: regex, value: "^(curl|python-requests)/"}

    - id: anonymous_proxy
      action: review
      label: challenge
      weight: 40
      conditions: {field: ip, op: in_lookup, lookup: proxies}

    - id: new_device_without_mfa
      action: review
      label: challenge
      weight: 30
      conditions:
        and:
          - {field: new_device, op: eq, value: true}
          - {field: mfa, op: eq, value: false}
