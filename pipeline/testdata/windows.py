"""Writes seeded events, each with the values that DuckDB finds for its windows, and rules that compare Sluice's with those.

    python windows.py FOLDER SEED      prints how many events each rule should match
"""

import json
import math
import random
import sys
from fractions import Fraction
from pathlib import Path

import duckdb
import pyarrow as pa

DAY = 86_400_000

# The entity, the seconds, include_current, the where and the aggregate over the records that are seen.
# A pair is a quotient and a struct a deviation, which DuckDB would work out in floating point.
WINDOWS = {
    "count": (["card"], 30, False, "amount > 5", "count(b.n)"),
    "sum": (["card", "shop"], 120, True, None, "coalesce(sum(b.amount), 0)"),
    "avg": (["shop"], 5, False, None, "[sum(b.amount), count(b.amount)]"),
    "min": (["card"], 60, False, "shop <> 1", "min(b.amount)"),
    "max": (["card"], 1, True, None, "max(b.amount)"),
    "ratio": (["card"], 45, False, None, "[coalesce(sum(b.amount), 0), sum(b.credit)]"),
    "distinct_count": (["shop"], 20, False, None, "count(distinct b.amount)"),
    "stddev": (["card"], 60, False, None, "{'n': count(b.amount), 'sum': sum(b.amount), 'squares': sum(b.amount * b.amount)}"),
    "first": (["card"], 45, True, "shop <> 1", "first(b.amount order by b.ts, b.n) filter (b.amount is not null)"),
    "last": (["card"], 20, False, None, "last(b.amount order by b.ts, b.n) filter (b.amount is not null)"),
}


def nearest_float(value):
    if isinstance(value, dict):
        n = value["n"]
        return math.sqrt((n * Fraction(value["squares"]) - Fraction(value["sum"]) ** 2) / (n * (n - 1))) if n > 1 else None
    if not isinstance(value, list):
        return None if value is None else float(value)
    return float(Fraction(value[0]) / Fraction(value[1])) if value[1] else None


def main() -> None:
    folder, rng = Path(sys.argv[1]), random.Random(int(sys.argv[2]))
    events, millis = [], 1_700_000_000_000
    for n in range(8000):
        millis += rng.choice([0, 0, 10, 400, 1000])
        event = {"ts": millis - rng.choice([0, 0, 0, rng.randrange(90_000)]), "card": f"c{rng.randrange(40)}", "shop": rng.randrange(8),
                 "amount": rng.randrange(-20, 80) / 10, "credit": rng.randrange(3) / 100}
        if 4000 <= n < 4600:
            # One card's clock is a year ahead, and for a while the stream has nothing else.
            event |= {"ts": millis + 365 * DAY, "card": "c0", "shop": 0}
        elif rng.random() < 0.02:
            event["ts"] += rng.choice([600_000, DAY, 80 * 365 * DAY])
        events.append({"n": n} | {name: None if rng.random() < 0.05 else value for name, value in event.items()})
    db = duckdb.connect(config={"threads": 1})
    db.register("events", pa.Table.from_pylist(events))

    rules, counts = [], {}
    for function, (entity, seconds, current, where, aggregate) in WINDOWS.items():
        rows = db.execute(f"""
            with timed as (
                select * replace (amount::decimal(18, 6) as amount, credit::decimal(18, 6) as credit), ts // 1000 as second
                from events where ts is not null and {" and ".join(f"{field} is not null" for field in entity)})
            select a.n, {aggregate} from timed a left join (select * from timed where {where or "true"}) b
                on {" and ".join(f"a.{field} = b.{field}" for field in entity)}
                and b.n {"<=" if current else "<"} a.n and b.second > a.second - {seconds} and b.second <= a.second
            group by a.n""").fetchall()
        known = {n: nearest_float(value) for n, value in rows if nearest_float(value) is not None}
        for event in events:
            event[f"want_{function}"] = known.get(event["n"], 0)
        window = {"function": function, "entity_field": entity, "duration": f"{seconds}s", "include_current": current,
                  "value_field": "amount", "other_field": f"want_{function}"}
        if function == "ratio":
            window["denominator_field"] = "credit"
        if where:
            window["where"] = {"sql": where}
        # Where DuckDB has no value, neither rule may match.
        for name, op, count in (("agrees", "eq_field", len(known)), ("differs", "neq_field", 0)):
            rules.append({"id": f"{function}_{name}", "conditions": {"window": window | {"op": op}}})
            counts[f"{function}_{name}"] = count

    (folder / "rules.yaml").write_text(json.dumps({"time": {"field": "ts", "lateness_seconds": 100}, "rules": rules}))
    (folder / "events.ndjson").write_text("".join(json.dumps(event) + "\n" for event in events))
    print(json.dumps(counts))


if __name__ == "__main__":
    main()
