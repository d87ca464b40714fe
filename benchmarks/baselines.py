"""What a user would write without modelrank. Usage: baselines.py NAME FOLDER [SEGMENT_COLUMN]"""

import sys

name, files, keys = sys.argv[1], f"{sys.argv[2]}/*.parquet", [*sys.argv[3:], "model_id"]

if name in ("polars", "floor"):
    import polars as pl

    rows = pl.scan_parquet(files)
    rss = ((pl.col("y") - pl.col("fitted")) ** 2).sum().alias("rss")
    query = rows.select(pl.sum("fitted")) if name == "floor" else rows.group_by(keys).agg(pl.len(), rss, pl.var("y"))
    print(query.collect().height)
elif name in ("duckdb", "checked"):
    import duckdb

    checks = ", count(distinct row_id), sum(hash(row_id, y))" if name == "checked" else ""
    sums = "count(*), sum((y - fitted) * (y - fitted)), var_pop(y)"
    print(
        len(
            duckdb.execute(
                f"select {', '.join(keys)}, {sums}{checks} from read_parquet(?) group by all", [files]
            ).fetchall()
        )
    )
elif name == "pandas":
    import pandas as pd
    from sklearn.metrics import r2_score

    frame = pd.read_parquet(sys.argv[2], columns=[*keys, "y", "fitted"])
    print(len(frame.groupby(keys).apply(lambda rows: r2_score(rows.y, rows.fitted))))
else:
    sys.exit(f"There is no baseline {name}.")
