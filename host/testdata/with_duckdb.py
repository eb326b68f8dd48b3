"""Answers SQL expressions with DuckDB: with_duckdb.py FOLDER.

FOLDER has rows.ndjson and asked.json. Prints a JSON list of each expression's results.
"""

import json
import sys
from pathlib import Path

import duckdb

folder = Path(sys.argv[1])
asked = json.loads((folder / "asked.json").read_text())
db = duckdb.connect()
db.execute("SET threads = 1")
db.execute(f"SET TimeZone = '{asked['zone']}'")
db.execute("CREATE MACRO finite(x) AS CASE WHEN isfinite(x) THEN x END")
db.execute("CREATE TABLE records AS SELECT * FROM read_json(?, columns = ?, format = 'newline_delimited')", [str(folder / "rows.ndjson"), asked["columns"]])
json.dump([[value for (value,) in db.execute(f"SELECT {sql} FROM records").fetchall()] for sql in asked["expressions"]], sys.stdout)
