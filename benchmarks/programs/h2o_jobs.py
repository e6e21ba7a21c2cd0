"""Answers one question of the suite `h2o`:  h2o_jobs.py duckdb|ours QUESTION INPUT OUTPUT [OPTION=VALUE...]"""

import os
import sys

SQL = {
    "g1": "SELECT id1, sum(v1) v1 FROM g GROUP BY ALL",
    "g2": "SELECT id1, id2, sum(v1) v1 FROM g GROUP BY ALL",
    "g3": "SELECT id3, sum(v1) v1, avg(v3) v3 FROM g GROUP BY ALL",
    "g4": "SELECT id4, avg(v1) v1, avg(v2) v2, avg(v3) v3 FROM g GROUP BY ALL",
    "g5": "SELECT id6, sum(v1) v1, sum(v2) v2, sum(v3) v3 FROM g GROUP BY ALL",
    "g6": "SELECT id4, id5, median(v3) median, stddev(v3) std FROM g GROUP BY ALL",
    "g7": "SELECT id3, max(v1) - min(v2) spread FROM g GROUP BY ALL",
    "g8": "SELECT id6, unnest(max(v3, 2)) v3 FROM g GROUP BY id6",
    "g9": "SELECT id2, id4, corr(v1, v2) ** 2 r2 FROM g GROUP BY ALL",
    "g10": "SELECT id1, id2, id3, id4, id5, id6, sum(v3) v3, count(*) n FROM g GROUP BY ALL",
    "j1": "SELECT x.*, r.id4 id4_r, v2 FROM x JOIN small r USING (id1)",
    "j2": "SELECT x.*, r.id1 id1_r, r.id4 id4_r, r.id5 id5_r, v2 FROM x JOIN medium r USING (id2)",
    "j3": "SELECT x.*, r.id1 id1_r, r.id4 id4_r, r.id5 id5_r, v2 FROM x LEFT JOIN medium r USING (id2)",
    "j4": "SELECT x.*, r.id1 id1_r, r.id2 id2_r, r.id4 id4_r, v2 FROM x JOIN medium r USING (id5)",
    "j5": "SELECT x.*, r.id1 id1_r, r.id2 id2_r, r.id4 id4_r, r.id5 id5_r, r.id6 id6_r, v2 "
    "FROM x JOIN big r USING (id3)",
}


def ask_duckdb(question, folder, out):
    import duckdb

    duckdb.sql("SET threads=2")
    for name in ("g",) if question[0] == "g" else ("x", "small", "medium", "big"):
        duckdb.sql(f"CREATE VIEW {name} AS FROM '{folder}/{name}.parquet'")
    duckdb.sql(f"COPY ({SQL[question]}) TO '{out}'")


def squared_correlation(group):
    """Return it from the variances of two fields and of their sum. It is NaN, as in DuckDB, if one is constant."""
    if not group["var1"] or not group["var2"]:
        return float("nan")
    covariance = (group["var_of_sum"] - group["var1"] - group["var2"]) / 2
    return covariance**2 / (group["var1"] * group["var2"])


def ask_ours(question, folder, out, **options):
    from mapreduce import Dataset, agg, read

    g, x, small, medium, big = (
        Dataset(read.parquet(f"{folder}/{name}.parquet"), n_mappers=2, **options)
        for name in ("g", "x", "small", "medium", "big")
    )
    chains = {
        "g1": g.group_by("id1").agg(v1=agg.sum("v1")),
        "g2": g.group_by("id1", "id2").agg(v1=agg.sum("v1")),
        "g3": g.group_by("id3").agg(v1=agg.sum("v1"), v3=agg.mean("v3")),
        "g4": g.group_by("id4").agg(v1=agg.mean("v1"), v2=agg.mean("v2"), v3=agg.mean("v3")),
        "g5": g.group_by("id6").agg(v1=agg.sum("v1"), v2=agg.sum("v2"), v3=agg.sum("v3")),
        "g6": g.group_by("id4", "id5").agg(median=agg.median("v3"), std=agg.std("v3")),
        "g7": g.group_by("id3")
        .agg(high=agg.max("v1"), low=agg.min("v2"))
        .map(lambda group: {"id3": group["id3"], "spread": group["high"] - group["low"]}),
        "g8": g.group_by("id6")
        .agg(largest=agg.top(2, field="v3"))
        .flat_map(lambda group: [{"id6": group["id6"], "v3": v3} for v3 in group["largest"]]),
        "g9": g.assign(both=lambda row: row["v1"] + row["v2"])
        .group_by("id2", "id4")
        .agg(var1=agg.var("v1"), var2=agg.var("v2"), var_of_sum=agg.var("both"))
        .assign(r2=squared_correlation)
        .select("id2", "id4", "r2"),
        "g10": g.group_by("id1", "id2", "id3", "id4", "id5", "id6").agg(v3=agg.sum("v3"), n=agg.count()),
        "j1": x.join(small, "id1", broadcast=True, suffix="_r"),
        "j2": x.join(medium, "id2", broadcast=True, suffix="_r"),
        "j3": x.join(medium, "id2", "left", broadcast=True, suffix="_r"),
        "j4": x.join(medium, "id5", broadcast=True, suffix="_r"),
        "j5": x.join(big, "id3", suffix="_r"),
    }
    chains[question].write(out)


if __name__ == "__main__":
    tool, question, folder, out, *settings = sys.argv[1:]
    os.makedirs(out)
    ask = ask_duckdb if tool == "duckdb" else ask_ours
    ask(question, folder, f"{out}/out.parquet", **dict(setting.split("=") for setting in settings))
