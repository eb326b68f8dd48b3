# yaml-language-server: $schema=rules.schema.json
time: {field: created}
include: [recipes/*.yaml]
