"""Makes the work of the cookbook's cases, and does it with DuckDB.

    python cookbook.py DIR prepare ROWS     DIR is from sluice init --example fraud; adds events, rules and a table
    python cookbook.py DIR RULES THREADS    prints {"rule id": count}; the query's seconds go to stderr

No two events of an entity share a second, so a frame that ends a second earlier holds just the earlier records.
"""

import json
import os
import sys
import time
from pathlib import Path

import duckdb
import yaml

TABLE_ROWS = 5_000_000
SPANS = {"1h": 3600, "1d": 86_400, "7d": 7 * 86_400, "30d": 30 * 86_400}
WINDOWS = {"rules-0.yaml": [], "rules-1.yaml": [("sum", "1d")], "rules-12.yaml": [(f, d) for f in ("count", "sum", "max") for d in SPANS]}
EVENTS = """(select epoch(created)::bigint as t, * from read_ndjson('many.ndjson', columns = {
    created: 'timestamp', type: 'text', card: 'text', merchant: 'text', device: 'text', country: 'text', account: 'text',
    email: 'text', gateway: 'text', amount: 'double', lat: 'double', lon: 'double', declined: 'double'}))"""


def frame(entity: str, days: float, current: bool = False) -> str:
    return f"(partition by {entity} order by t range between {round(days * 86_400) - 1} preceding and {int(not current)} preceding)"


# The file is read once, and each window sorts only the records and columns that it needs.
COOKBOOK = f"""
with e as materialized {EVENTS},
payments as (select * from e where type = 'payment'),
trusted as (from read_csv('recipes/trusted.csv', types = {{value: 'text', until: 'timestamp'}})),
bins as (from read_csv('recipes/bins.csv', all_varchar = true))
from (
    select count(*) filter (amount > 5000 and (value is null or until <= created)) as large_payment,
        count(*) filter (coalesce(b6.country, b4.country) <> p.country) as foreign_card,
        count(*) filter (amount > coalesce(cap, 10000)) as over_cap
    from payments p left join trusted on value = card left join 'recipes/merchants.csv' using (merchant)
        left join bins b6 on b6.bin = left(card, 6) left join bins b4 on b4.bin = left(card, 4)),
(
    select count(*) filter (n >= 5 and amount > 3 * usual) as above_average,
        count(*) filter (uses >= 5 and coalesce(t - on_device >= 90 * 86400, true)) as new_device,
        count(*) filter (t - t0 < 86400 and km > 300 and km / greatest(t - t0, 1) * 3600 > 900) as impossible_travel
    from (
        select t, amount, avg(amount) over month as usual, count(amount) over month as n, count(*) over {frame("card", 90)} as uses,
            lag(t) over (partition by card, device order by t) as on_device,
            lag(t) over card as t0, lag(lat) over card as lat0, lag(lon) over card as lon0,
            2 * 6371.0088 * asin(sqrt(sin(radians(lat - lat0) / 2) ^ 2
                + cos(radians(lat)) * cos(radians(lat0)) * sin(radians(lon - lon0) / 2) ^ 2)) as km
        from payments window month as {frame("card", 30)}, card as (partition by card order by t))),
(
    select count(*) filter (n >= 20 and (amount - mean) / nullif(spread, 0) > 5) as outlier,
        count(*) filter (type = 'chargeback' and sales >= 100 and back / sales > 0.02) as chargeback_rate
    from (
        select type, amount, avg(amount) over week as mean, stddev(amount) over week as spread, count(amount) over week as n,
            count(amount) over month as sales, count(*) over month - sales as back
        from e where type in ('payment', 'chargeback') window week as {frame("merchant", 7)}, month as {frame("merchant", 30, True)})),
(
    select count(*) filter (type = 'withdrawal' and paid_in >= 2000 and paid_out >= 0.9 * paid_in) as pass_through,
        count(*) filter (under and times >= 3) as structuring
    from (
        select type, type = 'deposit' and amount >= 9000 and amount < 10000 as under,
            sum(amount) filter (type = 'deposit') over day as paid_in, sum(amount) filter (type = 'withdrawal') over day as paid_out,
            count(*) filter (under) over {frame("account", 7, True)} as times
        from e where account is not null window day as {frame("account", 1, True)})),
(
    select count(*) filter (domain in (from read_csv('recipes/disposable.csv', header = true))) as disposable_email,
        count(*) filter (gap < 7 * 86400) as repeated_signup
    from (
        select domain, t - lag(t) over (partition by if(domain = 'gmail.com', replace(name, '.', ''), name), domain order by t) as gap
        from (
            select t, lower(trim(email)) as address, split_part(address, '@', 2) as domain, split_part(split_part(address, '@', 1), '+', 1) as name
            from e where type = 'signup'))),
(
    select count(*) filter (declined > 20 and coalesce(before < 10 or gap >= 86400, true)) as decline_alarm
    from (
        select declined, lag(declined) over w as before, t - lag(t) over w as gap
        from e where declined > 20 or declined < 10 window w as (partition by gateway order by t)))
"""


def prepare(rows: int) -> None:
    """Repeats each event for as many sets of entities as it takes."""
    for pattern in ("takeover", "unconfirmed"):  # Patterns have cases of their own.
        Path(f"recipes/{pattern}.yaml").unlink()
    events = [json.loads(line) for line in Path("events.ndjson").read_text().splitlines()]
    events = [event for event in events if "customer" not in event and "order" not in event]
    copies = [f"x{i}" if i else "" for i in range(max(rows // len(events), 1))]
    with open("many.ndjson", "w") as out:
        for event in events:
            marked = {k: v + "~" if k in ("card", "merchant", "device", "account", "gateway") else "~" + v if k == "email" else v for k, v in event.items()}
            line = json.dumps(marked, separators=(",", ":")) + "\n"
            out.writelines(line.replace("~", copy) for copy in copies)
    for name, windows in WINDOWS.items():
        rules = [{"id": "plain", "conditions": "amount > 100 AND card <> '' AND epoch(created) > 0"}]
        for function, span in windows:
            window = {"entity_field": "card", "function": function, "duration": span, "op": "gt", "value": 10 if function == "count" else 100.005}
            rules.append({"id": function + span, "conditions": {"window": window | ({} if function == "count" else {"value_field": "amount"})}})
        Path(name).write_text(yaml.safe_dump({"time": {"field": "created"}, "rules": rules}))
    duckdb.sql(f"copy (select (i * 7919) % {TABLE_ROWS} + 400000000 as card, i % 1000 as cap from range({TABLE_ROWS}) r(i)) to 'caps.csv'")
    Path("rules-table.yaml").write_text("lookups: {caps: {type: table, path: caps.csv}}\nrules: [{id: over, conditions: 'amount > caps[card].cap'}]\n")
    Path("one.ndjson").write_text('{"card":"400007919","amount":2}\n')


def query(rules: str) -> str:
    if rules == "rules-table.yaml":
        return """select count(*) as "over" from 'one.ndjson' e join 'caps.csv' c on c.card = e.card::bigint where amount > cap"""
    if rules not in WINDOWS:
        return COOKBOOK
    values = "".join(f", {f}(amount) over {frame('card', SPANS[d] / 86_400)} as v{f}{d}" for f, d in WINDOWS[rules])
    counts = "".join(f", count(*) filter (v{f}{d} > {10 if f == 'count' else 100.005}) as {f}{d}" for f, d in WINDOWS[rules])
    return f"select count(*) filter (amount > 100) as plain {counts} from (select amount {values} from {EVENTS} where card is not null)"


def main() -> None:
    os.chdir(sys.argv[1])
    if sys.argv[2] == "prepare":
        return prepare(int(sys.argv[3]))
    db = duckdb.connect(config={"threads": sys.argv[3]})
    start = time.perf_counter()
    result = db.sql(query(sys.argv[2]))
    counts = dict(zip(result.columns, result.fetchall()[0]))
    print(f"{time.perf_counter() - start:.3f}", file=sys.stderr)
    print(json.dumps(counts, sort_keys=True))


if __name__ == "__main__":
    main()
