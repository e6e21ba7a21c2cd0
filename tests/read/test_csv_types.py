"""Inferred types, null markers, number marks, date formats and column labels of CSV, by rows and by columns."""

import gzip
import re
from datetime import UTC, date, datetime, time
from decimal import Decimal

import pyarrow
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import keep, records

from mapreduce import InputError, emit, read
from mapreduce._native import loops

DAY = date(2024, 3, 1)


@pytest.fixture(params=["chosen", "csv module"])
def any_parser(request, monkeypatch):
    if request.param == "csv module":
        monkeypatch.setattr(loops, "CsvCells", None)


def rows_of_batches(batches):
    return pyarrow.Table.from_batches(list(batches)).to_pylist()


def column(file, cells, **options):
    """Return the values of a column with these cells, which must be the same by rows and by columns."""
    source = read.csv(file("n|it\n" + "".join(f"1|{cell}\n" for cell in cells)), "|", columns=["it"], **options)
    rows = list(source)
    assert rows_of_batches(read.columns(source)) == rows
    return [row["it"] for row in rows]


@pytest.mark.parametrize(
    "values",
    [
        {"TRUE": True, "false": False, "": None},
        {"0": 0, " -12 ": -12, '"7"': 7, "9223372036854775807": 2**63 - 1, "-9223372036854775808": -(2**63)},
        {"1": 1.0, "2.50": 2.5, "-0": -0.0, "1e-3": 0.001, "0.30000000000000004": 0.1 + 0.2, "-Inf": -float("inf")},
        {"2024-03-01": DAY, "9999-12-31": date.max},
        {"2024-03-01": datetime(2024, 3, 1), "2024-03-01T12:30:00.5": datetime(2024, 3, 1, 12, 30, 0, 500_000)},
        {"2024-03-01 12:30Z": datetime(2024, 3, 1, 12, 30, tzinfo=UTC)},
        {"": None, '""': ""},
    ],
)
def test_the_narrowest_type_is_inferred(file, any_parser, values):
    assert repr(column(file, values, types="infer")) == repr(list(values.values()))


@pytest.mark.parametrize(
    "cells",
    [
        ["1", "007"],
        ["1.5", "00.5"],
        ["1", "+4930123"],
        ["1", "12345678901234567890"],
        ["1.5", "10000000000000000000"],
        ["1.5", "9007199254740993"],
        ["1.5", "0.12345678901234567890"],
        ["1.5", "1e999"],
        ["1", "1_000"],
        ["1", "٣"],
        ["1", "true"],
        ["Y", "N"],
        ["Nan", "Inf"],
        ["01/02/2024", "13/02/2024"],
        ["2024-03-01", "2024-02-30"],
        ["2024-03-01 12:00", "2024-03-01 12:00Z"],
        ["9999-12-31", "2024-03-01 12:00:00.000000001"],
    ],
)
def test_a_column_stays_text_if_a_value_would_change(file, any_parser, cells):
    assert column(file, cells, types="infer") == cells


@given(st.lists(st.text("0019.-+e", min_size=1, max_size=24) | st.floats(allow_nan=False).map(repr), max_size=3))
def test_inference_changes_no_number(file, cells):
    values = [row["it"] for row in read.csv(file("\n".join(["it", *cells])), types="infer")]
    if values != cells:
        assert [Decimal(repr(value)) for value in values] == list(map(Decimal, cells))
        assert not any(re.match(r"\+|-?0\d", cell) for cell in cells)


def test_types_come_from_all_shards_of_all_files(run, file, tmp_path):
    file("n,code,Sum\n" + "1,2,3.5\n" * 40 + "x,y,bad\n", "in/day=2024-03-01/a.csv")
    file(gzip.compress(b"late;code;n;SUM\n" + b";2;1;1\n" * 40 + b"true;02;1.5;0.125\n"), "in/day=2024-03-02/b.csv.gz")
    source = read.csv(tmp_path / "in", types={"sum": Decimal, ...: "infer"})
    options = {"backend": run.keywords["backend"], "shard_size": 200, "skip_bad_records": 1}
    first = {"n": 1.0, "code": "2", "sum": Decimal("3.5"), "day": DAY}
    last = {"late": True, "code": "02", "n": 1.5, "sum": Decimal("0.125"), "day": date(2024, 3, 2)}
    rows = records(source, **options)
    assert repr((len(rows), rows[0], rows[-1])) == repr((81, first, last))
    table = pyarrow.Table.from_batches(records(read.columns(source), **options))
    assert list(map(str, table.schema.types)) == ["double", "string", "decimal128(18, 3)", "date32[day]", "bool"]
    assert table.to_pylist() == [{"late": None} | row for row in rows]


def test_a_head_and_batches_have_the_types_of_all_files(file):
    source = read.csv([file("n\n1\n2\n", "a"), file("n\n2.5\n", "b")], types="infer")
    assert repr(records(read.head(source, 1))) == "[{'n': 1.0}]"
    assert repr(list(read.batches(source, 3))) == "[[{'n': 1.0}, {'n': 2.0}, {'n': 2.5}]]"
    assert repr(rows_of_batches(records(read.columns(read.head(source, 1))))) == "[{'n': 1.0}]"
    assert repr(rows_of_batches(records(read.head(read.columns(source), 1)))) == "[{'n': 1.0}, {'n': 2.0}]"


def test_a_cached_map_is_reused_only_with_the_same_types_and_options(inline, file, tmp_path):
    def job(**options):
        source = read.csv(tmp_path / "in", ";", types="infer", **options)
        result = inline(lambda row: emit(None, repr(row["n"])), inputs=source, cache=tmp_path / "cache", shard_size=8)
        return [text for _, text in result]

    file("n\n1,000\n", "in/a")
    assert (job(), job(thousands=","), job(decimal=","), job(null="1,000")) == (
        ["'1,000'"],
        ["1000"],
        ["1.0"],
        ["None"],
    )
    file("n\n2.5\n", "in/b")
    assert job(thousands=",") == ["1000.0", "2.5"]


@pytest.mark.parametrize(
    ("kind", "options", "values"),
    [
        (int, {"null": ("NA", "-999")}, {"NA": None, " NA ": None, '"-999"': None, "-9990": -9990}),
        (str, {"null": "NA"}, {"NA": None, "na": "na", '""': ""}),
        (str.upper, {"null": "NA"}, {"NA": None, "na": "NA"}),
        (float, {"decimal": ","}, {"12,5": 12.5, "-1,5e-30": -1.5e-30, "7": 7.0}),
        (Decimal, {"decimal": ",", "thousands": "."}, {"1.234,50": Decimal("1234.50"), "1.234": Decimal(1234)}),
        (int, {"thousands": ","}, {"-1,234,567": -1234567, "12,34,567": 1234567, "1234": 1234}),
        (float, {"thousands": " "}, {"1 234.5": 1234.5, "1\xa0234": 1234.0, "1\u202f234": 1234.0}),
        (date, {"formats": {"it": "%d/%m/%Y"}}, {"01/03/2024": DAY, "1/3/2024": DAY}),
        (date, {"formats": {"it": "%a %d %b %Y %H:%M"}}, {"Fri 01 Mar 2024 00:00": DAY}),
    ],
)
def test_spellings(file, any_parser, kind, options, values):
    assert repr(column(file, values, types={"it": kind}, **options)) == repr(list(values.values()))


@pytest.mark.parametrize(
    ("time_format", "text", "value"),
    [
        ("%m/%d/%y", "3/1/24", DAY),
        ("%d %B %Y %I:%M %p", "1 march 2024 12:05 am", datetime(2024, 3, 1, 0, 5)),
        ("%Hh%M", "9h30", time(9, 30)),
    ],
)
@pytest.mark.parametrize("types", [None, "infer"])
def test_a_format_shows_its_type(file, time_format, text, value, types):
    assert repr(column(file, [text], types=types, formats={"IT": time_format})) == repr([value])


@pytest.mark.parametrize(
    ("kind", "text", "options", "advice"),
    [
        (int, "N/A", {}, "add it to `null`"),
        (date, "0000-00-00", {}, "add it to `null`"),
        (float, "12,5", {}, "set `decimal` to ','\\. A job can"),
        (float, "12,5", {"thousands": ","}, "set `decimal` to ',' and `thousands` to None\\. A job can"),
        (float, "0,125", {"thousands": ","}, "set `decimal` to ','"),
        (float, "12.5", {"decimal": ","}, "set `decimal` to '.'\\. A job can"),
        (float, "1,234", {}, "set `thousands` to ',', or else `decimal` to ','\\. A job can"),
        (int, "1,234", {}, "set `thousands` to ','\\. A job can"),
        (int, "1.234", {}, "set `decimal` to ',' and `thousands` to '.'\\. A job can"),
        (Decimal, "1.234,5", {}, "set `decimal` to ',' and `thousands` to '.'\\. A job can"),
        (Decimal, "1\xa0234,5", {"decimal": ","}, "set `thousands` to ' '\\. A job can"),
        (float, "1,23,4", {"thousands": ","}, "a function of your own"),
        (date, "31.12.2024", {}, "`formats`: '%d.%m.%Y'\\. A job can"),
        (date, "01/02/2024", {}, "`formats`: '%d/%m/%Y' or '%m/%d/%Y'\\. A job can"),
        (datetime, "12/31/2024 1:00 PM", {}, "`formats`: '%m/%d/%Y %I:%M %p'\\. A job can"),
        (
            date,
            "12/31/2024",
            {"formats": {"it": "%d/%m/%Y"}},
            "not a date in the format %d/%m/%Y.*It does fit '%m/%d/%Y'\\. ",
        ),
        (date, "31.02.2024", {"formats": {"it": "%d.%m.%Y"}}, r"fit that format, or is not a real date\. A job can"),
    ],
)
def test_an_error_names_the_option_that_takes_the_cell(file, kind, text, options, advice):
    with pytest.raises(InputError, match=f"line 2: the column 'it' holds .*{advice}"):
        column(file, [text], types={"it": kind}, **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"null": "NA"}, "apply to typed columns"),
        ({"types": "infer", "thousands": "."}, "Set `decimal` to ','"),
        ({"types": "infer", "decimal": ";"}, "decimal must be"),
        ({"formats": {"a": "%d/%m"}}, "has no year"),
        ({"formats": {"a": "%Y %Q"}}, "strptime does not take"),
        ({"formats": {"a": "%Y"}, "types": {"a": int}}, "whose type is not date"),
        ({"formats": {"a": "%Y"}, "columns": ["b"]}, "which `columns` leaves out"),
        ({"columns": [0]}, "indexes only with `header=False`"),
        ({"columns": [-1], "header": False}, "They count from 0"),
        ({"types": "guess"}, "types must be 'infer'"),
    ],
)
def test_wrong_options(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        read.csv("a.csv", **options)


def test_a_name_matches_in_another_case_if_only_one_column_does(file):
    path = file("Amount,id,ID\n1,2,3\n")
    assert list(read.csv(path, columns=["amount", "ID"], types={"AMOUNT": int})) == [{"amount": 1, "ID": "3"}]
    assert list(read.csv(path, types={"amount": int, "id": int})) == [{"amount": 1, "id": 2, "ID": "3"}]
    with pytest.raises(InputError, match="has no column 'Id'; it has Amount, id, ID"):
        list(read.csv(path, columns=["Id"]))
    with pytest.raises(InputError, match="names the column 'Amount' twice"):
        list(read.csv(path, types={"amount": int, "AMOUNT": float}))


def test_columns_go_by_index_without_a_header(inline, file, any_parser):
    def source(**options):
        return read.csv(file("a,1,\nb\nc,2.5,x,true\n"), ",", header=False, **options)

    assert repr(list(source(types="infer"))) == repr([["a", 1.0, None], ["b"], ["c", 2.5, "x", True]])
    assert list(source(types={1: float})) == [["a", 1.0, ""], ["b"], ["c", 2.5, "x", "true"]]
    table = pyarrow.Table.from_batches(list(read.columns(source(types={1: float}))))
    assert table.to_pydict() == {"0": [*"abc"], "1": [1, None, 2.5], "2": ["", None, "x"], "3": [None, None, "true"]}
    result = inline(keep, inputs=source(columns=[1, 0], types={1: float}), skip_bad_records=1)
    assert ([row for _, row in result], [skip.line for skip in result.skipped]) == ([[1.0, "a"], [2.5, "c"]], [2])
    batches = records(read.columns(source(columns=[1], types="infer")), skip_bad_records=1)
    assert rows_of_batches(batches) == [{"1": 1.0}, {"1": 2.5}]
    assert list(read.csv(file("a,1\n"), header=False, names=["x", "y"], columns=[1], types={1: int})) == [{"y": 1}]


def test_a_schema_reads_cells_with_the_files_spellings(file):
    path = file("sum;day;n;note\n1.250,5;01.03.2024;007;NA\n")
    source = read.csv(path, types="infer", null="NA", decimal=",", thousands=".", formats={"day": "%d.%m.%Y"})
    batches = read.columns(source, {"sum": Decimal, "day": date, "n": int, "note": str})
    assert rows_of_batches(batches) == [{"sum": Decimal("1250.5"), "day": DAY, "n": 7, "note": None}]


@pytest.mark.skipif(not loops.COMPILED, reason="the fallback builds arrays with pyarrow, which imports pandas")
def test_columns_of_any_compiled_type_import_no_pandas(script, file):
    file("a,b,c,d\n1.5,2024-03-01 12:00,true,1\n2,,,x\n3,,,\n", "in/year=2024/k=x/a.csv")
    program = """
        import sys
        from datetime import datetime
        from decimal import Decimal
        from mapreduce import read, run

        source = read.columns(read.csv("in", types={"a": Decimal, "b": datetime, "c": bool, "d": int}))
        result = run(lambda batch: [batch.shape], inputs=source, backend="inline", skip_bad_records=1)
        print(sum(rows for rows, _ in result), "pandas" in sys.modules)
    """
    assert script.output(program).strip() == "2 False"
