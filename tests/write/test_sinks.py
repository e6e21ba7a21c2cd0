"""Sinks."""

import dataclasses
import datetime
import decimal
import io
import json
import os
from contextlib import redirect_stdout, suppress
from pathlib import Path

import numpy
import pyarrow.parquet
import pytest
from support import emit_pair, keep, output_text, records, words

import mapreduce
from mapreduce import InputError, TaskError, emit, read, write


@dataclasses.dataclass
class Row:
    n: int


@pytest.mark.parametrize(
    ("sink", "text"),
    [
        (write.tsv, "a\t[1, 2]\n"),
        (write.lines, "[1, 2]\n"),
        (write.jsonl, '{"key": "a", "value": [1, 2]}\n'),
        (str, "a\t[1, 2]\n"),
    ],
)
def test_text_sinks(run, tmp_path, sink, text):
    out = tmp_path / "deep/out"
    result = run(
        emit_pair, lambda key, values: list(values), 2, 2, inputs=read.items([("a", 1), ("a", 2)]), output=sink(out)
    )
    assert output_text(out) == text
    assert sorted(os.listdir(out)) == ["_SUCCESS", "part-00000", "part-00001"]
    assert result.paths == [f"{out}/part-00000", f"{out}/part-00001"]
    assert os.listdir(out.parent) == ["out"]


CELLS = [
    ("a\tb\nc\\d\r", b"a\\tb\\nc\\\\d\\r"),
    ("é 한", "é 한".encode()),
    (b"\xff\t", b"\xff\\t"),
    (-(2**63), b"-9223372036854775808"),
    (10**30, b"1" + b"0" * 30),
    (0, b"0"),
    (0.1, b"0.1"),
    (None, b"null"),
    (True, b"true"),
    (("é\t", 1), '["é\\t", 1]'.encode()),
    (datetime.date(2024, 2, 1), b"2024-02-01"),
    (frozenset([2, 1]), b"[1, 2]"),
    (numpy.float64(1.5), b"1.5"),
    (numpy.datetime64("2024-02-01T00:00:00.000000001"), b"2024-02-01T00:00:00.000000001"),
]


def test_tsv_cells(inline, tmp_path):
    pairs = [(cell, cell) for cell, _ in CELLS] + [(0, Row(1))]
    (path,) = inline(emit_pair, inputs=read.items(pairs), output=tmp_path / "out", shard_size="1MB").paths
    with open(path, "rb") as part:
        assert part.read() == b"".join(b"%s\t%s\n" % (text, text) for _, text in CELLS) + b'0\t{"n": 1}\n'


def test_a_value_with_no_json_form(inline, file, tmp_path):
    with pytest.raises(TaskError, match=r"line 1.*object cannot be written as JSON"):
        inline(lambda line: emit(1, object()), inputs=file("x"), output=tmp_path / "out")
    assert os.listdir(tmp_path) == ["input.txt"]


@pytest.mark.parametrize(("compression", "extension"), [("gzip", "gz"), ("bz2", "bz2"), ("xz", "xz"), ("zstd", "zst")])
def test_compressed_output_reads_back(inline, file, tmp_path, compression, extension):
    sink = write.jsonl(tmp_path / "out", name="n{}.jsonl", compression=compression)
    assert inline(words, sum, 1, 3, inputs=file("a"), output=sink).paths[0].endswith(f"/n0.jsonl.{extension}")
    assert list(inline(keep, inputs=read.jsonl(tmp_path / "out"))) == [(None, {"key": "a", "value": 1})]


def test_parquet_parts_have_one_schema(run, tmp_path):
    def rows(key, values):
        row = {"n": None}
        for row["n"] in {"a": [None, 1], "b": [2.5]}[key]:
            emit(key, row)

    by_letter = {"a": 1, "b": 2}
    result = run(
        words,
        rows,
        2,
        3,
        lambda key, n: by_letter[key],
        inputs=read.items("ab"),
        output=write.parquet(tmp_path / "out"),
    )
    assert len({pyarrow.parquet.read_schema(path) for path in result.paths}) == 1
    assert pyarrow.parquet.read_table(tmp_path / "out").to_pydict() == {
        "key": ["a", "a", "b"],
        "value": [{"n": None}, {"n": 1.0}, {"n": 2.5}],
    }


def test_parquet_rows_wait_in_tmp_dir(tmp_path):
    def mapper(n):
        for i in range(300):
            emit(i, "x" * 10_000)
        print(sum(path.stat().st_size for path in (tmp_path / "own").rglob("*.draft")))

    with redirect_stdout(io.StringIO()) as printed:
        mapreduce.run(mapper, inputs=read.items([1]), output=write.parquet(tmp_path / "out"), tmp_dir=tmp_path / "own")
    assert int(printed.getvalue()) > 2_000_000


def test_pairs_that_fit_no_parquet_schema(inline, tmp_path):
    for shard_size in (1, "1MB"):
        with pytest.raises(TaskError, match="one Parquet schema"):
            inline(keep, inputs=read.items([1, "a"]), output=write.parquet(tmp_path / "out"), shard_size=shard_size)
    assert os.listdir(tmp_path) == []


def test_a_sink_of_ones_own(run, file, tmp_path):
    class Shouted(write.Sink):
        def open(self, file):
            class Writer:
                def write(self, key, value):
                    file.write(key.upper().encode() * value)

                def close(self):
                    file.write(b"!")

            return Writer()

    run(words, sum, 1, inputs=file("a b a"), output=Shouted(tmp_path / "out"))
    assert output_text(tmp_path / "out") == "AAB!"


@pytest.mark.parametrize("shard_size", [1, "1MB"])
def test_parquet_columns_that_need_widening(inline, tmp_path, shard_size):
    winter, summer = (datetime.datetime.fromisoformat(f"2024-03-3{n}T12:00+0{n + 1}:00") for n in (0, 1))
    rows = [{"sum": decimal.Decimal("1.50"), "at": winter, "tags": {"a": 1}}, {"sum": 0, "at": summer, "tags": {}}]
    inline(keep, inputs=read.items(rows), output=write.parquet(tmp_path / "out"), shard_size=shard_size)
    assert pyarrow.parquet.read_table(tmp_path / "out")["value"].to_pylist() == [
        rows[0],
        rows[1] | {"tags": {"a": None}},
    ]


def test_a_report_replaces_only_a_report(inline, file, tmp_path):
    for _ in range(2):
        inline(words, sum, inputs=file("a"), report=tmp_path / "job.html")
    for report in (file("a"), file("<!doctype html>mine", "mine.html")):
        with pytest.raises(ValueError, match="is not a report"):
            inline(words, sum, inputs=file("a"), report=report)
    (tmp_path / "out").mkdir()
    with pytest.raises(ValueError, match="inside the output"):
        inline(words, sum, inputs=file("a"), output=tmp_path / "out", report=tmp_path / "out/job.html")


@pytest.mark.parametrize("options", [{"name": "same"}, {"name": "../{}"}, {"name": "_{}"}, {"compression": "zip"}])
def test_bad_sink_options(options):
    with pytest.raises(ValueError):
        write.tsv("out", **options)


def test_half_a_surrogate_pair(run, file, tmp_path):
    source = read.jsonl(file('"ok"\n"\\ud83d"\n"\\udcff"\n'))
    run(keep, inputs=source, output=write.jsonl(tmp_path / "json"))
    assert [json.loads(line)["value"] for line in output_text(tmp_path / "json").splitlines()] == [
        "ok",
        "\ud83d",
        "\udcff",
    ]
    with pytest.raises(TaskError, match=r"line 2: write.tsv cannot write the row .*surrogate"):
        run(keep, inputs=source, output=tmp_path / "out", n_mappers=1)
    with pytest.raises(TaskError, match=r"write.lines cannot write the pair with key 'k'") as caught:
        run(lambda text: emit("k", text), max, inputs=source, output=write.lines(tmp_path / "out"), skip_bad_records=5)
    assert "skip" not in str(caught.value).replace(str(tmp_path), "")


def test_undecodable_bytes_pass_through(inline, file, tmp_path):
    earlier = inline(words, sum, inputs=read.lines(file(b"\xff"), errors="surrogateescape"))
    for n, (source, errors) in enumerate([(earlier, None), (read.items([("\udcff", 1)]), "surrogateescape")]):
        (path,) = inline(emit_pair, sum, 1, inputs=source, output=write.tsv(tmp_path / str(n), errors=errors)).paths
        assert Path(path).read_bytes() == b"\xff\t1\n"


def test_a_flipped_bit_in_a_zstd_part_is_noticed(inline, tmp_path):
    lines = [f"{n * n:x}" for n in range(30)]
    sink = write.lines(tmp_path / "out", compression="zstd")
    part = Path(inline(keep, inputs=read.items(lines), output=sink, shard_size="1MB").paths[0])
    whole = part.read_bytes()
    for at in range(len(whole)):
        part.write_bytes(whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :])
        with suppress(InputError):
            assert records(part) == lines
