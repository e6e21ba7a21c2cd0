"""What each step of a `Dataset` means, on plain lists. `PlainDataset` has the same methods, and runs them at once."""

import copy
import hashlib
import math
import statistics
from datetime import date
from decimal import Decimal
from typing import NamedTuple

from mapreduce._native.fallback import random_key


class Desc(NamedTuple):
    key: object


class Refused(Exception):
    """A join whose fields clash, or whose keys cannot be equal."""


def value_of(key, row):
    return key(row) if callable(key) else row[key]


def rank(value):
    """Order values as keys are ordered. Equal ranks are one key."""
    if value is None:
        return (0,)
    if isinstance(value, int | float | Decimal):
        return (1, 1) if math.isnan(value) else (1, 0, value)
    if isinstance(value, tuple):
        return (3, tuple(map(rank, value)))
    return {str: 2, date: 4}[type(value)], value


def whole(value):
    if isinstance(value, dict):
        return "dict", frozenset((name, whole(cell)) for name, cell in value.items())
    return ("list", *map(whole, value)) if isinstance(value, list) else rank(value)


def sorted_by(rows, keys):
    for key in reversed(keys):
        is_descending = isinstance(key, Desc)
        pairs = [(value_of(key.key if is_descending else key, row), row) for row in rows]
        present = sorted((p for p in pairs if p[0] is not None), key=lambda p: rank(p[0]), reverse=is_descending)
        rows = [row for _, row in present] + [row for value, row in pairs if value is None]
    return rows


def grouped(rows, keys):
    """Return each key as it first occurs, with its rows, by its rank."""
    groups = {}
    for row in rows:
        key = tuple(value_of(key, row) for key in keys)
        groups.setdefault(rank(key), (key, []))[1].append(row)
    return groups


def _present(rows, field):
    return [row[field] for row in rows if row[field] is not None]


AGGREGATES = {
    "count": lambda rows, field: len(rows if field is None else _present(rows, field)),
    "sum": lambda rows, field: sum(_present(rows, field)) if _present(rows, field) else None,
    "median": lambda rows, field: float(statistics.median(cells)) if (cells := _present(rows, field)) else None,
    "max": lambda rows, field: max(_present(rows, field), key=rank, default=None),
    "first": lambda rows, field: rows[0] if field is None else [row[field] for row in rows][0],  # noqa: RUF015
    "collect": lambda rows, field: [row[field] for row in rows],
    "count_distinct": lambda rows, field: len(set(map(rank, _present(rows, field)))),
}


class PlainDataset:
    def __init__(self, rows, names=None):
        self._rows = list(rows)
        self.names = names  # of the fields, if a header or the steps name them all

    @property
    def rows(self):
        return [copy.deepcopy(row) for row in self._rows]

    def map(self, function):
        return PlainDataset(map(function, self.rows))

    def filter(self, function):
        return PlainDataset([row for row in self.rows if function(row)], self.names)

    def flat_map(self, function):
        return PlainDataset(new for row in self.rows for new in function(row) or ())

    def map_batches(self, function, size):
        rows = self.rows
        return PlainDataset(new for start in range(0, len(rows), size) for new in function(rows[start : start + size]))

    def assign(self, **functions):
        rows = self.rows
        for name, function in functions.items():
            for row in rows:
                row[name] = function(row)
        return PlainDataset(rows, self.names and list(dict.fromkeys([*self.names, *functions])))

    def select(self, *names, **renamed):
        fields = {name: name for name in names} | renamed
        return PlainDataset([{new: row[old] for new, old in fields.items()} for row in self.rows], list(fields))

    def aggregate(self, keys, aggregates):
        """`keys` and `aggregates` are dicts. An aggregate is the name of its function, and its field."""
        rows = [
            dict(zip(keys, key, strict=True))
            | {name: AGGREGATES[kind](group, field) for name, (kind, field) in aggregates.items()}
            for _, (key, group) in sorted(grouped(self.rows, keys.values()).items())
        ]
        return PlainDataset(rows, [*keys, *aggregates])

    def map_groups(self, keys, function, sort_by):
        return PlainDataset(
            row
            for _, (key, group) in sorted(grouped(self.rows, keys).items())
            for row in function(key if len(keys) > 1 else key[0], iter(sorted_by(group, sort_by)))
        )

    def sort(self, *keys):
        return PlainDataset(sorted_by(self.rows, keys), self.names)

    def limit(self, n):
        return PlainDataset(self.rows[:n], self.names)

    def distinct(self, *keys):
        firsts = {}
        for row in self.rows:
            firsts.setdefault(rank(tuple(value_of(key, row) for key in keys)) if keys else whole(row), row)
        return PlainDataset(firsts.values(), self.names)

    def shuffle(self, seed):
        rows = self.rows
        state = int.from_bytes(hashlib.blake2b(b"%d" % seed, digest_size=8).digest())
        order = sorted(range(len(rows)), key=lambda n: random_key(state, n))
        return PlainDataset([rows[index] for index in order], self.names)

    def concat(self, other):
        return PlainDataset(self.rows + other.rows, self.names if self.names == other.names else None)

    def _fields(self):
        return self.names or list(dict.fromkeys(name for row in self._rows for name in row))

    def join(self, other, on, how, broadcast, suffix):
        lefts, rights = grouped(self.rows, on), grouped(other.rows, on.values())
        for position in range(len(on)):
            kinds = [{key[1][position][0] for key in side} - {0} for side in (lefts, rights)]
            if all(kinds) and len(kinds[0] | kinds[1]) > 1:
                raise Refused
        added = [name for name in other._fields() if name not in on.values()]

        def merged(left, right):
            new_names = [f"{name}{suffix}" if name in left else name for name in added]
            if (suffix is None and new_names != added) or len({*left, *new_names}) < len(left) + len(added):
                raise Refused
            return copy.deepcopy(left) | {new: right.get(name) for new, name in zip(new_names, added, strict=True)}

        def rows_for(left):
            key = tuple(left[name] for name in on)
            matches = [] if None in key else rights.get(rank(key), (key, []))[1]
            if how in ("semi", "anti"):
                return [left] if bool(matches) == (how == "semi") else []
            return [merged(left, right) for right in matches or [{}] * (how != "inner")]

        rows = []
        if broadcast:
            rows = [row for left in self.rows for row in rows_for(left)]
        else:
            for key in sorted(lefts.keys() | rights.keys()):
                rows += [row for left in lefts.get(key, (key, []))[1] for row in rows_for(left)]
                if how == "full" and key in rights and (key not in lefts or None in rights[key][0]):
                    for right in rights[key][1]:
                        keys = {name: right[right_name] for name, right_name in on.items()}
                        rows.append(merged(dict.fromkeys(self._fields()) | keys, right))
        if how in ("semi", "anti"):
            return PlainDataset(rows, self.names)
        if self.names is None or other.names is None:
            return PlainDataset(rows)
        return PlainDataset(rows, [*self.names, *(f"{n}{suffix or ''}" if n in self.names else n for n in added)])
