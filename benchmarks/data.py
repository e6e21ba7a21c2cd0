"""The benchmarks' inputs: the same bytes for the same size, made once and kept.

text.txt      lines of twelve words that follow Zipf's law, from a vocabulary of a million
clicks.tsv    user, time, URL and size; about ten rows for each user, in no order
records.txt   lines of 100 bytes: a random key of ten characters, and a payload
clicks.csv, clicks.jsonl   the clicks again, with named fields
links.tsv     200,000 links among 20,000 pages, whatever the size
readings.txt  station;temperature, for 400 stations
orders.csv, orders.parquet   id, customer, day, country, status, amount and a note, one in fifty of which is quoted
wide.csv, wide.parquet   a hundred columns of numbers and short texts, for an eighth as many rows
customers.csv id, name and segment, for a tenth as many rows
docs.jsonl    id, language, URL and a text of about 1 KB, one in six of which repeats an earlier one
docs.jsonl.gz, .zst, .bz2   the same as one stream; docs-gz/ and so on hold it in sixteen files
tpch/         from tpchgen-cli, at a scale factor of 1 for 200 MB
small/        text.txt's lines in 10,000 files
"""

import itertools
import json
import random
import string
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

_LINES = 10_000
_FIELDS = ("user", "time", "url", "size")


def _text(rng: random.Random, size: int) -> Iterator[str]:
    def word(rank: int) -> str:
        letters = rng.choices(string.ascii_lowercase, k=2 + min(9, rank.bit_length() // 2))
        return "".join(letters) + "é" * (rank % 97 == 0)

    ranks = range(1, 1_000_001)
    vocabulary = [word(rank) for rank in ranks]
    weights = list(itertools.accumulate(rank**-1.15 for rank in ranks))
    while True:
        drawn = rng.choices(vocabulary, cum_weights=weights, k=12 * _LINES)
        yield "".join(" ".join(drawn[at : at + 12]) + "\n" for at in range(0, len(drawn), 12))


def _clicks(rng: random.Random, size: int) -> Iterator[list[tuple[str, int, str, int]]]:
    users, pick = max(1, size // 420), rng.randrange
    while True:
        yield [
            (f"u{pick(users):08d}", 1_700_000_000 + pick(86_400), f"/item/{pick(50_000)}", pick(200, 90_000))
            for _ in range(_LINES)
        ]


def _tsv(rng: random.Random, size: int) -> Iterator[str]:
    return ("".join("\t".join(map(str, row)) + "\n" for row in rows) for rows in _clicks(rng, size))


def _csv(rng: random.Random, size: int) -> Iterator[str]:
    yield ",".join(_FIELDS) + "\n"
    yield from (block.replace("\t", ",") for block in _tsv(rng, size))


def _jsonl(rng: random.Random, size: int) -> Iterator[str]:
    for rows in _clicks(rng, size):
        yield "".join(json.dumps(dict(zip(_FIELDS, row, strict=True))) + "\n" for row in rows)


def _records(rng: random.Random, size: int) -> Iterator[str]:
    alphabet = string.ascii_letters + string.digits
    while True:
        yield "".join(f"{''.join(rng.choices(alphabet, k=10))} {rng.getrandbits(352):088x}\n" for _ in range(_LINES))


def _three_lines(rng: random.Random, size: int) -> Iterator[str]:
    yield "to be\nor not\nto be\n"


def _links(rng: random.Random, size: int) -> Iterator[str]:
    yield "".join(f"{n % 20_000}\t{rng.randrange(20_000)}\n" for n in range(200_000))


def _word(rng: random.Random, length: int) -> str:
    return "".join(rng.choices(string.ascii_lowercase, k=length))


def _readings(rng: random.Random, size: int) -> Iterator[str]:
    stations = [f"{_word(rng, rng.randint(3, 18)).title()}{'' if n % 15 else 'ü'}{n}" for n in range(400)]
    while True:
        yield "".join(f"{station};{rng.randint(-300, 450) / 10}\n" for station in rng.choices(stations, k=_LINES))


def _customers(rng: random.Random, size: int) -> Iterator[str]:
    yield "id,name,segment\n"
    for n in range(max(1, size // 600)):
        yield f"{n},{_word(rng, 6).title()} {_word(rng, 8).title()},{rng.choice('ABCDE')}\n"


def _docs(rng: random.Random, size: int) -> Iterator[str]:
    ranks = range(1, 50_001)
    words = [_word(rng, 2 + rank.bit_length() // 2) + ("" if rank % 997 else "é") for rank in ranks]
    weights = list(itertools.accumulate(rank**-1.1 for rank in ranks))
    for n in itertools.count():
        own = random.Random(n if n % 6 < 5 else rng.randrange(n))  # a seed stands for a text, so none need be kept
        text = " ".join(own.choices(words, cum_weights=weights, k=own.randint(20, 320)))
        document = {"id": n, "lang": rng.choice(["en", "en", "en", "de", "fr"]), "url": f"/page/{n}", "text": text}
        yield json.dumps(document, ensure_ascii=False) + "\n"


_MAKERS = {
    "readings.txt": _readings,
    "customers.csv": _customers,
    "docs.jsonl": _docs,
    "links.tsv": _links,
    "text.txt": _text,
    "clicks.tsv": _tsv,
    "clicks.csv": _csv,
    "clicks.jsonl": _jsonl,
    "records.txt": _records,
    "three.txt": _three_lines,
}


def pick(choices: int, column: int) -> str:
    """Return SQL for a number below `choices`, which looks random and depends only on `id` and the column."""
    return f"(hash(id * 128 + {column}) % {choices})::BIGINT"


def _orders(size: int) -> str:
    rng = random.Random(1)
    countries = [f"{_word(rng, 2).upper()}{n}" for n in range(50)]
    notes = [("{} {}" if n % 50 else "{}, {}").format(_word(rng, 7), _word(rng, 9)) for n in range(5000)]
    return f"""
        SELECT
            id,
            {pick(max(1, size // 600), 1)} AS customer,
            make_date(2025, 1 + {pick(12, 2)}, 1 + {pick(28, 3)}) AS day,
            {countries}[1 + {pick(50, 4)}] AS country,
            ['open', 'paid', 'sent', 'void'][1 + {pick(4, 5)}] AS status,
            (100 + {pick(89_900, 6)}) * 0.01 AS amount,
            {notes}[1 + {pick(5000, 7)}] AS note
        FROM range({size // 60}) AS ids(id)
    """


def _wide(size: int) -> str:
    cells = []
    for n in range(0, 100, 4):
        cells += [f"{pick(90_000, n)} / 100", pick(5000, n + 1), f"'k' || {pick(300, n + 2)}", pick(2, n + 3)]
    columns = ", ".join(f"{cell} AS c{n}" for n, cell in enumerate(cells))
    return f"SELECT {columns} FROM range({size // 480}) AS ids(id)"


# These are made by DuckDB, which is ten times as fast as a loop.
_QUERIES = {"orders.csv": _orders, "wide.csv": _wide, "wide.parquet": _wide}


def _pack(source: Path, targets: list[Path], extension: str) -> None:
    from xopen import xopen

    level, size = {"gz": 6, "zst": 3, "bz2": 9}[extension], source.stat().st_size
    with open(source, "rb") as plain:
        for number, target in enumerate(targets, 1):
            with xopen(target, "wb", level, threads=0, format=extension) as packed:
                while (left := size * number // len(targets) - plain.tell()) > 0:
                    packed.write(plain.read(min(left, 1 << 20)) + plain.readline())


def make(root: Path, name: str, megabytes: int) -> Path:
    path = root / f"{megabytes}mb" / name
    if path.exists():
        return path
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_suffix(".draft")
    if name == "small":
        draft.mkdir(exist_ok=True)
        lines = make(root, "text.txt", megabytes).read_bytes().splitlines(keepends=True)
        for n in range(10_000):
            (draft / f"{n:05}.txt").write_bytes(
                b"".join(lines[len(lines) * n // 10_000 : len(lines) * (n + 1) // 10_000])
            )
    elif name in _QUERIES:
        import duckdb

        duckdb.connect().sql(f"COPY ({_QUERIES[name](megabytes * 10**6)}) TO '{draft}' (FORMAT {path.suffix[1:]})")
    elif name == "orders.parquet":
        import pyarrow.csv
        import pyarrow.parquet

        pyarrow.parquet.write_table(pyarrow.csv.read_csv(make(root, "orders.csv", megabytes)), draft, 128 << 10)
    elif name.startswith("docs.jsonl."):
        _pack(make(root, "docs.jsonl", megabytes), [draft], path.suffix[1:])
    elif name.startswith("docs-"):
        draft.mkdir(exist_ok=True)
        _pack(make(root, "docs.jsonl", megabytes), [draft / f"{n:02}.jsonl.{name[5:]}" for n in range(16)], name[5:])
    elif name == "tpch":
        generator = Path(sys.executable).with_name("tpchgen-cli")
        subprocess.check_call([generator, "parquet", f"-s{megabytes / 200}", "--tables=lineitem", "-o", draft])
    else:
        with open(draft, "wb") as out:
            for block in _MAKERS[name](random.Random(1), megabytes * 10**6):
                out.write(block.encode())
                if out.tell() >= megabytes * 10**6:
                    break
    return draft.rename(path)
