"""The compiled CSV reader against the csv module and Python's conversions, and rows of only some fields."""

import datetime
from decimal import Decimal

import pyarrow
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from mapreduce import InputError, read
from mapreduce._native import loops
from mapreduce._types.schema import parse_schema
from mapreduce.read import _text
from mapreduce.read._columnar import _OfRows
from mapreduce.read._converters import convert_cells, type_name_of
from mapreduce.read._csv import columns as csv_columns
from mapreduce.read._csv import rows as csv_rows
from mapreduce.read._csv.dialect import Dialect
from mapreduce.read._csv.inference import forms_of
from mapreduce.read._spelling import PLAIN, Spelling

needs_compiled = pytest.mark.skipif(not loops.COMPILED, reason="it tests the compiled code")


def outcome(source):
    """Return the records and the bad records, each with its line and text, or else the error."""
    records, bad = [], []
    try:
        for split in source.shards():
            for batch in source._read(split, lambda place, why, text: bad.append((place.line, why, text))):
                for index, record in enumerate(batch.records):
                    if hasattr(record, "schema"):
                        record.validate(full=True)
                        records += [(row, record.schema) for row in record.to_pylist()]
                    else:
                        records.append((record, batch.locate(index).line, batch.text_of(index)))
    except InputError as error:
        return str(error)
    return records, sorted(bad)


def in_python(monkeypatch, source):
    with monkeypatch.context() as patch:
        patch.setattr(loops, "CsvCells", None)
        return repr(outcome(source))


_PIECES = [
    *",,,,\n\n",
    '"',
    '""',
    '"a,\n"',
    "a",
    "1",
    "234",
    "long" * 15,
    " ",
    "\t",
    "\r",
    "\r\n",
    "\\",
    "#",
    "#!",
    "\xa0",
    "¦",
    "¢",
]


@settings(max_examples=6 * settings().max_examples)
@given(
    st.lists(st.sampled_from(_PIECES), max_size=16).map("".join),
    st.sampled_from([",", ",", "\t", "¦", ", "]),
    st.sampled_from([{}, {}, {"quote": None}, {"escape": "\\"}, {"comment": "#!"}]),
    st.sampled_from([{}, {"types": {"a": int, "b": str}}, {"header": False}, {"header": False, "types": {0: str}}]),
    st.sampled_from([3, 1000]),
)
@example('""\n"",\n,""\n"",,\n1,234,\n1,2,\n', ",", {}, {"types": {"a": int, "b": str}}, 1000)
@example("a\\\nb,c\\\n\n1,\\\n2", ",", {"escape": "\\"}, {}, 1000)
@example('1,"a,\n",\n', "\t", {}, {}, 1000)
def test_the_scanner_agrees_with_the_csv_module(file, monkeypatch, body, delimiter, dialect, options, chunk):
    path = file(("a,b\n" + body).replace(",", delimiter))
    source = read.csv(path, None if delimiter == ", " else delimiter, **dialect, **options)
    monkeypatch.setattr(_text, "CHUNK", chunk)
    assert repr(outcome(source)) == in_python(monkeypatch, source)


@needs_compiled
@pytest.mark.parametrize(
    ("content", "options"),
    [
        ("a,b,\n1,x,\n2,y,\n", {}),
        ("a,b\n1,x,\n2,y, ,\n", {}),
        ("\ufeffa,b\r\n1,x\r\n\r\n,\r\n2,y", {}),
        ("a,b\r1,x\r2,y\r", {}),
        ("a,b\n1,x\n7\n2,y\n", {}),
        ('a, b\n1, x\n2, "y"\n', {}),
        ('a\tb\n1\t"x\n""x"""\n2\ty\n', {}),
        ("a¦b\n1¦é\n2¦y\n", {"delimiter": "¦"}),
        ('a,b\n1,x\\,\\\n\n2,"\\""\n', {"escape": "\\"}),
        ("a,b\n1,x\n// note\n2,y\n", {"comment": "//"}),
        ("1,x\n2\n", {"header": False, "types": {0: int}}),
        ("a;b\n 1.000;NA\n+2;y\n", {"decimal": ",", "thousands": ".", "null": "NA"}),
    ],
)
def test_quirks_need_neither_the_csv_module_nor_python_conversions(file, monkeypatch, content, options):
    monkeypatch.delattr(csv_rows, "_parse_with_csv_module")
    monkeypatch.delattr(csv_columns, "convert_cells")
    records, _ = outcome(read.csv(file(content), **{"types": {"a": int}} | options))
    assert len(records) == 2


def scanned(texts):
    return loops.CsvCells("".join(f"x|{text}\n" for text in texts), Dialect("|", None, None, None), 2, False)


def joined(*parts):
    return st.tuples(*map(st.sampled_from, parts)).map("".join)


_NUMBERS = st.one_of(
    st.lists(st.sampled_from([*"0019.,-+e '\xa0_", "12", "345", "0" * 9, "9" * 9, "nan", "Inf"]), max_size=7).map(
        "".join
    ),
    st.floats().map(repr),
    st.builds("{:.{}f}".format, st.floats(0, 1e17), st.integers(0, 22)),
    st.builds("{}e-{}".format, st.integers(10**15, 10**19), st.integers(0, 24)),
    st.builds("{:,}".format, st.integers(-(2**64), 2**64)),
    st.sampled_from(["9007199254740993", "4503599627370497.5", "12,34,567", "9223372036854775808", "-0", "1e999"]),
)
_DATES = [
    "2024-02-29",
    "2023-02-29",
    "1900-02-29",
    "2024-04-31",
    "2024-08-31",
    "0000-01-01",
    "0001-01-01",
    "2024-13-01",
]
_CLOCKS = joined(
    ["00:00", "23:59:59", "24:00:00", "12:60", "1:00", "12:00:60"],
    ["", "", ".5", ".123456", ".1234567", ".000000000", ".1234567891", "."],
    ["", "", "Z", "+01:30", "-0130", "+01", "-00:00", "+24:00", "+01:", " "],
)
_MOMENTS = st.sampled_from(_DATES) | st.tuples(joined(_DATES, "T _"), _CLOCKS).map("".join)
_WORDS = st.sampled_from(["true", "FALSE", "t", "N", "Yes", "no", "1", "0", "\x11", "tru", "NA", " NA ", "", " ", "\t"])
_SPELLINGS = st.sampled_from(
    [
        PLAIN,
        Spelling(("NA", "-0", "nan")),
        Spelling(thousands=","),
        Spelling(decimal=","),
        Spelling(decimal=",", thousands="."),
        Spelling(decimal=",", thousands=" "),
    ]
)


def assert_parsed_as_in_python(texts, kind, spelling):
    """Return how many of the texts the compiled code has parsed."""
    parser, cells = loops.CellParser(type_name_of(kind), spelling), scanned(texts)
    values, misses = parser.values(cells, 1, loops.CellCache(100))
    refused = []
    wanted = convert_cells(texts, kind, lambda index, why: refused.append(index), spelling)
    assert set(refused) <= set(parser.check(cells, 1)) <= set(misses)
    assert repr(values) == repr([None if index in misses else value for index, value in enumerate(wanted)])
    return len(texts) - len(misses)


@needs_compiled
@settings(max_examples=2 * settings().max_examples)
@given(st.lists(_NUMBERS | _MOMENTS | _CLOCKS | _WORDS, min_size=8, max_size=12), _SPELLINGS)
def test_compiled_conversions_and_forms_are_pythons(texts, spelling):
    for kind in (int, float, Decimal, bool, datetime.date, datetime.datetime, datetime.time):
        assert_parsed_as_in_python(texts, kind, spelling)
    for text in texts:
        forms, misses = loops.CellParser("str", spelling).forms(scanned([text]), 1)
        assert misses or forms == forms_of([text], spelling)


@needs_compiled
def test_floats_of_many_digits_are_rounded_and_judged_exactly():
    numbers = [n**3.7 / 7 for n in range(1, 700)] + [1 / n for n in range(1, 700)] + [2.0**n for n in range(-20, 55)]
    texts = [form % number for number in numbers for form in ("%r", "%.17g", "%.16g", "%.18e")]
    assert assert_parsed_as_in_python(texts, float, PLAIN) == len(texts)
    _, misses = loops.CellParser("str", PLAIN).forms(scanned(texts), 1)
    taken = [texts[index] for index in set(range(len(texts))) - set(misses)]
    assert all(Decimal(repr(float(text))) == Decimal(text) for text in taken)
    assert sum(index % 4 == 0 for index in misses) < 10  # of Python's own spellings


@needs_compiled
@given(
    st.sampled_from(
        ["%d/%m/%Y", "%m%d%y", "%d-%b-%y %I:%M %p", "%B %d, %Y", "%Y.%m.%d %H:%M:%S.%f", "%Y%m%dT%H%M%z", "%I:%M"]
    ),
    st.datetimes(datetime.datetime(1000, 1, 1), timezones=st.just(datetime.timezone(datetime.timedelta(hours=-3.5)))),
    st.lists(st.tuples(st.integers(0, 25), st.sampled_from(["", *"0139 a"])), max_size=12),
)
def test_compiled_formats_are_strptimes(time_format, moment, edits):
    text = moment.strftime(time_format)
    texts = [text, text.upper(), *(text[:at] + other + text[at + 1 :] for at, other in edits)]
    for kind in (datetime.datetime, datetime.date):
        assert assert_parsed_as_in_python(texts, kind, Spelling(format=time_format))
    assert_parsed_as_in_python(texts, datetime.time, Spelling(format=time_format))


def _checked(text):
    if "x" in text:
        raise ValueError
    return text.upper()


_CELLS = {
    None: ["a", "", "é"],
    str: ["a", "", '""', "NA"],
    int: ["1", "", "NA", "-7", "x", "\t3", "9" * 19, "1" * 25],
    float: ["0.5", "", "1e400", "x"],
    bool: ["true", "n", "", "2"],
    Decimal: ["1.50", "-0.125", "", "1e3", "NaN", "1e99", "1" * 30, "1" * 40, "x"],
    datetime.date: ["2024-02-29", "20240101", "2023-02-29", ""],
    datetime.datetime: [
        "2024-02-29 01:02:03.5",
        "1960-01-01",
        "2024-01-01T00:00:00.000000001",
        "2024-01-01 01:00Z",
        "x",
    ],
    datetime.time: ["01:02", "01:02:03.1234567", "", "x"],
    datetime.timedelta: ["1:30:00", "", "x"],
    _checked: ["a", "x", ""],
    "infer": ["1", "2.5", "", "NA", "007", "2024-01-01", "2024-01-01 12:00"],
}


@st.composite
def tables(draw):
    """Draw the text of a file, and the options that read it."""
    kinds = draw(st.lists(st.sampled_from(list(_CELLS)), min_size=2, max_size=3))
    row = st.tuples(*(st.sampled_from(_CELLS[kind]) for kind in kinds)).map(",".join)
    lines = draw(st.lists(st.one_of(row, row, row, st.sampled_from(["a", "1,234,5,"])), max_size=5))
    types = {name: kind for name, kind in zip("abc", kinds, strict=False) if kind}
    options = {"names": list("abc"[: len(kinds)]), "types": types, "null": "NA" if types else (), "delimiter": ","}
    return "\n".join(lines), options


@settings(max_examples=2 * settings().max_examples)
@given(tables(), st.frozensets(st.sampled_from("abcz")))
@example(("1,2\nx,x", {"names": ["a", "b"], "types": {"a": "infer", "b": int}}), frozenset("b"))
def test_building_only_some_fields_changes_no_answer_and_no_bad_record(file, monkeypatch, table, fields):
    text, options = table
    source = read.csv(file(text), **options)
    records, bad = outcome(source)
    assert repr((records, bad)) == in_python(monkeypatch, source)
    narrowed = [({name: row[name] for name in row if name in fields}, line, text) for row, line, text in records]
    assert repr(outcome(source._building_only(fields))) == repr((narrowed, bad))
    assert in_python(monkeypatch, source._building_only(fields)) == repr((narrowed, bad))


@settings(max_examples=2 * settings().max_examples)
@given(tables())
def test_compiled_batches_are_pythons_and_hold_the_rows(file, monkeypatch, table):
    text, options = table
    source = read.csv(file(text), **options)
    batches = outcome(read.columns(source))
    assert repr(batches) == in_python(monkeypatch, read.columns(source))
    rows, bad = outcome(source)
    if not isinstance(batches, str) and batches[1] == bad and "000000001" not in text and "1234567" not in text:
        assert [row for row, _ in batches[0]] == [row for row, _, _ in rows]


_DECLARED = {
    str: [str, pyarrow.large_string(), pyarrow.dictionary(pyarrow.int32(), pyarrow.string())],
    int: [int, pyarrow.uint8(), pyarrow.uint64()],
    float: [float, pyarrow.float32()],
    bool: [bool],
    Decimal: [Decimal, pyarrow.decimal128(4, 2), pyarrow.decimal256(50, 1)],
    datetime.date: [datetime.date, pyarrow.date64()],
    datetime.datetime: [datetime.datetime, *map(pyarrow.timestamp, ["s", "ns"]), pyarrow.timestamp("us", "UTC")],
    datetime.time: [datetime.time, pyarrow.time32("s"), pyarrow.time64("ns")],
}


@settings(max_examples=3 * settings().max_examples)
@given(st.lists(st.sampled_from(list(_DECLARED)), min_size=2, max_size=2), st.booleans(), st.data())
def test_batches_follow_a_schema_as_they_do_when_made_from_rows(file, kinds, has_fields, data):
    schema = {name: data.draw(st.sampled_from(_DECLARED[kind])) for name, kind in zip("ab", kinds, strict=True)}
    if has_fields and all(isinstance(declared, pyarrow.DataType) for declared in schema.values()):
        schema = pyarrow.schema([pyarrow.field(name, declared, nullable=False) for name, declared in schema.items()])
    lines = data.draw(st.lists(st.tuples(*(st.sampled_from(_CELLS[kind]) for kind in kinds)).map(",".join), max_size=4))
    source = read.csv(file("\n".join(lines)), ",", names=["a", "b"])
    of_rows = _OfRows(source._with_schema(parse_schema(schema)), schema)
    assert not isinstance(read.columns(source, schema), _OfRows)

    def without_reasons(found):  # which may name either of two bad cells
        return "error" if isinstance(found, str) else repr((found[0], [(line, text) for line, _, text in found[1]]))

    assert without_reasons(outcome(read.columns(source, schema))) == without_reasons(outcome(of_rows))


@pytest.mark.parametrize(
    "change",
    [
        dict.clear,
        dict.popitem,
        lambda row: row.update(a=row.pop("a")),
        lambda row: row.update(c=[row]),
        lambda row: row.update({1: 1}) or row.pop(1),
        lambda row: row.popitem() and row.update(z=1),
        lambda row: row.update(a=[]),
    ],
)
def test_what_a_map_does_to_one_row_shows_in_no_other(file, change):
    seen = []
    for row in read.csv(file("a,b\n" + "".join(f"{n},[{n}]\n" for n in range(6))), types={"a": int, "b": list}):
        seen.append(list(row.items()))
        change(row)
    assert seen == [[("a", n), ("b", [n])] for n in range(6)]
