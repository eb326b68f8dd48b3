"""Writes the files with VARIANT and JSON columns that are kept beside this script, by DuckDB."""
import duckdb

db = duckdb.connect()
db.sql("""create table t as select * from (values
 (0, {'n':1,'s':'a','tags':['x','y'],'at':TIMESTAMPTZ '2026-01-02 10:00:00+00','price':12.50::DECIMAL(5,2)}::VARIANT),
 (1, {'n':9,'inner':{'ok':true,'items':[{'k':1},{'k':2}]},'day':DATE '2026-01-03'}::VARIANT),
 (2, {'n':'text','big':12345678901234567890.5::DECIMAL(30,1),'inf':'inf'::DOUBLE,'local':TIMESTAMP '2026-01-02 10:00:00',
      'id':'123e4567-e89b-12d3-a456-426614174000'::UUID}::VARIANT),
 (3, [1,2]::VARIANT), (4, 'plain'::VARIANT), (5, NULL::VARIANT)) v(id,v)""")
text = """('{"n":' || id || '}')"""
# DuckDB chooses what to shred in the first file. The second leaves members and whole values unshredded.
db.sql(f"copy (select id, v, {text} as t, {text}::JSON as j, [{text}::JSON] as js from t) to 'variant-duckdb.parquet'")
db.sql("copy t to 'variant-shredded.parquet' (shredding {v: 'STRUCT(n INTEGER, tags VARCHAR[], price DECIMAL(5,2))'})")
