"""The suite `daily_table`: replace one day of a partitioned table and add the next, in tables of growing size."""

import datetime
import shutil
import tempfile
import time
from pathlib import Path
from statistics import median

from mapreduce import emit, read, run, write

FIRST_DAY = datetime.date(2000, 1, 1)
ROWS_A_DAY = 1000


def day(number):
    return FIRST_DAY + datetime.timedelta(number)


def write_days(table, format, numbers):
    """Write these days' partitions, in this process, so that starting workers is no part of the time."""

    def rows_of(number):
        for shop in range(ROWS_A_DAY):
            emit(None, {"day": day(number), "shop": shop, "amount": shop / 4})

    output = write.table(table, format, partition_by="day", overwrite="partitions")
    return run(rows_of, inputs=read.items(numbers), output=output, backend="inline").paths


def grow(table, days):
    """Make a table as long as this, with copies of its first day."""
    for number in range(1, days):
        folder = table / f"day={day(number)}"
        if not folder.exists():
            shutil.copytree(table / f"day={FIRST_DAY}", folder)


def main(bench):
    sizes = [10, 100, bench.size(1000, tiny=101), bench.size(10_000, tiny=102)]
    repeats = bench.options.repeats or bench.size(5, tiny=1)
    bench.options.data.mkdir(parents=True, exist_ok=True)
    for format in ("parquet", "csv"):
        print(f"{format}, two days of {ROWS_A_DAY:,} rows each")
        with tempfile.TemporaryDirectory(dir=bench.options.data) as directory:
            table = Path(directory, "table")
            for _ in range(2):  # the second loads the modules that an update needs
                write_days(table, format, [0])
            for days in sizes:
                grow(table, days)
                seconds = []
                for _ in range(repeats):
                    began = time.perf_counter()
                    paths = write_days(table, format, [days - 1, days])
                    seconds.append(time.perf_counter() - began)
                    assert len(paths) == 2 and len(list(table.glob("day=*"))) == days + 1
                    shutil.rmtree(Path(paths[1]).parent)
                print(f"  in a table of {days:>6,} days  {median(seconds) * 1000:6.0f} ms")
