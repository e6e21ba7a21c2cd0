"""Sources: every shard size gives what a read of the whole file gives."""

import bz2
import csv
import gc
import gzip
import io
import json
import lzma
import os
import threading
from itertools import chain

import pyarrow
import pyarrow.parquet
import pytest
import xopen
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from sharding import splits_of
from support import keep, note, notes, records, words

import mapreduce
from mapreduce import InputError, MapReduceError, TaskError, context, emit, read
from mapreduce._plan.shards import plan_shards
from mapreduce.read import _lines, _text
from mapreduce.read._csv import boundaries
from mapreduce.read._csv import source as csv_source
from mapreduce.read._source import ListingContext


def _refuse(place, reason, text):
    raise InputError(f"{place.exact()}: {reason}")


def sweep(source):
    """The records at every shard size, which must agree. It reads without running a job, to be quick."""
    wholes = source._list_input_files(0, ListingContext(None))
    found = []
    for size in range(1, sum(whole.weight for whole in wholes) + 2):
        pieces = splits_of(source, size)
        found.append([record for piece in pieces for batch in source._read(piece, _refuse) for record in batch.records])
        assert found[-1] == found[0], f"at shard size {size}"
    return found[0]


@pytest.fixture(params=[3, 48 << 10], ids=["tiny reads", "usual reads"])
def any_read_size(request, monkeypatch):
    monkeypatch.setattr(_text, "CHUNK", request.param)
    monkeypatch.setattr(boundaries, "_LOOK_BACK", 12)
    monkeypatch.setattr(boundaries, "_STEP", 7)
    monkeypatch.setattr(boundaries, "_GLANCES", (5, 20))
    monkeypatch.setattr(csv_source, "_SMALL_FILE", 0 if request.param == 3 else 1 << 20)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("a\r\nb\r\n\r\nc", ["a", "b", "", "c"]),
        ("a\rb\r", ["a", "b"]),
        ("x\n" + "long" * 20 + "\ny\n", ["x", "long" * 20, "y"]),
        ("a\u2028b\x0cc\x85d\n", ["a\u2028b\x0cc\x85d"]),
        ("\ufeffa\n\ufeffb", ["a", "\ufeffb"]),
        ("\ufeff", []),
    ],
)
def test_lines(file, any_read_size, content, expected):
    assert sweep(read.lines(file(content))) == expected
    assert sweep(read.lines(file(content), encoding=None)) == [line.encode() for line in expected]
    assert records(file(content), shard_size=2) == expected


@given(
    st.text("ab\r\n\né\u010a\u2028", max_size=25),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-32-be", "cp1252", "shift_jis", "cp037", "iso2022_jp"]),
)
def test_any_text_in_any_encoding(file, any_read_size, text, encoding):
    path = file(text.encode(encoding, "replace"))
    with open(path, encoding=encoding) as opened:
        whole = opened.read()
    assert sweep(read.lines(path, encoding)) == [line.removesuffix("\n") for line in io.StringIO(whole)]
    assert records(read.files(path, encoding)) == [whole]
    assert "".join(records(read.chunks(path, encoding), shard_size=3)) == whole


def test_two_files_with_a_bom(run, file):
    assert dict(run(words, sum, inputs=[file("\ufeffhi hi", name) for name in "ab"])) == {"hi": 4}


@pytest.mark.parametrize("source", [read.lines, read.chunks, read.jsonl, read.csv, read.files])
def test_an_undecodable_byte(file, source):
    path = file(b"123\n" * 50_000 + b"4\xff\n" + b"5\n")
    with pytest.raises(InputError, match=r"input\.txt.*0xFF at offset 200001.*`encoding`") as caught:
        records(source(path), shard_size=70_000)
    assert ("line 50001" in str(caught.value)) == (source is not read.files)
    result = mapreduce.run(keep, inputs=source(path), skip_bad_records=1, backend="inline")
    assert [record.line for record in result.skipped] == [None if source is read.files else 50_001]
    assert "4" not in str(list(result))


def test_errors_option(file):
    assert records(read.lines(file(b"a\xff\n\xc3"), errors="replace")) == ["a\ufffd", "\ufffd"]
    for options in ({"encoding": "klingon"}, {"encoding": "base64"}, {"errors": "shrug"}):
        with pytest.raises(ValueError):
            read.lines("x", **options)


def _zstd(data):
    class Kept(io.BytesIO):
        def close(self):
            pass

    with xopen.xopen(packed := Kept(), "wb", format="zst", threads=0) as stream:
        stream.write(data)
    return packed.getvalue()


@pytest.mark.parametrize(
    ("extension", "pack"), [("gz", gzip.compress), ("bz2", bz2.compress), ("xz", lzma.compress), ("zst", _zstd)]
)
@pytest.mark.slow
def test_compressed_files_joined_or_cut(file, extension, pack):
    assert records(file(pack(b"a\n") + pack(b"b\n"), f"two.{extension}"), shard_size=5) == ["a", "b"]
    whole = pack("".join(f"{n}\n" for n in range(5000)).encode())
    later = (whole + b"?" + whole[1:], whole + whole[:500] + b"?" + whole[501:])
    for name in ("bare", "f.gzip", "f.zstd", "wrong.txt"):
        assert records(file(whole, name), shard_size=900) == list(map(str, range(5000)))
    for damaged in (
        b"",
        whole[: len(whole) // 2],
        whole[:-1],
        b"not compressed at all",
        *later[: 2 - (extension == "zst")],
    ):
        with pytest.raises(InputError, match=f"cut.{extension}"):
            records(file(damaged, f"cut.{extension}"), skip_bad_records=99)


def test_padding_between_xz_streams(file):
    assert records(file(lzma.compress(b"a\n") + bytes(4) + lzma.compress(b"b\n") + bytes(8), "t.xz")) == ["a", "b"]


def test_a_pipe_is_read_to_its_end_and_can_be_retried(run, tmp_path):
    def flaky(line):
        if context().attempt == 0:
            raise OSError
        emit(line, 1)

    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_text, args=("a\n" * 100_000,)).start()
    assert dict(run(flaky, sum, inputs=pipe, retry_on=OSError)) == {"a": 100_000}


@pytest.mark.parametrize("name", ["-", "/dev/stdin"])
def test_standard_input(script, file, name):
    source = "from mapreduce import *; print(dict(run(lambda line: emit(line, 1), sum)))"
    assert script.output(source, name, stdin="a\na\n") == "{'a': 2}\n"
    with open(file("b\n")) as redirected:
        assert script.start(source, name, stdin=redirected).communicate()[0] == "{'b': 1}\n"


@pytest.mark.parametrize(("content", "message"), [("a\n", "shorter"), ("b\n" * 50, "changed"), ("b\n" * 60, "changed")])
def test_a_file_that_changes_after_planning(inline, file, content, message):
    path = file("a\n" * 50)
    os.utime(path, (0, 0))
    with pytest.raises(InputError, match=f"input.txt.*{message}"):
        inline(lambda line: file(content) and None, inputs=path)


def test_a_longer_file_with_the_same_ends_is_renamed_over_the_input(inline, file):
    def replace(line):
        if line == "first":
            os.replace(file("first\n" + "a\n" * 5000 + "b\n" * 50 + "a\n" * 6000, "other"), path)

    path = file("first\n" + "a\n" * 10_050)
    with pytest.raises(InputError, match="changed"):
        inline(replace, inputs=path)


def test_a_log_that_grows_is_read_as_it_was(inline, file):
    def append(line):
        with open(context().path, "a") as log:
            log.write("later\n")
        emit(line, 1)

    assert dict(inline(append, sum, inputs=file("a\n" * 50))) == {"a": 50}


def test_what_a_path_means(file, tmp_path):
    for name in (
        "d/B",
        "d/a",
        "d/sub/c",
        "d/.notes",
        "d/_SUCCESS",
        "d/_temporary/x",
        "d/mapreduce-scratch-0/x",
        "odd[1]",
        "odd1",
    ):
        file(name, name)
    (tmp_path / "d/loop").symlink_to(tmp_path / "d")
    assert records(tmp_path / "d") == ["d/B", "d/a", "d/sub/c"]
    assert records(tmp_path / "d/.notes") == ["d/.notes"]
    assert records(tmp_path / "odd[1]") == ["odd[1]"]
    assert records([f"{tmp_path}/odd?", f"file://{tmp_path}/d/[aB]"]) == ["odd1", "d/B", "d/a"]
    assert records(read.paths(tmp_path / "d/sub")) == [f"{tmp_path}/d/sub/c"]
    for missing, message in (("*.none", "no file matches"), ("none", "no such file")):
        with pytest.raises(InputError, match=message):
            records(tmp_path / missing)


def test_wildcards_and_hidden_names(file, tmp_path):
    for name in ("out/part-0.p", "out/_SUCCESS", "out/_temporary/0/part-0.p", "d/_day=1/a.txt", "bare/.a"):
        file(name, name)
    (tmp_path / "d/_day=1/loop").symlink_to(".")
    assert records(f"{tmp_path}/out/*") == records(f"{tmp_path}/out/**/*.p") == ["out/part-0.p"]
    assert records(f"{tmp_path}/out/_t*/*/*") == ["out/_temporary/0/part-0.p"]
    assert records(tmp_path / "d") == records(f"{tmp_path}/d/**/*.txt") == ["d/_day=1/a.txt"]
    with pytest.raises(InputError, match="holds no file to read"):
        records(tmp_path / "bare")
    file("", "bare/_SUCCESS")
    assert records(tmp_path / "bare") == []


def test_many_tiny_files_share_tasks(file, tmp_path):
    for n in range(5000):
        file("w\n", f"many/{n}")
    result = mapreduce.run(lambda line: emit(os.getpid(), 1), sum, 2, inputs=tmp_path / "many")
    assert (len(list(result)), sum(n for _, n in result)) == (2, 5000)
    assert result.stats.shards <= 8


def test_a_tiny_file_makes_no_task_without_a_line(inline, file):
    assert inline(keep, n_mappers=4, inputs=file("a long first line\nand a second\n")).stats.shards == 2


def test_shard_sizes(tmp_path):
    def sizes(megabytes, mappers):
        with open(tmp_path / "sparse", "wb") as sparse:
            sparse.truncate(megabytes << 20)
        source = read.lines(tmp_path / "sparse")
        shards = plan_shards(
            source._split_capability.split,
            source._list_input_files(0, ListingContext(None)),
            mappers,
            None,
            source._slice_capability.text_length,
        )
        return [sum(piece.weight for piece in shard) / 2**20 for shard in shards]

    assert sizes(200, 2) == [50] * 4
    assert all(16 <= size <= 64 for size in sizes(10_000, 8))
    assert sizes(16, 8) == [1] * 16
    assert len(huge := sizes(1_000_000, 64)) < 2500 and max(huge) <= 512


def test_a_record_past_the_limit(file, monkeypatch):
    for module in (_text, _lines):
        monkeypatch.setattr(module, "MAX_RECORD_BYTES", 1 << 20)
    for source in (read.lines, read.files):
        with pytest.raises(InputError, match="longer than 1 MB"):
            records(source(file("x" * (2 << 20))))


def test_csv_rows_that_span_lines(file, any_read_size):
    assert sweep(read.csv(file('id,t\n1,"x\n2,y"\n3,z\n'))) == [{"id": "1", "t": "x\n2,y"}, {"id": "3", "t": "z"}]


@settings(max_examples=4 * settings().max_examples, suppress_health_check=list(HealthCheck))
@given(
    st.lists(st.sampled_from(["a", ",", ",", '"', '""', '"a\n,"', '"\n#"', "\n", "\n", "\r", "\\", "#"]), max_size=20),
    st.sampled_from(['"', None]),
    st.sampled_from(["\\", None]),
    st.sampled_from(["#", None]),
)
@pytest.mark.slow
def test_any_csv_gives_what_the_csv_module_gives(file, any_read_size, pieces, quote, escape, comment):
    text = "a\n" + "".join(pieces)
    source = read.csv(file(text), ",", header=False, quote=quote, escape=escape, comment=comment)
    quoting = csv.QUOTE_MINIMAL if quote else csv.QUOTE_NONE
    lines, rows = io.StringIO(text, newline=""), []
    try:
        for line in lines:
            if not (comment and line.startswith(comment)):
                start = lines.tell() - len(line)
                row = next(csv.reader(chain([line], lines), quoting=quoting, escapechar=escape, strict=True))
                if any(map(str.strip, row)) or (quote and quote in text[start : lines.tell()]):
                    rows.append(row)
    except csv.Error:
        with pytest.raises(InputError, match=r"`quote=None`.*`escape`"):
            sweep(source)
    else:
        assert sweep(source) == rows


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        ('n\tt\n1\t"Great buy\n2\tbad\n3\ta 15" case\n', {"quote": None}, ['"Great buy', "bad", 'a 15" case']),
        ('n\tt\n1\t"Great buy\n2\tbad\n3\t15"\n', {"quote": None}, ['"Great buy', "bad", '15"']),
        ('n,t\n1,"Go" home\n', {"quote": None}, ['"Go" home']),
        ('n,t\n1,"12\\""\n2,"x"\n', {"escape": "\\"}, ['12"', "x"]),
        ('# site 4, north\nn,t\n1,"x\n# y"\n# end\n', {"comment": "#"}, ["x\n# y"]),
        ("# site 4, north\nn,t\n1,x\n", {"skip_rows": 1}, ["x"]),
        ("# of cars,t\n1,x\n", {"comment": ""}, ["x"]),
    ],
)
def test_csv_is_refused_until_the_advice_is_taken(file, any_read_size, content, options, expected):
    with pytest.raises(InputError, match=rf"line \d.*`{next(iter(options))}"):
        records(read.csv(file(content)))
    assert [row["t"] for row in sweep(read.csv(file(content), **options))] == expected


def test_a_misquoted_row_is_skipped_only_if_no_other_is_lost(file):
    assert records(read.csv(file('n,t\n1,"Go" home\n2,x\n')), skip_bad_records=1) == [{"n": "2", "t": "x"}]
    with pytest.raises(InputError, match="line 2"):
        records(read.csv(file('n,t\n1,"Go\n2,x\n3,15" case\n')), skip_bad_records=9)


def test_only_line_feeds(file, any_read_size):
    assert sweep(read.lines(file("a\rb\nc\r\nd"), newline="\n")) == ["a\rb", "c\r", "d"]


def test_a_large_quoted_csv_is_read_in_parallel(file):
    rows = [{"id": str(n), "text": f'{n},"q"\n' * (n % 3)} for n in range(20_000)]
    writer = csv.DictWriter(text := io.StringIO(), ["id", "text"])
    writer.writeheader()
    writer.writerows(rows)
    result = mapreduce.run(keep, n_mappers=3, inputs=read.csv(file(text.getvalue())))
    assert [row for _, row in result] == rows
    assert result.stats.shards >= 6


@pytest.mark.parametrize(
    ("texts", "takes_a_scan"),
    [
        (['a,"b"\n' + "c,d\n" * 500 + "e"] * 2500, False),
        (["c,d\n" * 500] * 2500, True),
        (["plain" * 400] * 2500, True),
        (["1,what looks like a row\n" * 100_000] * 2, True),
    ],
    ids=["quotes throughout", "closing quotes that start lines", "no quotes", "long fields"],
)
def test_workers_scan_a_large_csv_only_where_a_glance_shows_no_border(file, texts, takes_a_scan):
    rows = [{"id": str(n), "text": text} for n, text in enumerate(texts)]
    writer = csv.DictWriter(text := io.StringIO(), ["id", "text"])
    writer.writeheader()
    writer.writerows(rows)
    source = read.csv(file('a "title\n' + text.getvalue()), skip_rows=1)
    assert {piece.states is not None for piece in splits_of(source, 700_000)} == {takes_a_scan}
    assert records(source, shard_size=700_000) == rows


@pytest.mark.parametrize(
    "content",
    [
        "name,price\nx,1\ny,2\n",
        "\ufeffname;price\r\nx;1\r\ny;2",
        '\ufeff"name"\t"price"\r"x"\t1\r"y"\t2\r',
        "name|price\nx|1\ny|2\n",
        'name, price\nx, "1"\ny, 2\n',
        "name ,price \nx,1\ny,2\n",
        "sep=;\nname;price\nx;1\ny;2\n",
        "\n,\nname,price\n\nx,1\n,\n  \ny,2\n,\n\n",
        "name,price,,\nx,1,,\ny,2,,\n,,,\n",
    ],
)
def test_csv_as_people_save_it(file, any_read_size, content):
    assert sweep(read.csv(file(content))) == [{"name": "x", "price": "1"}, {"name": "y", "price": "2"}]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("Sales\nname,price\nx,1\n", "line 1.*`skip_rows`"),
        ("Sales\n\nname;price\nx;1,5\ny;2\n", "line 1.*`skip_rows`"),
        ("Details,,Values\nid,name,price\n1,x,2\n", "line 1: column 2.*`skip_rows`"),
        ("Sales, 2024\nname,price\nx,1\ny,2.5\n", "line 1.*looks like the header.*`skip_rows`"),
        ("Sales,\nname,price\nx,1\n", "line 1.*`skip_rows`"),
        ("Sales, 2024\nname;price;n\nx;1,5;2\ny;2,5;3\n", "line 1.*`skip_rows`"),
        ('a,b\n1,"two\nlines"\n3\n', "line 4.*1 columns.*`skip_bad_records`"),
        ("a,b,a\n1,2,3\n", "line 1.*'a' appears 2 times.*`header=False`"),
        ("a,b;c\n1,2;3\n", "line 1.*`delimiter`"),
        ('a,b\n1,2\n3,"open\n4,5\n', "line 3.*still open"),
    ],
)
def test_csv_that_needs_an_option(file, content, message):
    with pytest.raises(InputError, match=f"input.txt, {message}"):
        records(read.csv(file(content)))


def test_a_first_row_of_words_that_is_data(file):
    assert records(read.csv(file("name,price\nx,n/a\ny,1\nz,2\n")))[0] == {"name": "x", "price": "n/a"}
    assert records(read.csv(file("name,price\nx,free\ny,1\nz,2\n"), ","))[0] == {"name": "x", "price": "free"}


def test_csv_options(file):
    assert sweep(read.csv(file('a, b\n1, "x\n2, y"\n3, z\n'))) == [{"a": "1", "b": "x\n2, y"}, {"a": "3", "b": "z"}]
    assert sweep(read.csv(file("a, b\n1, 2\n"), ",")) == [{"a": "1", " b": " 2"}]
    assert sweep(read.csv(file("#id,name\n#1,x\n"))) == [{"#id": "#1", "name": "x"}]
    assert sweep(read.csv(file("a,b\n'1,2',3\n"), quote="'")) == [{"a": "1,2", "b": "3"}]
    assert sweep(read.csv(file(",a\n0,x\n"))) == [{"": "0", "a": "x"}]
    assert sweep(read.csv(file('A "title\n\na;b\n1,5;2\n'), skip_rows=1)) == [{"a": "1,5", "b": "2"}]
    assert sweep(read.csv(file("a,a\n1\n"), header=False)) == [["a", "a"], ["1"]]
    assert sweep(read.csv(file('name\n"a,b"\nc\n'))) == [{"name": "a,b"}, {"name": "c"}]
    assert records(read.csv(file("a,b\n1\n2,3\n")), skip_bad_records=1) == [{"a": "2", "b": "3"}]
    assert records(read.csv(file(gzip.compress(b"a\n" + b"x" * 200_000), "t.csv.gz"))) == [{"a": "x" * 200_000}]


def test_map_errors_name_the_line_of_a_csv_row(inline, file):
    with pytest.raises(TaskError, match="line 5: ValueError"):
        inline(lambda row: int(row["a"]) and None, inputs=read.csv(file('a,b\n1,"x\ny"\n\nz,2\n')), shard_size=4)


_json = st.recursive(st.none() | st.integers(0, 9) | st.text("a\u2028\n", max_size=2), st.lists, max_leaves=3)


@given(st.lists(_json, max_size=5), st.sampled_from(["\n", "\r\n", " \n\n"]))
def test_json_lines(file, values, end):
    assert sweep(read.jsonl(file(end.join(json.dumps(v, ensure_ascii=False) for v in values)))) == values


@pytest.mark.parametrize("bad", ["{oops}", "1 2", "[" * 200_000])
def test_bad_json(file, bad):
    source = read.jsonl(file(f"1\n{bad}\n3\n"))
    with pytest.raises(InputError, match=r"line 2: .*JSON"):
        records(source)
    assert records(source, skip_bad_records=1) == [1, 3]


def test_parquet(run, tmp_path, file):
    rows = [{"n": n, "tags": [str(n)]} for n in range(100)]
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), path := tmp_path / "t.parquet", row_group_size=15)
    for shard_size in (1, 700, None):
        result = run(keep, inputs=read.parquet(path), shard_size=shard_size)
        assert [row for _, row in result] == rows
        assert 1 < result.stats.shards <= 7
    assert records(read.parquet(path, ["n"]))[-1] == {"n": 99}
    with pytest.raises(InputError, match="no column 'm'; it has n, tags"):
        records(read.parquet(path, ["m"]))
    with pytest.raises(InputError, match=r"cannot read .*input\.txt"):
        records(read.parquet(file("not parquet")))


@given(st.integers(0, 300), st.integers(1, 3000), st.integers(1, 4), st.sampled_from([None, "range"]))
@pytest.mark.slow
def test_items_and_results_at_any_shard_size(inline, count, shard_size, partitions, partitioner):
    assert records(read.items(n for n in range(count)), shard_size=shard_size) == list(range(count))
    first = inline(
        lambda n: emit(n % 50, n),
        lambda k, ns: ((-n, k) for n in ns),
        2,
        partitions,
        partitioner,
        inputs=read.items(range(count)),
    )
    assert records(first, shard_size=shard_size) == list(first)


def test_a_used_up_iterator_is_not_read_as_empty():
    source = read.items(iter("ab"))
    assert records(source) == ["a", "b"]
    with pytest.raises(InputError, match="used up"):
        records(source)


def test_mixed_inputs_and_batches(run, file):
    earlier = run(words, sum, inputs=file("b a"))
    inputs = [file("1\n2\n3\n", "n"), earlier, read.batches(read.jsonl(file("1\n2\n3\n", "j")), 2), read.items([None])]
    result = run(lambda first, second: emit(context().input, (str(first)[-1], second)), inputs=inputs, shard_size="1MB")
    assert list(result) == [
        *[(0, ("n", n)) for n in "123"],
        *[(1, (word, 1)) for word in "ab"],
        *[(2, ("j", batch)) for batch in ([1, 2], [3])],
        (3, ("e", None)),
    ]


def test_a_source_of_ones_own(run, trace):
    class Squares(read.Source):
        def shards(self):
            return [range(3), range(3, 5)]

        def records(self, shard):
            note(trace, shard)
            return (n * n for n in shard)

    assert [n for _, n in run(keep, inputs=Squares())] == [0, 1, 4, 9, 16]
    assert len(notes(trace)) == 2
    Squares.records = lambda self, shard: 1 / 0
    with pytest.raises(TaskError, match=r"^Squares.records\(range.*ZeroDivisionError"):
        run(keep, inputs=Squares(), skip_bad_records=1)


@pytest.mark.slow
def test_a_chain_frees_each_step_when_it_is_dropped(run, scratch):
    gc.disable()
    try:
        step = run(lambda n: emit(n, 0), max, inputs=read.items(range(20)))
        for _ in range(10):
            step = run(lambda key, value: emit(key, value + 1), max, inputs=step)
            assert len(list(scratch.glob("mapreduce-*"))) == 1
        assert dict(step) == dict.fromkeys(range(20), 10)
        del step
        assert not list(scratch.glob("mapreduce-*"))
    finally:
        gc.enable()


def test_a_result_in_files_points_to_them(inline, file, tmp_path):
    result = inline(words, sum, inputs=file("a"), output=tmp_path / "out")
    for use in (iter, records):
        with pytest.raises(MapReduceError, match=f"files such as {tmp_path}/out/part"):
            use(result)
    assert records(tmp_path / "out") == records(f"{tmp_path}/out/*") == ["a\t1"]
