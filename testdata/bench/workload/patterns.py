"""Makes the work of the patterns' cases, with the counts that are right.

    python patterns.py RULES EVENTS.ndjson EVENTS.arrow DIR

DIR gets the events three times over, each with an entity, a step and a time. There are as many entities as EVENTS has
events, and each comes once in each round, in a new order. DIR also gets three rule files, and NAME.json with each one's counts.
"""

import json
import random
import subprocess
import sys
from pathlib import Path

import yaml

ROUNDS, START, PACE = 3, 1_767_225_600_000, 10  # milliseconds


def write_events(source: Path, target: Path, entities: int) -> list[list[tuple[int, str]]]:
    """Returns each entity's events, as their times and steps."""
    rng, histories, at = random.Random(1), [[] for _ in range(entities)], START
    with target.open("w") as out:
        for steps in ("a", "bbbc", "bccc"):
            with source.open() as lines:
                for entity, line in zip(rng.sample(range(entities), entities), lines, strict=True):
                    step = rng.choice(steps)
                    histories[entity].append((at, step))
                    out.write(f'{{"entity":"e{entity:07d}","step":"{step}","at":{at},{line[1:]}')
                    at += PACE
    return histories


def main() -> None:
    rules, ndjson, arrow, folder = map(Path, sys.argv[1:])
    folder.mkdir()
    with ndjson.open() as lines:
        entities = sum(1 for _ in lines)
    histories = write_events(ndjson, folder / "events.ndjson", entities)

    # A wait lasts one round, so none ends before the last has opened, and all end before the input does.
    round_ms = entities * PACE
    wait_s, span_s = max(round_ms // 1000, 1), max(2 * round_ms // 1000, 1)
    latest = START + ROUNDS * round_ms - PACE
    matches = sum([step for _, step in h] == ["a", "b", "c"] and h[0][0] // 1000 > h[2][0] // 1000 - span_s for h in histories)
    ends = (h[0][0] + 1000 * wait_s for h in histories)
    timers = sum(end < latest and not any(step == "b" and at <= end for at, step in h) for h, end in zip(histories, ends))
    a, b, c = ({"where": f"step = '{step}'"} for step in "abc")
    patterns = {
        "stateless": None,
        "sequence": ({"entity_field": "entity", "within": f"{span_s}s", "steps": [a, b, c]}, matches),
        "absent": ({"entity_field": "entity", "within": f"{wait_s}s", "after": a, "expect": b}, timers),
    }

    peer = [sys.executable, str(Path(__file__).with_name("with_duckdb.py")), str(rules), str(arrow)]
    once = json.loads(subprocess.run(peer, check=True, stdout=subprocess.PIPE).stdout)
    for name, pattern in patterns.items():
        document, counts = yaml.safe_load(rules.read_text()), {rule: ROUNDS * n for rule, n in once.items()}
        for lookup in document["lookups"].values():
            lookup["path"] = str(rules.parent / lookup["path"])
        if pattern:
            document["time"] = {"field": "at"}
            document["ruleset"]["rules"].append({"id": name, "action": "review", "conditions": {name: pattern[0]}})
            counts[name] = pattern[1]
        (folder / f"{name}.yaml").write_text(yaml.safe_dump(document, sort_keys=False))
        (folder / f"{name}.yaml.json").write_text(json.dumps(counts))


if __name__ == "__main__":
    main()
