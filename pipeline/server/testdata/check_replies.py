"""Checks recorded requests and replies against the OpenAPI document, and prints how many."""

import json
import sys

from jsonschema import Draft202012Validator

document, exchanges = (json.load(open(path)) for path in sys.argv[1:])
for schema in document["components"]["schemas"].values():
    Draft202012Validator.check_schema(schema)
    # A reply may hold no key that the document lacks.
    schema["additionalProperties"] = False


def check(described, text):
    schema = described.get("content", {}).get("application/json", {}).get("schema")
    if not schema or not text:
        return 0
    Draft202012Validator({**schema, "components": document["components"]}).validate(json.loads(text))
    return 1


checked = 0
for exchange in exchanges:
    method, path = exchange["Route"].split()
    operation = document["paths"][path][method.lower()]
    if exchange["Status"] < "400":
        response = operation["responses"][exchange["Status"]]
        checked += check(operation.get("requestBody", {}), exchange["Sent"])
    else:
        response = document["components"]["responses"]["Error"]
    media = exchange["Media"].split(";")[0]
    assert {media, "*/*"} & set(response.get("content", [""])), exchange
    checked += check(response, exchange["Reply"])
print(checked)
