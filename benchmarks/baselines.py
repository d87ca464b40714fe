"""What a user would write without modelrank. Usage: baselines.py NAME FOLDER [SEGMENT_COLUMN] [--leverage|--poisson]

Polars has no log-gamma, so its Poisson likelihood leaves the factorial term out.
"""

import sys

name, files = sys.argv[1], f"{sys.argv[2]}/*.parquet"
keys = [*(argument for argument in sys.argv[3:] if not argument.startswith("--")), "model_id"]

if name == "polars":
    import polars as pl

    rows, y, fitted = pl.scan_parquet(files), pl.col("y"), pl.col("fitted")
    sums = {"n": pl.len(), "rss": ((y - fitted) ** 2).sum(), "variance": y.var()}
    if "--leverage" in sys.argv:
        sums["press"] = (((y - fitted) / (1 - pl.col("leverage"))) ** 2).sum()
    if "--poisson" in sys.argv:
        sums["deviance"] = 2 * (pl.when(y > 0).then(y * (y / fitted).log()).otherwise(0) - y + fitted).sum()
        sums["log_lik"] = (y * fitted.log() - fitted).sum()
    print(rows.group_by(keys).agg(**sums).collect().height)
elif name in ("duckdb", "checked"):
    import duckdb

    sums = ["count(*)", "sum((y - fitted) * (y - fitted))", "var_pop(y)"]
    if "--leverage" in sys.argv:
        sums.append("sum((y - fitted) * (y - fitted) / ((1 - leverage) * (1 - leverage)))")
    if "--poisson" in sys.argv:
        sums.append("2 * sum(case when y > 0 then y * ln(y / fitted) else 0 end - y + fitted)")
        sums.append("sum(y * ln(fitted) - fitted - lgamma(y + 1))")
    if name == "checked":
        sums += ["count(distinct row_id)", "sum(hash(row_id, y))"]
    print(len(duckdb.execute(f"select {', '.join(keys + sums)} from read_parquet(?) group by all", [files]).fetchall()))
else:
    sys.exit(f"There is no baseline {name}.")
