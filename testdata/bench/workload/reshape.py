"""Writes the events of events.arrow in a less convenient shape, which the target's name chooses.

    python reshape.py EVENTS.arrow TARGET

varied.ndjson has the same events, each with its own order of keys, and with spaces, escapes and optional keys.
wide.ndjson, wide.arrow and wide.parquet have a tenth of the events, with their 24 fields spread among 176 others.
"""

import json
import random
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow as pa
import pyarrow.parquet

SEPARATORS = [(", ", ": "), (",", ": "), (" , ", " : "), (",", ":")]
OPTIONAL = {"note": 'said "leave it at the caf\u00e9"\n', "tags": ["gift", "repeat"], "retry": True, "referrer": "https://shop.example/cart"}
NOUNS = "order session basket billing shipping browser account loyalty".split()
WORDS = "none low medium high unknown pending confirmed standard express international".split()
OTHER_FIELDS = 176


def shuffled(rng: random.Random, members: dict[str, Any]) -> dict[str, Any]:
    """Half of the nulls are left out, which means the same."""
    keys = sorted(members, key=lambda _: rng.random())
    return {key: members[key] for key in keys if members[key] is not None or rng.random() < 0.5}


def write_varied(events: pa.Table, target: Path, rng: random.Random) -> None:
    encoders = [json.JSONEncoder(separators=s) for s in SEPARATORS]
    with open(target, "w") as f:
        for batch in events.to_batches():
            for event in batch.to_pylist():
                event |= {key: value for key, value in OPTIONAL.items() if rng.random() < 0.1}
                event |= {key: shuffled(rng, event[key]) for key in ("merchant", "device")}
                line = rng.choice(encoders).encode(shuffled(rng, event))
                if rng.random() < 0.25:
                    line = line.replace("/", "\\/").replace("@", "\\u0040")
                f.write(line + "\n")


def widened(events: pa.Table, rng: random.Random) -> pa.Table:
    table = events.slice(0, max(events.num_rows // 10, 1))
    kinds: dict[str, Callable[[], Any]] = {
        "count": lambda: int(rng.expovariate(0.01)),
        "score": lambda: round(rng.uniform(0, 100), 2),
        "level": lambda: rng.choice(WORDS),
        "id": lambda: f"{rng.getrandbits(48):012x}",
        "known": lambda: rng.choice([True, False, None]),
    }
    for i in range(OTHER_FIELDS):
        kind = rng.choice(list(kinds))
        values = pa.array(rng.choices([kinds[kind]() for _ in range(5000)], k=table.num_rows))
        table = table.add_column(rng.randrange(table.num_columns + 1), f"{rng.choice(NOUNS)}_{kind}_{i}", values)
    return table.combine_chunks()


def write_wide(events: pa.Table, target: Path, rng: random.Random) -> None:
    table = widened(events, rng)
    if target.suffix == ".ndjson":
        pl.DataFrame(table).write_ndjson(target)
    elif target.suffix == ".parquet":
        pyarrow.parquet.write_table(table, target, row_group_size=16_384)
    else:
        with pa.ipc.new_file(target, table.schema) as writer:
            writer.write_table(table, max_chunksize=16_384)


if __name__ == "__main__":
    source, target = sys.argv[1], Path(sys.argv[2])
    write = {"varied": write_varied, "wide": write_wide}[target.stem]
    write(pa.ipc.open_file(pa.memory_map(source)).read_all(), target, random.Random(1))
