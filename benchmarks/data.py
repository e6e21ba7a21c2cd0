"""The benchmarks' inputs: the same bytes for the same size, made once and kept.

text.txt      lines of twelve words that follow Zipf's law, from a vocabulary of a million
clicks.tsv    user, time, URL and size; about ten rows for each user, in no order
records.txt   lines of 100 bytes: a random key of ten characters, and a payload
clicks.csv, clicks.jsonl   the clicks again, with named fields
links.tsv     200,000 links among 20,000 pages, whatever the size
readings.txt  station;temperature, for 400 stations
SHAPE.csv, .jsonl, .parquet, .txt   a table of shapes.py, such as orders.csv, with the same rows in each format
orders-by-country/   the orders as Parquet, in a folder for each country
customers.csv id, name and segment, for a tenth as many rows as orders
docs.jsonl    id, language, URL and a text of about 1 KB, one in six of which repeats an earlier one
NAME.gz, .zst, .bz2, .xz, .zip, .utf16   another input, compressed as one stream or in another encoding
docs-gz/, docs-zst/, docs-bz2/   docs.jsonl in sixteen compressed files
tpch/         from tpchgen-cli, at a scale factor of 1 for 200 MB
small/        text.txt's lines in 10,000 files
words-files/  words.txt in files of 10 KB
"""

import itertools
import json
import random
import shutil
import string
import subprocess
import sys
import zipfile
from collections.abc import Iterator
from pathlib import Path

from shapes import QUERIES, word

_LINES = 10_000
_COPY_OPTIONS = {
    ".csv": "FORMAT csv",
    ".jsonl": "FORMAT json",
    ".parquet": "FORMAT parquet",
    ".txt": "FORMAT csv, HEADER false",
}
_FIELDS = ("user", "time", "url", "size")


def _text(rng: random.Random, size: int) -> Iterator[str]:
    def ranked_word(rank: int) -> str:
        letters = rng.choices(string.ascii_lowercase, k=2 + min(9, rank.bit_length() // 2))
        return "".join(letters) + "é" * (rank % 97 == 0)

    ranks = range(1, 1_000_001)
    vocabulary = [ranked_word(rank) for rank in ranks]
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


def _readings(rng: random.Random, size: int) -> Iterator[str]:
    stations = [f"{word(rng, rng.randint(3, 18)).title()}{'' if n % 15 else 'ü'}{n}" for n in range(400)]
    while True:
        yield "".join(f"{station};{rng.randint(-300, 450) / 10}\n" for station in rng.choices(stations, k=_LINES))


def _customers(rng: random.Random, size: int) -> Iterator[str]:
    yield "id,name,segment\n"
    for n in range(max(1, size // 600)):
        yield f"{n},{word(rng, 6).title()} {word(rng, 8).title()},{rng.choice('ABCDE')}\n"


def _docs(rng: random.Random, size: int) -> Iterator[str]:
    ranks = range(1, 50_001)
    words = [word(rng, 2 + rank.bit_length() // 2) + ("" if rank % 997 else "é") for rank in ranks]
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


def _pack(source: Path, targets: list[Path], extension: str) -> None:
    from xopen import xopen

    level, size = {"gz": 6, "zst": 3, "bz2": 9, "xz": 1}[extension], source.stat().st_size
    with open(source, "rb") as plain:
        for number, target in enumerate(targets, 1):
            with xopen(target, "wb", level, threads=0, format=extension) as packed:
                while (left := size * number // len(targets) - plain.tell()) > 0:
                    packed.write(plain.read(min(left, 1 << 20)) + plain.readline())


def _copy_query(query: str, target: Path, options: str) -> None:
    import duckdb

    with duckdb.connect() as database:
        database.sql(f"SET enable_progress_bar = false; COPY ({query}) TO '{target}' ({options})")


def make(root: Path, name: str, megabytes: float) -> Path:
    """Return the path of an input, which is made if it is missing."""
    path = root / f"{megabytes:g}mb" / name
    size = round(megabytes * 10**6)
    if path.exists():
        return path
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f"{name}.draft")
    if name == "small":
        draft.mkdir(exist_ok=True)
        lines = make(root, "text.txt", megabytes).read_bytes().splitlines(keepends=True)
        for n in range(10_000):
            (draft / f"{n:05}.txt").write_bytes(
                b"".join(lines[len(lines) * n // 10_000 : len(lines) * (n + 1) // 10_000])
            )
    elif name == "words-files":
        draft.mkdir(exist_ok=True)
        with open(make(root, "words.txt", megabytes), "rb") as file:
            for number, lines in enumerate(iter(lambda: file.readlines(10_000), [])):
                (draft / f"{number:05}.txt").write_bytes(b"".join(lines))
    elif name == "orders-by-country":
        orders = make(root, "orders.parquet", megabytes)
        _copy_query(f"FROM '{orders}'", draft, "FORMAT parquet, PARTITION_BY country, OVERWRITE")
    elif name == "orders.parquet":
        import pyarrow.csv
        import pyarrow.parquet

        pyarrow.parquet.write_table(pyarrow.csv.read_csv(make(root, "orders.csv", megabytes)), draft, 128 << 10)
    elif path.stem in QUERIES:
        _copy_query(QUERIES[path.stem](size), draft, _COPY_OPTIONS[path.suffix])
    elif path.suffix in (".gz", ".zst", ".bz2", ".xz"):
        _pack(make(root, path.stem, megabytes), [draft], path.suffix[1:])
    elif path.suffix == ".zip":
        with zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            archive.write(make(root, path.stem, megabytes), path.stem)
    elif path.suffix == ".utf16":
        with (
            open(make(root, path.stem, megabytes), encoding="utf-8") as plain,
            open(draft, "w", encoding="utf-16") as wide,
        ):
            shutil.copyfileobj(plain, wide)
    elif name.startswith("docs-"):
        draft.mkdir(exist_ok=True)
        _pack(make(root, "docs.jsonl", megabytes), [draft / f"{n:02}.jsonl.{name[5:]}" for n in range(16)], name[5:])
    elif name == "tpch":
        generator = Path(sys.executable).with_name("tpchgen-cli")
        subprocess.check_call([generator, "parquet", f"-s{megabytes / 200}", "--tables=lineitem", "-o", draft])
    else:
        with open(draft, "wb") as out:
            for block in _MAKERS[name](random.Random(1), size):
                out.write(block.encode())
                if out.tell() >= size:
                    break
    return draft.rename(path)
