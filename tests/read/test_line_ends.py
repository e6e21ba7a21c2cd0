"""Where a line ends: in a file that is being appended to, and in `grep` and `sort`."""

import subprocess
import sys

import pytest
from sharding import splits_of
from support import records

from mapreduce import InputError, emit, read
from mapreduce.read import _text
from mapreduce.read._csv import rows


def append(path, data):
    with open(path, "ab") as log:
        log.write(data)


def refuse(place, reason, text):
    raise InputError(reason)


def read_after_appending(source, path, data, shard_size):
    """Return the records of a source whose file gets `data` between planning and reading."""
    result = []
    for index, piece in enumerate(splits_of(source, shard_size)):
        if index == 0:
            append(path, data)
        result += [record for batch in source._read(piece, refuse) for record in batch.records]
    return result


def test_a_line_that_is_finished_during_the_job_is_left_out(inline, file):
    def finish_the_line(line):
        append(path, b"00\n")
        emit(int(line), 1)

    path = file("100\n2")
    assert list(inline(finish_the_line, inputs=path)) == [(100, 1)]


@pytest.mark.parametrize(
    ("source", "written", "later", "expected"),
    [
        (read.lines, b"1\n2", b"00\n", ["1"]),
        (read.lines, b"2", b"00\n", []),
        (read.lines, b"1\n2\r3", b"00\r", ["1", "2"]),
        (read.lines, b"1\r\n2\r", b"\n", ["1", "2"]),
        (read.lines, b"1\n\xc3", b"\xa9\n", ["1"]),
        (read.lines, b"1\n2", b"", ["1", "2"]),
        (lambda path: read.lines(path, newline="\n"), b"1\n2\r", b"3\n", ["1"]),
        (lambda path: read.lines(path, encoding=None), b"1\n2", b"00\n", [b"1"]),
        (lambda path: read.lines(path, "utf-16-le"), b"1\0\n\x002\x000", b"\0\n\0", ["1"]),
        (read.chunks, b"1\n2", b"00\n", ["1\n"]),
        (read.jsonl, b"1\n2", b"00\n", [1]),
        (read.jsonl, b'{"a": 1}\n{"a"', b": 2}\n", [{"a": 1}]),
        (read.csv, b"a,b\n1,x\n2,y", b"es\n", [{"a": "1", "b": "x"}]),
        (read.csv, b'a,b\n1,x\n2,"y\nz\nz\n', b'"\n', [{"a": "1", "b": "x"}]),
        (read.csv, b'a,b\n1,x\n2,"y\nz"', b'"z"\n', [{"a": "1", "b": "x"}]),
        (read.files, b"1\n2", b"00\n", ["1\n2"]),
    ],
)
@pytest.mark.parametrize("chunk", [3, 1000])
def test_no_source_gives_part_of_a_line(file, monkeypatch, chunk, source, written, later, expected):
    monkeypatch.setattr(_text, "CHUNK", chunk)
    monkeypatch.setattr(rows, "_LONG_ROW", chunk)
    for shard_size in range(1, len(written) + 2):
        path = file(written)
        assert read_after_appending(source(path), path, later, shard_size) == expected


def test_chunks_that_keep_carriage_returns(file):
    assert "".join(records(read.chunks(file("a\rb\r\nc\n"), newline="\n"), shard_size=2)) == "a\rb\r\nc\n"


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [(["grep", "-v", "x"], b"c\r\na\rz\n"), (["grep", "x"], b"b\rx\n"), (["sort"], b"a\rz\nb\rx\nc\r\n")],
)
def test_grep_and_sort_end_lines_only_at_line_feeds(file, arguments, expected):
    command = [sys.executable, "-m", "mapreduce", *arguments, file("b\rx\nc\r\na\rz"), "--backend", "inline"]
    assert subprocess.run(command, capture_output=True, check=True).stdout == expected
