"""Writes the rules with one more, which calls a plugin on every row, and prints what they should count.

    python luhn.py RULES NEW_RULES EVENTS.arrow PLUGIN.wasm
"""

import json
import subprocess
import sys
from pathlib import Path

import duckdb
import pyarrow as pa
import yaml


def main() -> None:
    rules, new_rules, events, plugin = map(Path, sys.argv[1:])
    document = yaml.safe_load(rules.read_text())
    document["fields"]["card_number"] = {"type": "string", "nullable": False}
    document["plugins"] = {"cards": {"path": str(plugin)}}
    call = {"wasm": {"plugin": "cards", "function": "luhn_valid", "args": ["card_number"]}}
    document["ruleset"]["rules"].append({"id": "bad_check_digit", "action": "block", "conditions": {"not": call}})
    new_rules.write_text(yaml.safe_dump(document, sort_keys=False))

    others = [sys.executable, str(Path(__file__).with_name("with_duckdb.py")), str(rules), str(events)]
    counts = json.loads(subprocess.run(others, check=True, stdout=subprocess.PIPE).stdout)
    db = duckdb.connect()
    db.register("events", pa.ipc.open_file(pa.memory_map(str(events))).read_all())
    # Every card number has 16 digits, of which the first, the third and so on are doubled.
    terms = [f"(ascii(card_number[{i + 1}]) - 48) * {2 - i % 2}" for i in range(16)]
    total = " + ".join(f"({term}) // 10 + ({term}) % 10" for term in terms)
    counts["bad_check_digit"] = db.execute(f"select count(*) from events where ({total}) % 10 <> 0").fetchall()[0][0]
    print(json.dumps(counts))


if __name__ == "__main__":
    main()
