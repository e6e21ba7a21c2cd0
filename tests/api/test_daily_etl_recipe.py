"""The daily ETL recipe, as docs/recipes.md prints it, loses no order when rows come late or nights are rerun."""

import random
import re
from collections import Counter
from datetime import date
from decimal import Decimal

import pytest
from support import ROOT

from mapreduce import read

pytestmark = pytest.mark.slow

NAMES = {"1": "Ada", "2": "Bo"}
BAD_ROWS = ["1,99,2024-03-01,1,abc", "1,99,2024-03-01", "1,99,2024-03-01,1,", "1,99,2024-03-01,9,5"]


def recipe_for(paths):
    """Return the recipe's functions, followed by a run for each of these files."""
    section = (ROOT / "docs/recipes.md").read_text().split("## A table that grows each day\n")[1]
    functions = re.search(r"```python\n(.*?)\nfor path in", section, re.S)[1]
    return f"{functions}\nfor path in {paths!r}:\n    nightly(path)\n"


def test_late_rows_backfills_and_reruns_give_the_latest_version_of_every_order(script):
    rng, directory = random.Random(0), script.directory
    (directory / "customers.csv").write_text("id,name\n1,Ada\n2,Bo\n")
    versions, latest = Counter(), {}
    files = {"0.csv": BAD_ROWS}  # the first night has no good row
    for night in (1, 2, 3):
        lines = files[f"{night}.csv"] = BAD_ROWS[: night - 1]
        for id in rng.choices(range(10 * night), k=12):  # an order of any day so far
            versions[id] += 1
            day, customer = date(2024, 3, 1 + id // 10), rng.choice("12")
            amount = Decimal(rng.randrange(1000)) / (1 if night == 1 else 100)  # cents come only later
            latest[id] = (id, day, NAMES[customer], amount)
            lines.append(f"{id},{versions[id]},{day},{customer},{amount}")
        rng.shuffle(lines)
    for name, lines in files.items():
        (directory / name).write_text("\n".join(["id,version,day,customer,amount", *lines, ""]))

    script.output(recipe_for(["0.csv", "1.csv", "3.csv", "2.csv", "1.csv"]))

    orders = [(row["id"], row["day"], row["name"], row["amount"]) for row in read.parquet(directory / "orders")]
    assert sorted(orders) == sorted(latest.values())
    revenue = Counter()
    for _, day, name, amount in latest.values():
        revenue[day, name] += amount
    summary = [((row["day"], row["name"]), row["revenue"]) for row in read.parquet(directory / "summary")]
    assert sorted(summary) == sorted(revenue.items())
    for name, lines in files.items():
        rejects = [(row["place"], row["record"]) for row in read.csv(directory / "rejects" / name)]
        expected = [(f"{name}, line {at}", line) for at, line in enumerate(lines, 2) if line in BAD_ROWS]
        assert sorted(rejects) == sorted(expected)
