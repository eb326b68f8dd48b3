"""Writes seeded events to a folder, and prints what SQL counts for a.yaml and b.yaml."""
import json
import os
import random
import sys

import duckdb
import pyarrow

# Each side's rules as (id, decision, condition), in the order in which they win.
SIDES = {
    "a": [("large", "BLOCK", "amount > 900"), ("country", "REVIEW", "country IN ('NG', 'BR')"),
          ("medium", "FLAG", "amount > 600"), ("recent", "FLAG", "opened >= ts - 3600000")],
    "b": [("large", "BLOCK", "amount > 950"), ("burst", "BLOCK", "earlier >= 3"),
          ("country", "REVIEW", "country IN ('NG', 'RU')"), ("medium", "FLAG", "amount > 600")],
}
STATUS = {"large": "changed", "country": "changed", "medium": "unchanged", "recent": "removed", "burst": "added"}

os.chdir(sys.argv[1])
random.seed(7)
rows = []
for i in range(20000):
    ts, amount = 1700000000000 + i * 1000, random.randrange(1000)
    rows.append({
        "id": i, "ts": ts, "card": f"c{random.randrange(150)}", "opened": ts - random.randrange(40000000),
        "amount": None if random.random() < 0.03 else amount,
        "country": random.choice(["US"] * 8 + ["NG", "BR", "RU", None]),
        "review": {"fraud": None if random.random() < 0.1 else random.random() < amount / 2000},
    })
events = pyarrow.Table.from_pylist(rows)
db = duckdb.connect()
db.execute("CREATE TABLE e AS FROM events")
os.mkdir("parts")
db.execute("""
    COPY e TO 'events.parquet';
    COPY e TO 'events.ndjson.gz' (FORMAT json, COMPRESSION gzip);
    COPY (SELECT * EXCLUDE review, review.fraud::INT AS "review.fraud" FROM e) TO 'events.csv';
    COPY (FROM e WHERE id < 7777) TO 'parts/1.parquet';
    COPY (FROM e WHERE id >= 7777) TO 'parts/2.parquet';
""")

columns = []
for side, rules in SIDES.items():
    columns += [f"coalesce({test}, false) AS {side}_{name}" for name, _, test in rules]
    columns += [
        "CASE " + " ".join(f"WHEN {test} THEN '{name}'" for name, _, test in rules) + f" END AS winner_{side}",
        "CASE " + " ".join(f"WHEN {test} THEN '{label}'" for _, label, test in rules) + f" ELSE 'APPROVE' END AS decision_{side}",
        f"winner_{side} IS NOT NULL AS {side}",
    ]
db.execute(f"""CREATE TABLE d AS SELECT id, review.fraud AS fraud, {", ".join(columns)} FROM (
    SELECT *, count(*) OVER (PARTITION BY card ORDER BY ts RANGE BETWEEN 119000 PRECEDING AND 1 PRECEDING) AS earlier FROM e)""")


def count(where):
    return db.execute(f"SELECT count(*) FROM d WHERE {where}").fetchone()[0]


def precision(match):
    return count(f"{match} AND fraud") / count(f"{match} AND fraud IS NOT NULL")


total = count("true")
want = {
    "total_records": total, "compared_records": total, "agreement_rate": count("a = b") / total,
    "new_positives": count("b AND NOT a"), "lost_positives": count("a AND NOT b"),
    "changed_decisions": count("decision_a <> decision_b"),
    "labels": {"positive": count("fraud"), "negative": count("NOT fraud"), "unlabelled": count("fraud IS NULL")},
    "matrix": {}, "samples": {}, "rules": {},
}
for side in SIDES:
    want |= {
        f"fire_rate_{side}": count(side) / total, f"precision_{side}": precision(side),
        f"recall_{side}": count(f"{side} AND fraud") / count("fraud"),
        f"confusion_{side}": {
            "true_positives": count(f"{side} AND fraud"), "false_positives": count(f"{side} AND NOT fraud"),
            "false_negatives": count(f"NOT {side} AND fraud"), "true_negatives": count(f"NOT {side} AND NOT fraud"),
        },
    }
for before, after, first, *counts in db.execute("""SELECT decision_a, decision_b, min(id, 3),
        count(*), count(*) FILTER (fraud), count(*) FILTER (NOT fraud) FROM d GROUP BY ALL""").fetchall():
    want["matrix"][f"{before}>{after}"] = counts
    if before != after:
        want["samples"][f"{before}>{after}"] = first
for name, status in STATUS.items():
    match = {side: f"{side}_{name}" if any(r[0] == name for r in rules) else "false" for side, rules in SIDES.items()}
    want["rules"][name] = {
        "status": status, "gained": count(f"{match['b']} AND NOT {match['a']}"), "lost": count(f"{match['a']} AND NOT {match['b']}"),
        "changed_decisions": count(f"decision_a <> decision_b AND '{name}' IN (winner_a, winner_b)"),
    } | {
        side: None if test == "false" else {"matches": count(test), "wins": count(f"winner_{side} = '{name}'"), "precision": precision(test)}
        for side, test in match.items()
    }

# Labels in a file of their own, an amount and a warm-up. Some labels are revised, and some have no event.
db.execute("""
    CREATE TABLE later AS SELECT id AS payment, review.fraud AS fraud, 0 AS round FROM e WHERE id % 3 = 0 AND review.fraud IS NOT NULL
        UNION ALL SELECT id, true, 1 FROM e WHERE id % 30 = 0 UNION ALL SELECT range, true, 1 FROM range(30000, 30007);
    COPY (SELECT payment::DOUBLE AS payment, fraud FROM later ORDER BY round) TO 'later.parquet';
    CREATE TABLE last AS SELECT payment AS id, arg_max(fraud, round) AS fraud FROM later GROUP BY ALL;
    CREATE OR REPLACE TABLE d AS SELECT d.* EXCLUDE fraud, amount, coalesce(last.fraud, false) AS fraud, last.id IS NULL AS assumed
        FROM d JOIN e USING (id) LEFT JOIN last USING (id) WHERE ts >= (SELECT min(ts) + 3600000 FROM e)""")


def total_of(where):
    return int(db.execute(f"SELECT sum(amount) FROM d WHERE {where}").fetchone()[0])


keys, repeated = db.execute("SELECT count(DISTINCT payment), count(*) - count(DISTINCT payment) FROM later").fetchone()
joined = {
    "compared_records": count("true"), "left_out": {"warm_up": total - count("true")}, "changed_decisions": count("decision_a <> decision_b"),
    "labels": {"positive": count("fraud"), "negative": count("NOT fraud"), "assumed_negative": count("assumed"),
               "join": {"keys": keys, "repeated": repeated, "unmatched_keys": 7}},
    "weighted": {"missing": count("amount IS NULL"), "all": {"amount": total_of("true")}, "changed_decisions": {"amount": total_of("decision_a <> decision_b")}},
}
for side in SIDES:
    joined[f"precision_{side}"] = precision(side)
    joined["weighted"] |= {
        f"precision_{side}": total_of(f"{side} AND fraud") / total_of(side), f"recall_{side}": total_of(f"{side} AND fraud") / total_of("fraud"),
    }
print(json.dumps([want, joined]))
