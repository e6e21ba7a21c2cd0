"""Sinks, and what happens to an output directory."""

import dataclasses
import datetime
import decimal
import os

import numpy
import pyarrow.parquet
import pytest
from support import emit_pair, keep, output_text, wait_until, words

import mapreduce
from mapreduce import InputError, StorageError, TaskError, emit, read, write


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
    ("\udcff", b"\xff"),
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


def test_pairs_that_fit_no_parquet_schema(inline, tmp_path):
    for shard_size in (1, "1MB"):
        with pytest.raises((TaskError, StorageError), match="one Parquet schema"):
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


def test_overwrite(run, file, tmp_path):
    out, path = tmp_path / "out", file("a b c")
    run(words, sum, 2, 8, "range", inputs=path, output=out)
    with pytest.raises(StorageError, match=r"not empty.*`overwrite`"):
        run(lambda line: 1 / 0, inputs=path, output=out)
    with pytest.raises(TaskError):
        run(words, lambda key, values: 1 / 0, inputs=path, output=write.tsv(out, overwrite=True))
    with pytest.raises(StorageError, match="holds the input"):
        run(words, sum, inputs=out, output=write.tsv(out, overwrite=True))
    assert (output_text(out), len(os.listdir(out))) == ("a\t1\nb\t1\nc\t1\n", 9)
    run(words, sum, 2, 2, inputs=file("z"), output=write.tsv(out, overwrite=True))
    assert (output_text(out), len(os.listdir(out))) == ("z\t1\n", 3)
    assert sorted(os.listdir(tmp_path)) == ["input.txt", "out"]


@pytest.mark.parametrize("name", ["thesis.txt", "part-00007", ".hidden", "_SUCCESS"])
def test_files_that_no_job_wrote_are_never_replaced(inline, file, tmp_path, name):
    inline(words, sum, 1, inputs=file("a"), output=tmp_path / "out")
    file("mine", f"out/{name}")
    with pytest.raises(StorageError, match="no part of an earlier job"):
        inline(words, sum, inputs=file("b"), output=write.tsv(tmp_path / "out", overwrite=True))
    assert (tmp_path / "out" / name).read_text() == "mine"


def test_an_output_that_is_a_file(inline, file):
    with pytest.raises(StorageError, match="Not a directory"):
        inline(words, sum, inputs=file("a"), output=file("mine", "out"))


def test_two_jobs_do_not_mix_in_one_output(file, tmp_path):
    gate, out = tmp_path / "gate", tmp_path / "out"
    late = mapreduce.submit(lambda line: wait_until(gate.exists) and emit("late", 1), inputs=file("x"), output=out)
    mapreduce.run(words, sum, inputs=file("early", "other"), output=out)
    gate.touch()
    with pytest.raises(StorageError, match="not empty"):
        late.result()
    assert output_text(out) == "early\t1\n"


def test_a_kill_while_publishing_leaves_no_success_and_the_next_job_mends_it(script, file, tmp_path, scratch):
    source = """
        import os, sys
        from mapreduce import read, run, write
        from support import die, words
        replace = os.replace
        if sys.argv[1] == "die":
            os.replace = lambda old, new: die() if new.endswith("part-00001") else replace(old, new)
        run(words, sum, 1, int(sys.argv[2]), inputs=read.items(sys.argv[1:2]), output=write.tsv("out", overwrite=True))
    """
    script.output(source, "old", 5)
    assert script.run(source, "die", 3).returncode == -9
    assert not (tmp_path / "out/_SUCCESS").exists()
    with pytest.raises(InputError, match="did not finish"):
        mapreduce.run(keep, inputs=tmp_path / "out")
    script.output(source, "new", 2)
    assert (output_text(tmp_path / "out"), len(os.listdir(tmp_path / "out"))) == ("new\t1\n", 3)
    wait_until(lambda: not os.listdir(scratch))


def test_earlier_parts_are_known_by_their_names_and_the_empty_marker(inline, file, tmp_path):
    sink = write.tsv(tmp_path / "out", overwrite=True, name="p{}")
    file("a\t1\n", "out/part-00000.gz")
    with pytest.raises(StorageError, match=r"part-00000\.gz"):
        inline(words, sum, 1, inputs=file("b"), output=sink)
    file("", "out/_SUCCESS")
    inline(words, sum, 1, inputs=file("b"), output=sink)
    assert {path.name: path.read_text() for path in (tmp_path / "out").iterdir()} == {"_SUCCESS": "", "p0": "b\t1\n"}
    assert list(inline(keep, inputs=read.files((tmp_path / "out").iterdir()))) == [(None, "b\t1\n")]


@pytest.mark.parametrize("shard_size", [1, "1MB"])
def test_parquet_columns_that_need_widening(inline, tmp_path, shard_size):
    winter, summer = (datetime.datetime.fromisoformat(f"2024-03-3{n}T12:00+0{n + 1}:00") for n in (0, 1))
    rows = [{"sum": decimal.Decimal("1.50"), "at": winter, "tags": {"a": 1}}, {"sum": 0, "at": summer, "tags": {}}]
    inline(keep, inputs=read.items(rows), output=write.parquet(tmp_path / "out"), shard_size=shard_size)
    assert pyarrow.parquet.read_table(tmp_path / "out")["value"].to_pylist() == [rows[0], rows[1] | {"tags": None}]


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
