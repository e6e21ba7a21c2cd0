"""Empty and long cells of CSV, and what `read.csv` says about its options."""

import csv
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from sharding import splits_of
from support import keep, records

from mapreduce import InputError, read
from mapreduce._native import loops
from mapreduce.read import _text
from mapreduce.read._csv import long_rows, rows


@pytest.fixture(params=["chosen", "csv module"])
def any_parser(request, monkeypatch):
    if request.param == "csv module":
        monkeypatch.setattr(loops, "CsvCells", None)


@pytest.mark.parametrize("name", ["out.csv", "out.tsv"])
def test_none_and_empty_text_come_back_as_written(inline, tmp_path, any_parser, name):
    texts = [None, "", '"', 'x""\n""', " "]
    rows = [{"a": a, "n": 1, "b": b} for a in texts for b in texts]
    rows += [{"a": a, "n": None, "b": b} for a, b in [(None, None), (None, ""), ("", "")]]
    for count in (25, 28):  # the last three are not for the compiled parser
        path = tmp_path / str(count) / name
        inline(keep, inputs=read.items(rows[:count]), output=path)
        source = read.csv(path, quote='"', types={"a": str, "n": int, "b": str})
        assert list(source) == rows[:count]
        assert [row for batch in read.columns(source) for row in batch.to_pylist()] == rows[:count]


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ("a,b,c\n'','x''',\n", {"quote": "'"}),
        ('a,b,c\n"","x\\"",\n', {"escape": "\\"}),
        ('a, b, c\n"", "x""", \n', {}),
    ],
)
def test_quoted_empty_cells_in_other_dialects(file, content, options):
    (row,) = read.csv(file(content), types={"a": str, "c": str}, **options)
    assert (row["a"], row["c"]) == ("", None)


_CELLS = {"": None, '""': "", "x": "x", '""""': '"', '"x""\n"",y"': 'x"\n",y', 'x""': 'x""', '"\r\n"': "\r\n"}


@given(
    st.lists(st.tuples(st.sampled_from(list(_CELLS)), st.sampled_from(list(_CELLS))), max_size=6),
    st.sampled_from(["\n", "\r\n", "\r", "\n\n"]),
    st.sampled_from(["\\", None]),
)
def test_only_an_unquoted_empty_cell_is_none(file, any_parser, rows, end, escape):
    path = file(end.join(["a,n,b", *(f"{a},1,{b}" for a, b in rows)]))
    source = read.csv(path, ",", types={"a": str, "b": str}, escape=escape)
    assert [(row["a"], row["b"]) for row in source] == [(_CELLS[a], _CELLS[b]) for a, b in rows]


def test_the_limit_of_the_csv_module_is_neither_used_nor_changed(file, any_parser):
    before = csv.field_size_limit(10)
    try:
        for row in read.csv(file(f"a\n{'x' * 200_000}\n")):
            assert (len(row["a"]), csv.field_size_limit()) == (200_000, 10)
        assert csv.field_size_limit() == 10
    finally:
        csv.field_size_limit(before)


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ("root:0\nann:1\n", {"names": ["user", "id"]}),
        ("root,,,:0\nann:1\n", {"names": ["user", "id"]}),
        ("user:id\nroot:0\nann:1\n", {"columns": ["id"]}),
    ],
)
def test_an_unusual_delimiter_is_asked_for(file, content, options):
    with pytest.raises(InputError, match="set `delimiter`"):
        list(read.csv(file(content), **options))
    assert [row["id"] for row in read.csv(file(content), ":", **options)] == ["0", "1"]


@pytest.mark.parametrize("header", ["false", 0, 1, None])
def test_header_must_be_a_bool(header):
    with pytest.raises(TypeError, match="header must be True or False"):
        read.csv("a.csv", header=header)


def outcome(source, shard_size):
    """Return the rows with their lines and texts, and the bad rows; or else the error."""
    rows, bad = [], []
    try:
        for piece in splits_of(source, shard_size):
            for batch in source._read(piece, lambda place, why, text: bad.append((place.exact().line, text))):
                rows += [
                    (row, batch.locate(at).exact().line, batch.text_of(at)) for at, row in enumerate(batch.records)
                ]
    except InputError as error:
        return str(error)
    return rows, sorted(bad)


@given(
    st.lists(
        st.sampled_from(["a", "é", ",", '"', '""', ',"a\nb\n', '"\n', "\n", "\r", "\r\n", "\\", "#"]), max_size=25
    ),
    st.sampled_from(["\\", None]),
    st.sampled_from(["#", None]),
    st.sampled_from(["utf-8", "utf-16"]),
    st.sampled_from([4, 1000]),
)
def test_long_rows_are_read_as_short_ones_are(file, monkeypatch, any_parser, parts, escape, comment, encoding, size):
    path = file(("a,b\n" + "".join(parts)).encode(encoding))
    source = read.csv(path, ",", names=["a", "b"], encoding=encoding, escape=escape, comment=comment)
    expected = outcome(source, 1000)
    with monkeypatch.context() as patch:
        patch.setattr(_text, "CHUNK", 2)
        patch.setattr(_text, "_LONG_TEXT", 1)
        patch.setattr(rows, "_LONG_ROW", 1)
        assert outcome(source, size) == expected


def test_a_row_past_the_limit_names_its_line(file, monkeypatch):
    for module in (long_rows, _text):
        monkeypatch.setattr(module, "MAX_RECORD_BYTES", 1 << 20)
    with pytest.raises(InputError, match="line 3: a row, perhaps with a quote left open, is longer than 1 MB"):
        records(read.csv(file('a,b\n1,2\n3,"open\n' + "4,5\n" * 300_000)))


_UNDER_A_CAP = """
    import resource, sys
    from mapreduce import InputError, read, run

    resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
    if sys.platform == "linux":
        resource.setrlimit(resource.RLIMIT_DATA, (400 << 20, 400 << 20))
    source = read.csv("big.csv", escape=sys.argv[1] or None)
    try:
        print(list(run(lambda row: [(len(row["b"]), 1)], sum, n_mappers=2, inputs=source, memory="16MB")))
    except InputError as error:
        print(error)
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
    print(peak >> (20 if sys.platform == "darwin" else 10))
"""


def run_under_a_cap(script, file, content, escape=""):
    """Return what a job over this CSV gives, and its largest worker's peak memory in MB."""
    file(content, "big.csv")
    answer, peak = script.output(_UNDER_A_CAP, escape).splitlines()
    return answer, int(peak)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("part", "escape"),
    [("abc\n", ""), ("abc\n", "\\"), ('abc""', "")],
    ids=["short lines", "short lines for the csv module", "doubled quotes"],
)
def test_long_cells_take_a_few_copies_of_a_row(script, file, part, escape):
    answer, peak = run_under_a_cap(script, file, "a,b\n" + f'1,"{part * 1_500_000}"\n' * 3, escape)
    assert answer == "[(6000000, 3)]"
    assert peak < 100


@pytest.mark.slow
@pytest.mark.parametrize(
    ("top", "bottom", "message"),
    [
        ('a,b\n1,"x\n', "", "line 2: a quoted field is still open"),
        ('a,b\n1,"x\n', '1,"y"\n', "line 2: .* the next is 20,000,001 lines further down"),
        ('a,"b\n', "", "line 1: the header's quotes"),
    ],
    ids=["in a row", "with another far below", "in the header"],
)
def test_an_unclosed_quote_does_not_load_the_rest_of_the_file(script, file, top, bottom, message):
    answer, peak = run_under_a_cap(script, file, top + "1,2\n" * 20_000_000 + bottom)
    assert re.search(message, answer)
    assert peak < 70


@pytest.mark.parametrize("wrap", [lambda source: source, lambda source: read.head(source, 5)])
@pytest.mark.parametrize("columns", [None, ["n", "a"]])
def test_a_schema_tells_the_two_empty_cells_apart_as_types_does(file, wrap, columns):
    source = wrap(read.csv(file('n,a\n1,\n2,""\n3,x\n', "a.csv"), columns=columns))
    batches = read.columns(source, schema={"n": int, "a": str})
    assert [cell for batch in batches for cell in batch["a"].to_pylist()] == [None, "", "x"]
