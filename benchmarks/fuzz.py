"""The suite `fuzz`: feed mutated bytes to the decoders, the CSV scanner, the merge and the run-file reader.

They are built with AddressSanitizer, by GCC or by a wrapper of it that CC names.
Any exception is a fair answer to such input. A crash, or a report from the sanitizer, is not.
Blocks are mutated both before their checksums are made, so that the parser sees the damage, and after.
"""

import dataclasses
import datetime
import decimal
import itertools
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
import uuid
from collections import Counter, namedtuple
from pathlib import Path

import numpy

Point = namedtuple("Point", "x y")
Box = dataclasses.make_dataclass("Box", ["content"], frozen=True)
KEYS = [
    "",
    "a",
    "a\0b",
    "é" * 20,
    b"\0\xff",
    None,
    0,
    -300,
    2**70,
    1.5,
    -0.25,
    True,
    ("a\0", (1, b""), 2.5),
    Point(1, ""),
    (datetime.date.max, datetime.datetime.min, uuid.UUID(int=255)),
]
VALUES = [*KEYS, 2**40, [1, [2, [3]]], {"name": "x" * 40, 1: {}}, Box(Point(None, [0.5])), "z" * 70_000]
VALUES += [decimal.Decimal("-1.5"), decimal.Decimal("1" * 30), datetime.datetime.now(datetime.UTC), datetime.date.max]
VALUES += [datetime.time(1), datetime.timedelta(-1, 1, 1), uuid.UUID(int=1)]
VALUES += [[{"a": n, "long name": {n}, "é" * 9: Counter(a=n)} for n in range(3)], numpy.arange(3), numpy.float32(1)]
CSV = ["1,-2.50,2024-02-29\n", 'é,"a ""b""\r\nc",\r\n', f",,{'9' * 40}\n", "\n", '1e5,.5,"', "7\n", '"",,\r', "#! a\n"]
CSV += [
    '"1.234.567,5", 0.30000000000000004,"12\xa0345"\n',
    "a\\,\\\nb¦true¦NA\n",
    "1,234,5,,\n",
    f"-{'7' * 30}.5e-3,nan\n",
]
CSV += ["2024-02-29T23:59:59.123456789+01:30,23:59:59.5,3 September 24 11:59 PM\n", "31/12/2024 0:1:2.3Z,1-Jan-2024\n"]
CSV_KINDS = "raw", "str", "int", "float", "Decimal", "bool", "date", "datetime", "time"
CSV_FORMATS = None, None, "%d %B %y %I:%M %p", "%d/%m/%Y %H:%M:%S.%f%z", "%d-%b-%Y", "%"


def build_and_rerun(seconds):
    """Build the sanitized module, fuzz it in a new process, and return that one's exit status.

    The build is in a copy of the checkout, so that the module in use stays as it is.
    """
    root = Path(__file__).parent.parent
    with tempfile.TemporaryDirectory() as copy:
        shutil.copytree(root / "mapreduce", f"{copy}/mapreduce", ignore=shutil.ignore_patterns("*.so"))
        for name in ("setup.py", "pyproject.toml", "README.md", "LICENSE"):
            shutil.copy(root / name, copy)
        flags = {
            "CC": os.environ.get("CC", "gcc"),
            "CFLAGS": "-O1 -g -fsanitize=address",
            "MAPREDUCE_REQUIRE_COMPILED": "1",
        }
        subprocess.run(
            [sys.executable, "setup.py", "-q", "build_ext", "--inplace"], cwd=copy, env=os.environ | flags, check=True
        )
        runtime = subprocess.check_output(["gcc", "-print-file-name=libasan.so"], text=True).strip()
        env = {"LD_PRELOAD": runtime, "PYTHONMALLOC": "malloc", "PYTHONPATH": copy, "ASAN_OPTIONS": "detect_leaks=0"}
        return subprocess.run([sys.executable, __file__, str(seconds)], env=os.environ | env).returncode


def mutate(rng, data):
    data = bytearray(data)
    for _ in range(rng.choice([0, 1, 1, 2, 5])):
        at = rng.randrange(min(len(data), rng.choice([30, 300, 10**6])) + 1)
        byte = rng.choice([0, 1, 0x7F, 0xFF, rng.randrange(0x80, 0xA0), rng.randrange(256)])
        data[at : at + rng.choice([0, 1, 1, 1, 3, 10**6])] = bytes([byte]) * rng.choice([0, 1, 1, 1, 9, 300])
    return bytes(data)


def fuzz(seconds, directory):
    import fuzz_columns
    import fuzz_partials
    import fuzz_tables

    from mapreduce._encoding.class_table import ClassTable
    from mapreduce._encoding.runfile import RunWriter
    from mapreduce._fs.files import NewFile
    from mapreduce._native import _compiled
    from mapreduce._shuffle import merging
    from mapreduce.read._csv.dialect import Dialect
    from mapreduce.read._spelling import Spelling

    assert b"__asan_report" in Path(_compiled.__file__).read_bytes()
    rng, table, outcomes = random.Random(1), ClassTable([Point, Box, int, set, Counter, numpy.ndarray]), Counter()
    table.loads = bytes  # a mutated pickle is the standard library's to survive, and could run anything
    table.resolve = lambda reference: table.classes[int(reference)]
    codec = _compiled.Codec(table)

    class Vandal(RunWriter):
        def write_block(self, partition, first_key, records):
            return super().write_block(partition, first_key, mutate(rng, records) if rng.random() < 0.2 else records)

        def write_large_value(self, value):
            super().write_large_value(mutate(rng, value))

    def decode():
        codec.decode(mutate(rng, codec.encode(rng.choice(VALUES))))

    def decode_key():
        codec.decode_key(mutate(rng, codec.encode_key(rng.choice(KEYS))), b"")

    def scan_csv():
        text = mutate(rng, "".join(rng.choices(CSV, k=rng.randrange(5))).encode()).decode(errors="replace")
        marks = [
            rng.choice(choices) for choices in (",,,¦", ('"', '"', None), ("\\", None), ("#!", None), (False, True))
        ]
        cells = _compiled.CsvCells(text, Dialect(*marks), rng.choice([0, 1, 3, 3]), rng.random() < 0.2)
        if rng.random() < 0.3:
            cells.drop(cells.doubtful)
        cells.line_numbers(1), cells.widths(), cells.lists([]), [cells.row_text(row) for row in range(cells.rows)]
        cache = _compiled.CellCache(len(text))
        number_marks = rng.choice([(".", None), (",", "."), (".", " ")])
        spelling = Spelling(rng.choice([(), ("NA", "")]), *number_marks, rng.choice(CSV_FORMATS))
        for kind in CSV_KINDS:  # also of a block that it gave up on
            parser, column = _compiled.CellParser(kind, spelling), rng.randrange(4)
            values, misses = parser.values(cells, column, cache)
            cells.lists([values]), cells.texts(column, misses), cells.rows_that_may_split_a_number(column, 2, True)
            parser.check(cells, column), parser.extremes(cells, column), parser.forms(cells, column)
            parser.buffers(cells, column, rng.choice([0, 6, 9, 38]), rng.choice([18, 38]))

    def merge():
        writers = []

        def new_run():
            writers.append(Vandal(NewFile(f"{directory}/{len(writers)}"), 1, block_size=rng.choice([50, 5000])))
            return writers[-1]

        for path in Path(directory).iterdir():
            path.unlink()
        partitioner = rng.choice([None, lambda key, n: 0])
        buffer = _compiled.Buffer(codec, rng.choice([1500, 10**6]), 1, new_run, partitioner)
        for _ in range(rng.randrange(1, 30)):
            pair = rng.choice(KEYS), rng.choice([1, 300, rng.choice(VALUES)])
            for _ in range(rng.choice([1, 3])):
                buffer.add(*pair)
        buffer.finish()
        runs = [writer.run for writer in writers]
        if rng.random() < 0.2:
            Path(runs[0].path).write_bytes(mutate(rng, Path(runs[0].path).read_bytes()))
        keys = rng.choice([merging.EVERYTHING, (b"\x0c", b"\x21")])
        merger = _compiled.Merger(merging.open_segments(merging.range_spans(runs, keys), 0), codec, *keys)
        way = rng.randrange(5)
        if way == 0:
            merger.copy_to(new_run())
        elif way == 1:
            merger.next_batch()
        elif way == 4:
            sides = _compiled.JoinInputBuilder(codec, 10**7), [1, len(runs)]
            _compiled.reduce_groups(merger, lambda key, a, b: [*a[:40], *b[:40]] and None, None, None, *sides)
        else:
            # A damaged repeat can count to 2**63, so values are not read to their end.
            _compiled.reduce_groups(merger, lambda key, values: [*itertools.islice(values, 40 * (way - 2))] and None)

    merges = [merge, *fuzz_partials.targets(rng, mutate, directory) * 5]
    quick_targets = [decode, decode_key, scan_csv, *fuzz_columns.targets(rng, mutate)]
    quick_targets += fuzz_tables.targets(rng, mutate, codec)
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        for target in quick_targets * 20 + merges:
            try:
                target()
                outcomes[target.__name__, "accepted"] += 1
            except Exception:
                outcomes[target.__name__, "refused"] += 1
    for (target, outcome), number in sorted(outcomes.items()):
        print(f"{target:<26}{outcome:<9}{number:>12,}")
    print("no crash, and no report from AddressSanitizer")


def main(bench):
    status = build_and_rerun(bench.options.seconds)
    if status:
        sys.exit(status)


if __name__ == "__main__":  # the process that `build_and_rerun` starts
    with tempfile.TemporaryDirectory() as scratch:
        fuzz(float(sys.argv[1]), scratch)
