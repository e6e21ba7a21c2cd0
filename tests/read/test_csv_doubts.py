"""CSV that could be read in two ways: what inference leaves as text, and what the user is told."""

from decimal import Decimal

import pyarrow
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import records

from mapreduce import InputError, TaskError, agg, emit, read, run
from mapreduce._native import loops


@pytest.fixture(params=["chosen", "csv module"])
def any_parser(request, monkeypatch):
    if request.param == "csv module":
        monkeypatch.setattr(loops, "CsvCells", None)


def inferred(paths, name, **options):
    """Return the `repr` of an inferred column, which must be the same by rows and by columns."""
    source = read.csv(paths, **{"types": "infer"} | options)
    values = [row[name] for row in source]
    assert pyarrow.Table.from_batches(list(read.columns(source)))[name].to_pylist() == values
    return repr(values)


@pytest.mark.parametrize(
    ("text", "options", "values"),
    [
        ("n;x\n1.250;a\n980;b\n", {}, ["1.250", "980"]),
        ("n\tx\n1.250\t1,5\n980\tN/A\n", {}, ["1.250", "980"]),
        ('n,x\n-1.250,"1.000,5"\n980,2\n', {}, ["-1.250", "980"]),
        ("n;x\n1.250;1,5\n980;2\n", {"decimal": "."}, [1.25, 980.0]),
        ("n;x\n1.250;1,5\n980;2\n", {"decimal": ",", "thousands": "."}, [1250, 980]),
        ("n;x\n1.250;1,500\n980;2\n", {"thousands": ","}, [1.25, 980.0]),
        ("n;x\n1.250;a\n0.125;b\n", {}, [1.25, 0.125]),
        ("n;x\n1.250;a\n1234.567;b\n", {}, [1.25, 1234.567]),
        ("n\tx\n1.250\t1,5\n980\ta,b\n", {}, [1.25, 980.0]),
        ("n,x\n1.250,a\n980,b\n", {}, [1.25, 980.0]),
        ("n\n1E5\n2\n", {}, ["1E5", "2"]),
        ("n\n2310009E13\n1e0\n", {}, ["2310009E13", "1e0"]),
        ("n\n1E+5\n1.0E5\n1e-3\n", {}, [1e5, 1e5, 0.001]),
    ],
)
def test_a_number_that_may_mean_something_else_stays_text(file, any_parser, text, options, values):
    assert inferred(file(text), "n", **options) == repr(values)


def typed(source):
    """Return a source's column `n`, which must be the same by rows and by columns."""
    values = [row["n"] for row in source]
    assert pyarrow.Table.from_batches(list(read.columns(source)))["n"].to_pylist() == values
    return values


@pytest.mark.parametrize("kind", [float, Decimal])
@pytest.mark.parametrize("top", ["980;a\n", "980;01.03\n", "980;a\n" * 40 + "0.5;a\n"])
def test_a_declared_number_that_may_have_thousands_fails_the_job(file, any_parser, kind, top):
    source = read.csv(file(f"n;x\n{top}-1.250;b\n"), types={"n": kind})
    message = rf"line {2 + top.count(';')}: the column 'n' holds '-1.250'.* means -1.25, .* means -1250, "
    for rows in (source, read.columns(source)):
        with pytest.raises(InputError, match=message):
            list(rows)
    with pytest.raises(InputError, match=message):  # also where the column is not used, and rows may be skipped
        run(lambda row: emit(row["x"], 1), inputs=source, skip_bad_records=5, backend="inline")


@pytest.mark.parametrize(
    ("text", "options", "values"),
    [
        ("n;x\n1.250;a\n0.5;b\n", {}, [1.25, 0.5]),
        ("N;x\n1.250;a\n0.5;b\n", {}, [1.25, 0.5]),
        ("1.250;a\n0.5;b\n", {"names": ["n", "x"]}, [1.25, 0.5]),
        ("n;x\n1.250;0.5\n", {"types": {...: float}}, [1.25]),
        ("n;x\n" + "1;a\n" * 40 + "0.125;a\n1234.567;b\n", {}, [1] * 40 + [0.125, 1234.567]),
        ("n;x\n9.999;a\n2;b\n", {"null": "9.999"}, [None, 2]),
        ("n;x\n1.250;a\n", {"decimal": "."}, [1.25]),
        ("n;x\n1.250;a\n", {"thousands": ","}, [1.25]),
        ("n;x\n1.250;a\n", {"decimal": ",", "thousands": "."}, [1250]),
        ("n,x\n1.250,a\n", {}, [1.25]),
    ],
)
def test_a_declared_number_whose_point_is_plain(file, any_parser, text, options, values):
    assert typed(read.csv(file(text), **{"types": {"n": float}} | options)) == values


_CELLS = st.sampled_from(["1", "1.250", "1.5", "1,5", "1,250", "1.250,5", "N/A", "", "x"])


@given(st.lists(st.tuples(_CELLS, _CELLS).map("\t".join), min_size=2, max_size=4))
def test_doubts_do_not_depend_on_the_sharding(file, lines):
    def rows(texts):
        paths = [file(f"a\tb\n{text}\n", f"{index}.tsv") for index, text in enumerate(texts)]
        return repr(list(read.csv(paths, "\t", types="infer")))

    assert rows(lines) == rows(["\n".join(lines)])


@pytest.mark.parametrize(
    ("cells", "advice"),
    [
        (["1", "N/A", "-"], "cells such as 'N/A' and '-'. To convert it, add 'N/A' and '-' to `null`."),
        (["2024-03-01", "NULL"], "add 'NULL' to `null`."),
        (["1", "12,5"], "cells such as '12,5'. To convert it, set `decimal` to ','."),
        (["1.250,50", "N/A"], "set `decimal` to ',' and `thousands` to '.', and add 'N/A' to `null`."),
        (["1,234.5"], "set `thousands` to ','."),
        (["1,234"], "set `decimal` to ',', or else `thousands` to ','."),
        (["1\xa0234,5"], "set `decimal` to ',' and `thousands` to ' '."),
        (["1.250"], "set `decimal` to '.', or else `decimal` to ',' and `thousands` to '.'."),
        (["1.5", "#DIV/0!"], "add '#DIV/0!' to `null`."),
        (["01/03/2024", ""], "give its format in `formats`: '%d/%m/%Y' or '%m/%d/%Y'."),
        (["01.03.2024 09:30", "13.03.2024 10:00"], "give its format in `formats`: '%d.%m.%Y %H:%M'."),
        (["1 Mar 2024"], "give its format in `formats`: '%d %b %Y'."),
        (["1.2.10"], None),
        (["10/20/30/40"], None),
        (["NA", "FR"], None),
        (["NA"], None),
        (["1,5", "007"], None),
        (["1", "2.5"], None),
    ],
)
def test_one_line_names_the_options_that_would_convert_a_column(file, any_parser, capsys, cells, advice):
    path = file("id;n\n" + "".join(f"1;{cell}\n" for cell in cells))
    list(read.csv(path, types="infer"))
    said = capsys.readouterr().err.splitlines()
    assert ["the column 'n' as text" in line and advice in line for line in said] == ([True] if advice else [])
    list(read.csv(path, types={"n": str, ...: "infer"}))
    assert not capsys.readouterr().err


def test_a_job_of_many_shards_says_it_once(inline, file, capsys):
    source = read.csv(file("n\n" + "1\nN/A\n" * 20), types="infer")
    with pytest.raises(TaskError, match="`null`, `decimal` or `thousands`"):
        inline(lambda row: emit(None, row["n"]), agg.sum(), inputs=source, shard_size=50)
    [line] = capsys.readouterr().err.splitlines()
    assert "add 'N/A' to `null`" in line


def test_inferred_columns_match_in_any_letter_case_unless_a_file_has_both(file):
    paths = [file("Amount,x\n1,a\n", "a"), file("x;AMOUNT\nb;2.5\n", "b")]
    assert inferred(paths, "Amount") == "[1.0, 2.5]"
    assert records(read.csv(paths, types="infer")) == [{"Amount": 1, "x": "a"}, {"x": "b", "Amount": 2.5}]
    paths.append(file("Amount,AMOUNT\n3,4\n", "c"))
    assert list(map(list, read.csv(paths, types="infer"))) == [["Amount", "x"], ["x", "AMOUNT"], ["Amount", "AMOUNT"]]


def test_one_column_of_numbers_is_not_split_at_their_commas(file):
    assert inferred(file("n\n1,5\n2\n"), "n", decimal=",") == "[1.5, 2.0]"
    assert inferred(file('n\n1,234.5\n"2,000"\n'), "n", thousands=",") == "[1234.5, 2000.0]"
    assert list(read.csv(file("1,5\n2,5\n"), header=False, types="infer", decimal=",")) == [[1.5], [2.5]]
    assert inferred(file("m,n\n1,5\n2,5\n"), "n", decimal=",") == "[5, 5]"
    with pytest.raises(InputError, match="`skip_rows`"):
        inferred(file("Sales\nm,n\n1,5\n2,5\n"), "n", decimal=",")


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("a,b\n1,234.50,x\n", "If 1,234.50 is one number.*needs quotes"),
        ("id,a,b\n7,1,234.50,x\n8,2,y\n", "line 2.*is one number.*needs quotes"),
        ("a,b\nx,1\ny,12,5\n", "line 3.*If 12,5 is one number.*needs quotes"),
        ("amount\n1,5\n2,5\n", "If 1,5 is one number.*`decimal`"),
        ("amount\n1,5\n", "If 1,5 is one number.*`decimal`"),
        ("amount\n1\n2\n3\n1,5\n", "line 5.*If 1,5 is one number.*`decimal`"),
    ],
)
def test_a_comma_in_a_number_is_not_blamed_on_a_title(file, text, advice):
    with pytest.raises(InputError, match=advice) as raised:
        list(read.csv(file(text), types="infer"))
    assert "skip_rows" not in str(raised.value)


@pytest.mark.parametrize(
    ("time_format", "message"),
    [
        ("%d/%M/%Y", "a minute but no hour. The month is %m"),
        ("%Y-%M-%d %H:%M", "%M twice. The month is %m"),
        ("%Y-%m-%d %H:%m", "%m twice.*the minute is %M"),
        ("%Y-%M-%d %H:%m", "the month right after the hour"),
        ("%d/%d/%Y", "%d twice"),
        ("%d %Y", "a day but no month"),
        ("%H:%S", "a second but no minute"),
        ("%I:%M", "no AM or PM.*%H"),
        ("%H:%M %p", "That hour is %I"),
    ],
)
def test_a_format_that_would_give_wrong_values_is_refused(time_format, message):
    with pytest.raises(ValueError, match=message):
        read.csv("a.csv", formats={"day": time_format})


@pytest.mark.parametrize(
    ("time_format", "text", "value"),
    [("%M:%S", "04:30", "00:04:30"), ("%Y-%j", "2024-032", "2024-02-01"), ("%m/%Y", "03/2024", "2024-03-01")],
)
def test_a_format_may_leave_fields_out(file, time_format, text, value):
    assert [str(row["t"]) for row in read.csv(file(f"t\n{text}\n"), formats={"t": time_format})] == [value]


def test_a_ragged_row_does_not_show_that_points_are_decimal(file):
    source = read.csv(file("n;x\n0.5;a;b\n1.250;a\n2;a\n3;a\n"), types={"n": float})
    with pytest.raises(InputError, match="ambiguous"):
        run(lambda row: None, inputs=source, skip_bad_records=1, backend="inline")
