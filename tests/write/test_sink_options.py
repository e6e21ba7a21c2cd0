"""A sink's options are checked before any work, and its errors say what the ways out do."""

import os
import subprocess
import sys
from functools import partial

import pytest
from support import emit_pair, keep, records

from mapreduce import StorageError, read, write

SINKS = [write.tsv, write.lines, write.jsonl, write.parquet, write.Sink, partial(write.table, format="csv")]


@pytest.mark.parametrize("make", SINKS)
def test_overwrite_must_be_a_bool(make):
    sink = make("out")
    for value in ("false", "", b"no", 0, 1, None, [False]):
        with pytest.raises(TypeError, match="overwrite must be True or False"):
            make("out", overwrite=value)
        with pytest.raises(TypeError, match="overwrite must be True or False"):
            sink.overwrite = value
    assert sink.overwrite is False


def test_a_computed_overwrite_is_checked_too(inline, tmp_path):
    class Configured(write.lines):
        overwrite = property(lambda sink: "false", lambda sink, value: None)

    inline(keep, inputs=read.items(["old"]), output=write.lines(tmp_path / "out"))
    with pytest.raises(TypeError, match="overwrite must be True or False"):
        inline(keep, inputs=read.items(["new"]), side_outputs={"side": Configured(tmp_path / "out")})
    assert records(tmp_path / "out") == ["old"]


@pytest.mark.parametrize("value", [False, 5, ["gzip"], b"gzip"])
@pytest.mark.parametrize("option", ["name", "compression", "errors"])
def test_other_options_must_be_text(option, value):
    with pytest.raises(TypeError, match=f"{option} must be"):
        write.tsv("out", **{option: value})


@pytest.mark.parametrize("name", ["x.json", "x.npy", "X.JSON", "x.json.gz", "counts.txt"])
def test_a_format_that_no_sink_writes(inline, tmp_path, name):
    for outputs in ({"output": tmp_path / name}, {"side_outputs": {"side": tmp_path / name}}):
        with pytest.raises(ValueError, match=r"ends in \.parquet, \.csv, \.tsv, \.jsonl, \.xlsx"):
            inline(keep, inputs=read.items([1]), **outputs)
    assert os.listdir(tmp_path) == []


def test_the_command_refuses_such_a_format_too(file, tmp_path):
    command = [sys.executable, "-m", "mapreduce", "wordcount", file("a"), "-o", tmp_path / "x.json"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, os.listdir(tmp_path)) == (2, ["input.txt"])
    assert ".jsonl" in done.stderr and "Traceback" not in done.stderr


@pytest.mark.parametrize("name", ["x.json/", "run.v2", "2024.01", "example.com"])
def test_a_directory_may_have_a_dot_in_its_name(inline, tmp_path, name):
    inline(emit_pair, inputs=read.items([("a", 1)]), output=f"{tmp_path}/{name}")
    assert (tmp_path / name / "part-00000").read_text() == "a\t1\n"


def test_the_advice_to_overwrite_says_that_other_partitions_are_deleted(inline, tmp_path):
    table = write.table(tmp_path / "sales", "csv", key="day", partition_by="day")
    inline(emit_pair, inputs=read.items([("mon", 1), ("tue", 2)]), output=table)
    with pytest.raises(StorageError, match=r"deletes all partitions \(2 now, such as day=mon\), including those"):
        inline(emit_pair, inputs=read.items([("wed", 3)]), output=table)
