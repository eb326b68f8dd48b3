"""pyarrow as the independent writer and reader of the Parquet tests.

    truth.py write DIR        writes the files that are kept beside this script
    truth.py read DIR FILE... writes DIR/NAME.ndjson with the rows of each file
"""
import base64
import datetime
import decimal
import json
import math
import pathlib
import random
import struct
import sys
import uuid

import pyarrow as pa
import pyarrow.parquet as pq

T = pa.types
TICKS = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


def clock(count, unit):
    seconds, rest = divmod(count, TICKS[unit])
    text = (datetime.datetime(1970, 1, 1) + datetime.timedelta(seconds=seconds)).isoformat()
    return text + f".{rest * 10**9 // TICKS[unit]:09}".rstrip("0").rstrip(".")


def render(v):
    """Returns a scalar as JSON, the way that docs/formats/arrow.md describes."""
    t = v.type
    if not v.is_valid:
        return "null"
    if isinstance(t, pa.BaseExtensionType):
        return json.dumps(str(v.as_py())) if t.extension_name == "arrow.uuid" else render(v.value)
    if T.is_dictionary(t):
        return render(v.value)
    if T.is_struct(t):
        return "{" + ",".join(f"{json.dumps(f.name)}:{render(v[i])}" for i, f in enumerate(t)) + "}"
    if T.is_map(t):
        pairs = [(render(e[0]), render(e[1])) for e in v.values]
        return "{" + ",".join(f"{k if k[0] == chr(34) else json.dumps(k)}:{x}" for k, x in pairs) + "}"
    if T.is_nested(t):
        return "[" + ",".join(map(render, v.values)) + "]"
    if T.is_timestamp(t):
        return f'"{clock(v.value, t.unit)}{"Z" if t.tz else ""}"'
    if T.is_time(t):
        return f'"{clock(v.value, t.unit)[11:]}"'
    if T.is_duration(t):
        return str(v.value)
    x = v.as_py()
    if T.is_floating(t):
        x = float(x)
        if not math.isfinite(x):
            return "null"
        if t.bit_width == 64:
            return repr(x)
        return next(s for s in (f"{x:.{n}g}" for n in range(1, 10)) if struct.pack("f", float(s)) == struct.pack("f", x))
    if T.is_decimal(t):
        return format(x, "f")
    if T.is_date(t):
        return f'"{x.isoformat()}"'
    return json.dumps(base64.b64encode(x).decode() if isinstance(x, bytes) else x)


def read(path, out):
    table = pq.ParquetFile(path, coerce_int96_timestamp_unit="us").read()
    names = [json.dumps(name) for name in table.column_names]
    with open(out, "w") as f:
        for row in zip(*table.columns):
            f.write("{" + ",".join(f"{n}:{render(v)}" for n, v in zip(names, row)) + "}\n")


def write(folder):
    r = random.Random(1)
    decimal.getcontext().prec = 80

    def maybe(make):
        return lambda: None if r.random() < 0.25 else make()

    def some(make):
        return maybe(lambda: [make() for _ in range(r.randrange(4))])

    def between(low, high):
        return lambda: r.choice([low, high, r.randint(low, high), r.randint(low, high)])

    def digits(n, scale):
        return lambda: decimal.Decimal(between(1 - 10**n, 10**n - 1)()).scaleb(-scale)

    def word():
        return r.choice(["", "é", "shared start ", "long " * 9]) + "x" * r.randrange(3) + r.choice(["", str(r.randrange(99))])

    number, point = maybe(between(-9, 9)), pa.struct([("x", pa.int32()), ("s", pa.string())])
    a_point = maybe(lambda: {"x": number(), "s": maybe(word)()})
    columns = {
        "bool": (pa.bool_(), lambda: r.random() < 0.5),
        **{f"i{n}": (getattr(pa, f"int{n}")(), between(-(2 ** (n - 1)), 2 ** (n - 1) - 1)) for n in (8, 16, 32, 64)},
        **{f"u{n}": (getattr(pa, f"uint{n}")(), between(0, 2**n - 1)) for n in (8, 16, 32, 64)},
        "f16": (pa.float16(), lambda: r.randint(-99, 99) / 4),
        "f32": (pa.float32(), r.random),
        "f64": (pa.float64(), r.random),
        "text": (pa.string(), word),
        "bytes": (pa.binary(), lambda: r.randbytes(r.randrange(5))),
        "fixed": (pa.binary(3), lambda: b"a" + r.randbytes(2)),
        "json": (pa.json_(), lambda: '{"a":1}'),
        "uuid": (pa.uuid(), lambda: uuid.UUID(int=r.getrandbits(128)).bytes),
        **{f"d{n}": (pa.decimal128(n, 2), digits(n, 2)) for n in (9, 18, 38)},
        "d60": (pa.decimal256(60, 5), digits(60, 5)),
        "date": (pa.date32(), between(-99999, 99999)),
        "time_ms": (pa.time32("ms"), between(0, 86_399_999)),
        **{f"time_{u}": (pa.time64(u), between(0, 86_400 * TICKS[u] - 1)) for u in ("us", "ns")},
        "at_ms": (pa.timestamp("ms", "UTC"), between(-62_135_596_800_000, 253_402_300_799_000)),
        "at_us": (pa.timestamp("us"), between(-(10**15), 10**15)),
        "at_ns": (pa.timestamp("ns", "Europe/Paris"), lambda: r.randint(-(10**15), 10**15) * 1000),
        "took": (pa.duration("s"), between(0, 9999)),
        "nothing": (pa.null(), lambda: None),
        "outer": (pa.struct([("inner", point), ("n", pa.int64())]), lambda: {"inner": a_point(), "n": number()}),
        "points": (pa.list_(point), some(a_point)),
        "grid": (pa.list_(pa.list_(pa.int64())), some(some(number))),
        "tags": (pa.map_(pa.string(), pa.list_(point)), lambda: [(k, some(a_point)()) for k in "abc"[: r.randrange(4)]]),
    }
    rows = 50
    table = pa.table({name: pa.array([maybe(make)() for _ in range(rows)], t) for name, (t, make) in columns.items()})
    table = table.append_column(pa.field("id", pa.int32(), nullable=False), pa.array(range(rows), pa.int32()))
    small_pages = {"data_page_size": 64, "write_batch_size": 9}
    delta = {c: "DELTA_BINARY_PACKED" for c in ("i8", "i32", "i64", "u32", "u64", "id", "grid.list.element.list.element")}
    split = {c: "BYTE_STREAM_SPLIT" for c in ("i32", "i64", "f16", "f32", "f64", "fixed", "d38")}
    for name, options in {
        "snappy": {"row_group_size": 32},
        "checksums": {"compression": "none", "use_dictionary": False, "write_page_checksum": True},
        "fallback": {"compression": "lz4", "dictionary_pagesize_limit": 100, "store_decimal_as_integer": True, **small_pages},
        "delta": {"compression": "zstd", "data_page_version": "2.0", "use_dictionary": False, **small_pages,
                  "column_encoding": {**delta, "text": "DELTA_BYTE_ARRAY", "fixed": "DELTA_BYTE_ARRAY", "bytes": "DELTA_LENGTH_BYTE_ARRAY", "bool": "RLE"}},
        "split": {"compression": "gzip", "use_dictionary": False, "column_encoding": split},
        "int96": {"compression": "brotli", "data_page_version": "2.0", "use_deprecated_int96_timestamps": True, "use_compliant_nested_type": False},
    }.items():
        pq.write_table(table, folder / f"all-{name}.parquet", write_statistics=False, **options)
    read(folder / "all-snappy.parquet", folder / "all.ndjson")

    squares = pa.table({"n": pa.array([None if i % 7 == 3 else i * i for i in range(12_000)], pa.int64())})
    pq.write_table(squares, folder / "squares.parquet", use_dictionary=False, column_encoding="DELTA_BINARY_PACKED", compression="zstd")


if sys.argv[1] == "write":
    write(pathlib.Path(sys.argv[2]))
else:
    for source in map(pathlib.Path, sys.argv[3:]):
        try:
            read(source, pathlib.Path(sys.argv[2], source.stem + ".ndjson"))
        except (pa.ArrowException, OSError) as refusal:
            print(f"{source.name}: {refusal}", file=sys.stderr)
