"""Where is a word said? usage: query.py OUT WORD"""

import sys

import duckdb

QUERY = """
SELECT path, round(words.start_time, 1) AS seconds, segments.text
FROM read_parquet($words) AS words
JOIN read_parquet($segments) AS segments USING (path, channel, segment)
WHERE term = lower($word)
ORDER BY path, seconds
"""

out, word = sys.argv[1:]
tables = {table: f"{out}/{table}/*.parquet" for table in ("words", "segments")}
duckdb.sql(QUERY, params={**tables, "word": word}).show(max_width=140)
