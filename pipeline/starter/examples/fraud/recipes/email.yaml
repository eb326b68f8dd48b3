lookups:
  disposable: {type: string_set, path: disposable.csv}
values:
  address: nullif(lower(trim(email)), '')
  domain: split_part(address, '@', 2)
  user: split_part(split_part(address, '@', 1), '+', 1)
  mailbox: CASE WHEN domain = 'gmail.com' THEN replace(user, '.', '') ELSE user END || '@' || domain
  signups: {window: {entity_field: mailbox, duration: 7d, where: type = 'signup'}}
rules:
  - id: disposable_email
    action: review
    conditions: type = 'signup' AND domain IN disposable
  - id: repeated_signup
    action: review
    conditions: type = 'signup' AND signups >= 1
tests:
  - name: reviews a disposable address
    event: {created: 2026-03-01, type: signup, email: Ann@Temp.Example}
    expect: {matched_rules: [disposable_email]}
  - name: knows a mailbox under another spelling
    events:
      - {event: {created: 2026-03-01, type: signup, email: ann.lee@gmail.com}, expect: {matched: false}}
      - event: {created: 2026-03-02, type: signup, email: AnnLee+2@gmail.com}
        expect: {matched_rules: [repeated_signup], values: {mailbox: annlee@gmail.com}}
