# yaml-language-server: $schema=rules.schema.json
time: {field: __timestamp}
include: [recipes/*.yaml]
