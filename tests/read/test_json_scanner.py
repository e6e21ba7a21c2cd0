"""The compiled scanner of JSON Lines agrees with msgspec, and `read.columns` gives the same with it as without."""

import datetime
import json
from decimal import Decimal

import msgspec
import pyarrow
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from mapreduce import emit, read, run
from mapreduce._native import loops
from mapreduce.errors import MapReduceError

pytestmark = pytest.mark.skipif(not loops.COMPILED, reason="the fallback has no scanner")

_INTS = st.integers(-3, 3) | st.sampled_from([2**53, 2**53 + 1, 2**63 - 1, 2**63, -(2**63), -(2**63) - 1, 10**30])
_FLOATS = st.floats(-1e99, 1e99)
_TEXTS = st.text('a"\\/\n\x7f é\u20ac\U0001f600', max_size=12)
_VALUES = st.recursive(
    st.none() | st.booleans() | _INTS | _FLOATS | _TEXTS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from("xy"), inner),
    max_leaves=3,
)


@st.composite
def blocks(draw, rows):
    lines = [
        json.dumps(row, ensure_ascii=draw(st.booleans()), separators=draw(st.sampled_from([",:", (" ,\t", " : ")])))
        for row in draw(st.lists(rows, min_size=1, max_size=5))
    ]
    return "\n".join(lines).encode() + draw(st.sampled_from([b"", b"\n"]))


def scanned_rows(data):
    cells = loops.JsonCells(data, None, msgspec.json.decode)
    if not cells.is_scanned:
        return None
    return [sorted(map(repr, row.items())) for row in cells.rows()]


def parsed_rows(data):
    return [sorted(map(repr, msgspec.json.decode(line).items())) for line in loops.lines_of_bytes(data)]


_ANY_BLOCKS = blocks(st.dictionaries(st.sampled_from(["a", "ab", "é", '"', ""]), _VALUES))


@given(_ANY_BLOCKS)
def test_ordinary_lines_are_scanned(data):
    assert scanned_rows(data) == parsed_rows(data)


@settings(max_examples=2 * settings().max_examples)
@given(_ANY_BLOCKS, st.randoms(use_true_random=True))
def test_a_block_is_taken_only_if_msgspec_takes_it(data, rng):
    pieces = [b"", b"\\ud800", b"\\udc00", b"e999", b"NaN", *(bytes([byte]) for byte in b'{}[]",:\\0-.eu \n\0\x1f\xff')]
    for _ in range(100):
        at = rng.randrange(len(data))
        damaged = data[:at] + rng.choice(pieces) + data[at + rng.randrange(2) :]
        rows = scanned_rows(damaged)
        assert rows is None or rows == parsed_rows(damaged)


@pytest.mark.parametrize(
    "line",
    ['{"a": 1, "\\u0061": 2}', '{"a": 1,}', '{"a": 1e999}', f'{{"a": {"9" * 5000}}}', f'{{"a": {"[" * 99}{"]" * 99}}}'],
    ids=len,
)
def test_what_is_doubtful_is_left_to_python(line):
    assert scanned_rows(line.encode()) is None


_COLUMNS = {
    "int": _INTS,
    "number": st.integers(-3, 3) | _FLOATS,
    "text": _TEXTS,
    "flag": st.booleans(),
    "day": st.sampled_from(["2024-02-29", "2024-02-29", "soon"]),
    "lists": st.lists(st.integers(0, 3), max_size=2),
    "year": st.just(7),
    "any": _VALUES,
}
_SCHEMAS = [
    None,
    None,
    {"int": int, "number": float, "text": str, "flag": bool, "absent": int, "year": int},
    {"int": float, "number": Decimal, "day": datetime.date, "lists": list[float]},
    {"int": Decimal, "any": str},
    pyarrow.schema([pyarrow.field("int", pyarrow.int8(), nullable=False), ("number", pyarrow.float32())]),
    pyarrow.schema([("int", pyarrow.uint64()), ("text", pyarrow.large_string()), ("number", pyarrow.int64())]),
]


def describe(batch):
    batch.validate(full=True)
    emit(str(batch.schema), repr(batch.to_pylist()))


@settings(max_examples=2 * settings().max_examples)
@given(
    st.sets(st.sampled_from(list(_COLUMNS))).flatmap(
        lambda names: blocks(st.fixed_dictionaries({}, optional={name: _COLUMNS[name] | st.none() for name in names}))
    ),
    st.sampled_from(_SCHEMAS),
)
@example(b'{"number": -0}\n{"number": 1.5E+2}\n{"number": -0.0}\n{"text": "\\/\\b\\u00E9"}', None)
def test_columns_are_those_of_the_rows(tmp_path_factory, data, schema):
    directory = tmp_path_factory.mktemp("lines")
    (directory / "year=1").mkdir()
    (directory / "year=1" / "f.jsonl").write_bytes(data.rstrip() + b"\n")  # so that it is one batch
    source = read.columns(read.jsonl(directory), schema)

    def outcome():
        try:
            result = run(describe, inputs=source, backend="inline", shard_size=10**6, skip_bad_records=9)
        except MapReduceError as error:
            return str(error)
        return list(result), list(result.skipped)

    scanned = outcome()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(loops, "JsonCells", None)
        assert scanned == outcome()
