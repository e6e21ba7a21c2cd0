"""Random chains of all the steps give the rows of `PlainDataset`, in its order and with its types, however they run."""

import csv
import json
import random
import tempfile
from contextlib import ExitStack
from copy import copy
from datetime import date
from decimal import Decimal
from itertools import zip_longest
from pathlib import Path
from unittest import mock

import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from plain_dataset import Desc, PlainDataset, Refused

from mapreduce import Dataset, Pool, TaskError, agg, desc, read, write, write_all

# The first letter of a field's name gives its type, so that a step can be drawn to fit the rows.
CELLS = {
    "i": [0, 1, 2, 3, 4, -7, 2**40, None],
    "f": [0.5, -1.25, 2.0, 3.0, float("inf"), float("nan"), None],
    "s": ["", "a", "a b", "b", "é", "ab", None],
    "d": [date(2024, 1, 1), date(1999, 12, 31), None],
    "m": [Decimal("1.50"), Decimal("2.00"), Decimal("-0.25"), None],
    "l": [[], [1], [1, 2], None],
}
CSV_TYPES = {"i": int, "f": float, "s": str, "d": date, "m": Decimal}
ARROW_TYPES = {"i": "int64", "f": "float64", "s": "string", "d": "date32", "m": pyarrow.decimal128(9, 2)}
ARROW_TYPES["l"] = pyarrow.list_(pyarrow.int64())


def function_of(expression):
    """Return a function whose bytecode has its field names, as that of a user's lambda does."""
    return eval(f"lambda row: {expression}", {})


def numbered(key, rows):
    for number, row in enumerate(rows):
        if number < 3:
            yield row | {"i_rank": number, "s_key": repr(key)}


async def unchanged(row):
    return row


class Chains:
    """Draws the same steps for a Dataset and for a PlainDataset."""

    def __init__(self, rng, directory, options):
        self.rng, self.directory, self.options = rng, directory, options
        self.made = []  # each is a Dataset, its PlainDataset, and the fields that its rows are likely to have
        self.names = 0

    def new_name(self, kind):
        self.names += 1
        return f"{kind}{self.names}"

    def source(self):
        rng = self.rng
        form = rng.choice(["parquet", "parquet", "csv", "jsonl", "items", "frame"])
        kinds = {"csv": "ifsdm", "jsonl": "isl"}.get(form, "ifsdml")
        fields = ["i", "s", *(self.new_name(rng.choice(kinds)) for _ in range(rng.randint(0, 3)))]
        if rng.random() < 0.5:
            fields[1] = self.new_name("s")
        count = rng.choice([0, 1, 7, 30, 30, 60])
        rows = [{name: copy(rng.choice(CELLS[name[0]])) for name in fields} for _ in range(count)]
        if form in ("jsonl", "items") and rows and len(fields) > 2 and rng.random() < 0.3:
            del rng.choice(rows)[fields[-1]]
        path = self.directory / f"{self.new_name('input')}.{form}"
        source = getattr(self, f"as_{form}")(rows, fields, path)
        names = None if form in ("jsonl", "items") else fields
        return Dataset(source, **self.options), PlainDataset(rows, names), fields

    def as_items(self, rows, fields, path):
        return read.items(rows)

    def as_frame(self, rows, fields, path):
        return pyarrow.Table.from_pylist(rows, pyarrow.schema([(name, ARROW_TYPES[name[0]]) for name in fields]))

    def as_parquet(self, rows, fields, path):
        pyarrow.parquet.write_table(self.as_frame(rows, fields, path), path, self.rng.choice([4, 100]))
        return read.parquet(path)

    def as_jsonl(self, rows, fields, path):
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
        return read.jsonl(path)

    def as_csv(self, rows, fields, path):
        for row in rows:
            row.update({name: None for name, cell in row.items() if cell == ""})
        rows[:] = [row for row in rows if set(row.values()) != {None}]  # which would be a blank row
        with open(path, "w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows([fields, *(row.values() for row in rows)])
        return read.csv(path, ",", types={name: CSV_TYPES[name[0]] for name in fields})

    def field(self, fields, kinds="ifsdm"):
        return self.rng.choice([name for name in fields if name[0] in kinds] or [None])

    def key(self, fields):
        name = self.field(fields)
        if name is None:
            return len
        return self.rng.choice([name, name, function_of(f"row[{name!r}]"), function_of(f"dict(row).get({name!r})")])

    def keys(self, fields):
        return [self.key(fields) for _ in range(self.rng.randint(1, 2))]

    def order(self, fields):
        """Return the same sort keys for the two kinds of dataset."""
        keys = [(key, self.rng.random() < 0.5) for key in self.keys(fields)]
        return [[wrap(key) if is_descending else key for key, is_descending in keys] for wrap in (desc, Desc)]

    def chain(self, steps):
        """Return a new chain of so many steps. Raise what the plain one does, with the Dataset as an attribute."""
        made = self.rng.choice(self.made) if self.made and self.rng.random() < 0.3 else self.source()
        for _ in range(steps):
            step = self.rng.choice(STEPS)
            ours, make_plain, fields = getattr(self, step)(*made)
            try:
                made = ours, make_plain(), fields
            except (KeyError, Refused) as error:
                error.dataset = vars(error).get("dataset", ours)
                raise
            if len(made[1].rows) > 300:
                made = made[0].limit(50), made[1].limit(50), fields
            self.made.append(made)
        return made

    def alike(self, method, ours, plain, fields, *arguments, **named):
        return getattr(ours, method)(*arguments, **named), lambda: getattr(plain, method)(*arguments, **named), fields

    def map(self, ours, plain, fields):
        kept = self.rng.sample(fields, self.rng.randint(1, len(fields)))
        cells = ", ".join(f"{name!r}: row[{name!r}]" for name in kept)
        return self.alike("map", ours, plain, kept, function_of(f"{{{cells}}}"))

    def concurrent(self, ours, plain, fields):
        step = ours.map(unchanged) if self.rng.random() < 0.5 else ours.map(dict, concurrency=2)
        return step, lambda: plain.map(dict), fields

    def filter(self, ours, plain, fields):
        name = self.rng.choice(fields)
        tests = [f"row[{name!r}]", f"row.get({name!r}) is not None", f"len(repr(dict(row)[{name!r}])) > 1"]
        if name[0] == "l":  # a change to a cell stays
            tests = [f"row[{name!r}] is None or not row[{name!r}].append(9)"]
        return self.alike("filter", ours, plain, fields, function_of(self.rng.choice(tests)))

    def flat_map(self, ours, plain, fields):
        name = self.rng.choice(fields)
        copies = f"[__import__('copy').deepcopy(row) for _ in range(len(repr(row[{name!r}])) % 3)] or None"
        return self.alike("flat_map", ours, plain, fields, function_of(copies))

    def map_batches(self, ours, plain, fields):
        function = function_of("[each for each in row if len(repr(each)) % 4]")
        return self.alike("map_batches", ours, plain, fields, function, self.rng.choice([1, 4, 100]))

    def assign(self, ours, plain, fields):
        old = self.rng.choice(fields)
        kind, expression = self.rng.choice(
            [("s", f"repr(row[{old!r}])"), ("i", f"len(repr(row.get({old!r})))"), ("i", "len(row)"), ("f", "0.5")]
        )
        new = (self.rng.random() < 0.3 and self.field(fields, kind)) or self.new_name(kind)
        return self.alike("assign", ours, plain, list(dict.fromkeys([*fields, new])), **{new: function_of(expression)})

    def select(self, ours, plain, fields):
        old, *kept = self.rng.sample(fields, self.rng.randint(1, len(fields)))
        new = self.new_name(old[0])
        return self.alike("select", ours, plain, [*kept, new], *kept, **{new: old})

    def aggregate(self, ours, plain, fields):
        rng = self.rng
        keys = {self.new_name(key[0] if isinstance(key, str) else "x"): key for key in self.keys(fields)}
        number, cell = self.field(fields, "i"), self.field(fields)
        choices = [("i", "count", None), ("x", "first", None)]
        if number:
            choices += [("i", "sum", number), ("f", "median", number), ("x", "collect", number)]
        if cell:
            choices += [("i", "count", cell), (cell[0], "max", cell), ("i", "count_distinct", cell)]
        chosen = {self.new_name(kind): what for kind, *what in rng.choices(choices, k=rng.randint(1, 2))}
        step = ours.group_by(**keys).agg(**{name: getattr(agg, kind)(field) for name, (kind, field) in chosen.items()})
        return step, lambda: plain.aggregate(keys, chosen), [*keys, *chosen]

    def map_groups(self, ours, plain, fields):
        keys = self.keys(fields)
        order, plain_order = self.order(fields) if self.rng.random() < 0.6 else ([], [])
        step = ours.group_by(*keys).map_groups(numbered, sort_by=order)
        new_fields = list(dict.fromkeys([*fields, "i_rank", "s_key"]))
        return step, lambda: plain.map_groups(keys, numbered, plain_order), new_fields

    def sort(self, ours, plain, fields):
        order, plain_order = self.order(fields)
        return ours.sort(*order), lambda: plain.sort(*plain_order), fields

    def top(self, ours, plain, fields):
        ours, make_plain, fields = self.sort(ours, plain, fields)
        rows = self.rng.choice([1, 3, 10])
        return ours.limit(rows), lambda: make_plain().limit(rows), fields

    def limit(self, ours, plain, fields):
        return self.alike("limit", ours, plain, fields, self.rng.choice([0, 2, 9, 25, 5000]))

    def distinct(self, ours, plain, fields):
        return self.alike("distinct", ours, plain, fields, *self.rng.choice([[], self.keys(fields)]))

    def shuffle(self, ours, plain, fields):
        return self.alike("shuffle", ours, plain, fields, self.rng.randrange(3))

    def concat(self, ours, plain, fields):
        other = self.rng.choice([(ours, plain, fields), self.chain(self.rng.randint(0, 1))])
        return ours.concat(other[0]), lambda: plain.concat(other[1]), [n for n in fields if n in other[2]] or fields

    def materialize(self, ours, plain, fields):
        return ours.materialize(), lambda: plain, fields

    def join(self, ours, plain, fields):
        rng = self.rng
        other, plain_other, other_fields = self.chain(rng.randint(0, 1))
        on = {}
        for kinds in rng.choice([["i"], ["s"], ["ifm"], ["i", "s"], ["i"], ["is"]]):
            left, right = self.field(fields, kinds), self.field(other_fields, kinds)
            if left and right:
                on[left] = right
        if not on:
            return ours, lambda: plain, fields
        how = rng.choice(["inner", "left", "full", "semi", "anti"])
        options = on, how, how != "full" and rng.random() < 0.5, rng.choice([None, *[self.new_name("_")] * 4])
        if how not in ("semi", "anti"):
            added = [name for name in other_fields if name not in on.values() and plain_other.rows]
            fields = fields + [f"{name}{options[3]}" if name in fields else name for name in added]
            if how == "full":  # its keys may now have numbers of any type
                fields = [name for name in fields if name not in on or name[0] == on[name][0]] or ["x"]
        return ours.join(other, *options), lambda: plain.join(plain_other, *options), fields


STEPS = [
    "map",
    "concurrent",
    "filter",
    "filter",
    "flat_map",
    "map_batches",
    "assign",
    "assign",
    "select",
    "aggregate",
    "aggregate",
    "map_groups",
]
STEPS += ["sort", "top", "limit", "distinct", "shuffle", "concat", "materialize", "join", "join", "join", "join"]


def columns_for_few_rows(stack):
    """Have an inline job use its paths for columns, however few the rows are."""
    for name in (
        "_dataset.blocks.FEWEST_ROWS",
        "read._csv.source._FEWEST_ROWS_AS_COLUMNS",
        "read._frame_columns._FEWEST_CELLS",
        "write._table.staging._MIN_COLUMN_ROWS",
    ):
        stack.enter_context(mock.patch(f"mapreduce.{name}", 1))


def shown(rows):
    """Return rows so that equality sees types, NaN and the order of fields."""
    return [repr(row) for row in rows]


def assert_same(rows, expected):
    texts = shown(rows)
    assert texts == shown(expected), next(pair for pair in zip_longest(texts, shown(expected)) if len(set(pair)) > 1)


def check_chain(seed, backend="inline"):
    rng = random.Random(seed)
    with ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        options = {
            "backend": backend,
            "n_mappers": rng.choice([1, 1, 2, 3]),
            "memory": rng.choice([None, "3KB"]),
            "shard_size": rng.choice([None, 500, 10**6, 10**6]),
            "skip_bad_records": 0,
        }
        if rng.random() < 0.1:
            options |= {"cache": directory / "cache", "depends_on": []}
        if rng.random() < 0.7:
            columns_for_few_rows(stack)
        chains = Chains(rng, directory, options)
        try:
            ours, plain, _ = chains.chain(rng.randint(1, 4))
        except (KeyError, Refused) as error:
            with pytest.raises(TaskError) as raised:
                list(error.dataset)
            assert any(words in str(raised.value) for words in ("KeyError", "no field", "both sides", "be equal"))
            return

        action = rng.choice(["iterate"] * 3 + ["count", "head", "write", "skipping"])
        if action == "count":
            assert ours.count() == len(plain.rows)
        elif action == "head":
            assert_same(ours.head(3), plain.rows[:3])
        elif action == "skipping":
            assert_same(Dataset(ours, skip_bad_records=1), plain.rows)
        elif action == "write":
            pairs = [(ours, plain), rng.choice(chains.made)[:2]]
            sinks = [write.lines(directory / f"out{number}") for number in range(2)]
            write_all([(dataset.map(repr), sink) for (dataset, _), sink in zip(pairs, sinks, strict=True)])
            for (_, expected), sink in zip(pairs, sinks, strict=True):
                assert list(read.lines(sink.directory)) == shown(expected.rows)
        else:
            for _ in range(2 if "cache" in options else 1):
                assert_same(ours, plain.rows)


@pytest.mark.slow
@settings(max_examples=max(100, settings().max_examples))
@given(st.integers(0, 2**32))
def test_random_chains(seed):
    check_chain(seed)


@pytest.mark.slow
def test_random_chains_on_workers():
    with Pool(2) as pool:

        @settings(max_examples=max(60, settings().max_examples), suppress_health_check=list(HealthCheck))
        @given(st.integers(0, 2**32))
        def check(seed):
            check_chain(seed, pool)

        check()
