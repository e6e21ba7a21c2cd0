"""read.columns, and the compiled rows and JSON, against their references."""

import datetime
import json
from decimal import Decimal

import pyarrow.parquet
import pytest
import strategies
from hypothesis import given, settings
from hypothesis import strategies as st
from support import records

from mapreduce import InputError, agg, emit_many, read
from mapreduce._native import loops
from mapreduce._plan.shards import plan_shards
from mapreduce.read import _text
from mapreduce.write import _json_encoding

_CELLS = {
    None: [
        "a",
        "",
        " ",
        "é",
        "\u3000",
        "あ",
        '"a,b"',
        '"x\ny"',
        '"x\r\n""y"""',
        '""',
        'a"b',
        '"a"b',
        '"open',
        "#",
        "\t\0",
    ],
    str: ["a", "", '""', "long " * 9],
    int: ["1", "-0", "", " 7", "+5", "-", "1.0", "1_0", "9" * 18, "-" + "9" * 18, "٣"],
    float: [
        "0.1",
        "-0.0",
        ".5",
        "5.",
        ".",
        "1e3",
        "",
        "nan",
        "1_0",
        "9007199254740993",
        "0.30000000000000004",
        '"1,5"',
    ],
    Decimal: ["1.50", "-0.00", "007", "", "1e3", "-."],
    datetime.date: ["2024-02-29", "2023-02-29", "2024-12-31", "0000-01-01", "2024-04-31", "2024-13-01", "", "20240101"],
}


@st.composite
def tables(draw):
    kinds = draw(st.lists(st.sampled_from(list(_CELLS)), min_size=1, max_size=3))
    row = st.tuples(*(st.sampled_from(_CELLS[kind]) for kind in kinds)).map(",".join)
    lines = draw(st.lists(st.one_of(row, row, row, st.sampled_from(["", ",", "a,b,c,d"])), max_size=8))
    end = draw(st.sampled_from(["\n", "\n", "\r\n", "\r"]))
    text = end.join(lines) + draw(st.sampled_from(["", end]))
    return text, dict(zip("abc", kinds, strict=False))


def everything(source, rows_of=list):
    """Its records and bad records, each with its place, or else its error."""
    found, bad = [], []
    try:
        for (piece,) in plan_shards(
            source._split_capability.split, source.shards(), 1, 1 << 20, source._slice_capability.text_length
        ):
            for batch in source._read(piece, lambda place, why, text: bad.append((place.line, why, text))):
                found += rows_of(batch)
    except InputError as error:
        return str(error)
    return repr(found), sorted(bad)


@settings(max_examples=8 * settings().max_examples)
@given(tables(), st.sampled_from([5, 1 << 16]), st.sampled_from(['"', None]), st.sampled_from(["#", None]))
def test_compiled_csv_is_the_csv_modules(file, monkeypatch, table, chunk, quote, comment):
    def placed(batch):
        return [(row, batch.locate(at).line, batch.text_of(at)) for at, row in enumerate(batch.records)]

    text, kinds = table
    types = {name: kind for name, kind in kinds.items() if kind}
    source = read.csv(file(text), ",", names=list(kinds), types=types, quote=quote, comment=comment)
    with monkeypatch.context() as patch:
        patch.setattr(loops, "CsvCells", None)
        wanted, bare = everything(source, placed), everything(source, lambda batch: batch.records)
    monkeypatch.setattr(_text, "CHUNK", chunk)
    assert everything(source, placed) == wanted
    if Decimal not in types.values():
        assert everything(read.columns(source), lambda batch: batch.records[0].to_pylist()) == bare


_json = st.recursive(
    st.none()
    | strategies.numbers
    | st.floats()
    | strategies.text
    | st.sampled_from(["\x7f\x1f\u2028/\b", "\\", '\\",:"', 1e-4, 9.9e-5, 1e16]),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.tuples(inner)
        | st.dictionaries(strategies.text | st.just(1), inner, max_size=3)
    ),
    max_leaves=6,
)


@settings(max_examples=3 * settings().max_examples)
@given(
    _json,
    st.booleans(),
    st.sampled_from(["", "1e999", "-0", "1E2", "1.0" + "0" * 30, '"\t"', "01", "[1,]", '{"a":1,"a":2}']),
)
def test_json_is_the_json_modules(file, value, as_ascii, other):
    text = json.dumps(value, ensure_ascii=False).encode("utf-8", "backslashreplace")
    (encoder := _json_encoding.row_encoder()).text_of("x" * 200_000)  # after which it uses msgspec
    assert encoder.text_of({"": value}) == b'{"": %s}' % text
    lines = ["0", json.dumps(value) if as_ascii else text.decode(), *filter(None, [other])]
    try:
        wanted = repr(list(map(json.loads, lines)))
    except ValueError:
        with pytest.raises(InputError, match="line 3: not JSON"):
            list(read.jsonl(file("\n".join(lines))))
    else:
        assert repr(list(read.jsonl(file("\n".join(lines))))) == wanted


@settings(max_examples=3 * settings().max_examples)
@given(
    st.lists(
        strategies.text | strategies.scalars | strategies.numbers | st.integers().map(lambda n: n / 1000), max_size=5
    )
)
def test_compiled_cells_are_pythons(cells):
    row = {str(at): cell for at, cell in enumerate(cells)}
    (encoder := _json_encoding.row_encoder()).text_of("x" * 200_000)
    assert encoder.text_of(row) == _json_encoding.encode_with_json_module(row)


def one_table(source, **options):
    batches = records(source, shard_size=20, **options)
    assert len({batch.schema for batch in batches}) == 1
    return pyarrow.Table.from_batches(batches)


@pytest.mark.slow
def test_every_shard_has_the_same_types(run, file, tmp_path):
    backend = run.keywords["backend"]
    lines = '{"n": 1, "tags": []}\n' * 3 + '{"n": 2.5, "late": {"a": "x"}, "tags": [1]}\n'
    table = one_table(read.columns(read.jsonl(file(lines))), backend=backend)
    assert list(map(str, table.schema.types)) == ["double", "list<item: int64>", "struct<a: string>"]
    assert table.to_pylist()[-2:] == [{"n": 1, "tags": [], "late": None}, json.loads(lines.splitlines()[-1])]
    file("a,b\n1,x\n", "csv/k=1/t"), file("c,a\ny,\n", "csv/k=2/t")
    table = one_table(read.columns(read.csv(tmp_path / "csv", types={"a": int})), backend=backend)
    assert table.to_pydict() == {"a": [1, None], "b": ["x", None], "k": [1, 2], "c": [None, "y"]}


def test_decimals_and_parquet_files_that_differ(inline, file, tmp_path):
    source = read.columns(read.csv(file("sum\n" + "1.5\n" * 9 + "0.125\n"), types={"sum": Decimal}))
    assert one_table(source)["sum"].type == next(iter(source))["sum"].type == pyarrow.decimal128(18, 3)
    assert dict(inline(lambda batch: emit_many("sum", batch["sum"]), agg.sum(), inputs=source)) == {
        "sum": Decimal("13.625")
    }
    for name, columns in {"a": {"n": [1], "s": [None]}, "b": {"n": [0.5], "s": ["x"]}, "c": {"n": ["x"]}}.items():
        (tmp_path / f"t/k={name}").mkdir(parents=True)
        pyarrow.parquet.write_table(pyarrow.table(columns), tmp_path / f"t/k={name}/p")
    rows = read.parquet(f"{tmp_path}/t/k=[ab]", ["n", "s", "k"])
    assert one_table(read.columns(rows)).to_pylist() == list(rows)
    assert one_table(read.head(read.columns(rows), 1)).to_pylist() == list(rows)[:1]
    with pytest.raises(InputError, match="do not fit one schema"):
        one_table(read.columns(read.parquet(tmp_path / "t")))


def test_files_whose_types_are_nearly_alike(tmp_path):
    def table(*arrays):
        for n, array in enumerate(arrays):
            pyarrow.parquet.write_table(pyarrow.table({"x": array}), tmp_path / f"{n}.parquet")
        return one_table(read.columns(read.parquet(tmp_path)))["x"].to_pylist()

    assert table(pyarrow.array(["a"]).dictionary_encode(), ["b"]) == ["a", "b"]
    assert table([Decimal("1.5")], [12345]) == [1.5, 12345]
    with pytest.raises(InputError, match="would lose digits"):
        table([Decimal("12345678901234567.89")], [0.5])


def test_a_schema_parses_text_and_needs_its_columns(file):
    schema, row = {"day": datetime.date, "sum": Decimal}, {"day": datetime.date(2024, 3, 1), "sum": Decimal("19.99")}
    rows = read.csv(file("day,sum,n\n2024-03-01,19.99,1\n", "a"))
    for source in (rows, read.jsonl(file('{"day": "2024-03-01", "sum": 19.99}', "b"))):
        assert one_table(read.columns(source, schema)).to_pylist() == [row]
    with pytest.raises(InputError, match="has no column 'days'"):
        one_table(read.columns(rows, {"days": str}))


def test_a_schema_chooses_columns_and_makes_misfits_bad_records(inline, file):
    rows = read.jsonl(file('{"n": 1, "x": 1}\n{"n": "two"}\n[3]\n{"x": "y"}\n'))
    with pytest.raises(InputError, match=r"the column . holds both int and str values.*`schema`"):
        one_table(read.columns(rows))
    result = inline(
        lambda batch: emit_many(batch["n"], batch), inputs=read.columns(rows, {"n": int}), skip_bad_records=2
    )
    assert (list(result), [skip.line for skip in result.skipped]) == ([(1, {"n": 1}), (None, {"n": None})], [2, 3])
