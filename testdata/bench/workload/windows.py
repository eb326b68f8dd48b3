"""Adds three windows to a rule file, and counts every rule's matches with DuckDB.

    python windows.py RULES NEW_RULES EVENTS.arrow ENTITIES      prints {"rule id": count}

ENTITIES receives the number of distinct values of each entity field. The events must be in order of time.
"""

import json
import subprocess
import sys
from pathlib import Path

import duckdb
import pyarrow as pa
import yaml

DAY = 86_400
WINDOWS = {
    "card_velocity": {"entity_field": "card_token", "function": "count", "duration_seconds": 3600, "op": "gt", "value": 2},
    "address_spend": {"entity_field": "device.ip", "function": "sum", "value_field": "amount", "duration_seconds": DAY,
                      "include_current": True, "op": "gt", "value": 1000.005},
    "merchant_peak": {"entity_field": "merchant.id", "function": "max", "value_field": "amount", "duration_seconds": 600,
                      "op": "gt", "value": 2000},
}
# No two events share a millisecond, so the frame reaches from the first event of the oldest second to the row itself.
QUERY = """
with e as (select {entity_field} as entity, event_ts_ms // 1000 as second, event_ts_ms, amount from events),
starts as (select second, min(event_ts_ms) as first from e group by second),
spans as (
    select e.*, event_ts_ms - first as back from e asof join starts on e.second - {duration_seconds} < starts.second)
select count(*) filter (v > {value}) from (
    select {function}(amount) over (partition by entity order by event_ts_ms range between back preceding and current row {exclude}) as v
    from spans)
"""


def main() -> None:
    rules, new_rules, events, entities = map(Path, sys.argv[1:])
    document = yaml.safe_load(rules.read_text())
    document["time"] = {"field": "event_ts_ms", "lateness_seconds": 3650 * DAY}
    document["ruleset"]["rules"] += [{"id": name, "action": "review", "conditions": {"window": w}} for name, w in WINDOWS.items()]
    new_rules.write_text(yaml.safe_dump(document, sort_keys=False))

    stateless = [sys.executable, str(Path(__file__).with_name("with_duckdb.py")), str(rules), str(events)]
    counts = json.loads(subprocess.run(stateless, check=True, stdout=subprocess.PIPE).stdout)
    db, distinct = duckdb.connect(), {}
    db.register("events", pa.ipc.open_file(pa.memory_map(str(events))).read_all())
    for name, w in WINDOWS.items():
        exclude = "" if w.get("include_current") else "exclude current row"
        counts[name] = db.execute(QUERY.format(exclude=exclude, **w)).fetchall()[0][0]
        distinct[name] = db.execute(f"select count(distinct {w['entity_field']}) from events").fetchall()[0][0]
    entities.write_text(json.dumps(distinct))
    print(json.dumps(counts))


if __name__ == "__main__":
    main()
