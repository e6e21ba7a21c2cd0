"""The proof that a function uses only some fields of its row. It depends on the bytecode of each Python version."""

import functools
import inspect
import json
import logging
import re
import sys
from builtins import locals as variables
from collections import Counter
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mapreduce import context, count, emit
from mapreduce._serialize import used_fields as proof
from mapreduce._serialize.used_fields import used_fields

DEFAULT = 5
WORD = re.compile(r"\w+")
LOG = logging.getLogger(__name__)


def clean(text):
    return WORD.findall(text.lower())


def peek():
    return sys._getframe(1).f_locals


class Peeker:
    def __add__(self, other):
        return inspect.stack()[1].frame.f_locals


PEEKER = Peeker()
HANDLERS = {"kind": [peek]}


def generator(row):
    for word in clean(row["a"]):
        yield word, Decimal(row["b"])


async def coroutine(row):
    LOG.debug("%s", json.dumps(row["a"]))
    count("rows", context().task)
    await row.get("b")


def long_call(row):
    first = row["a"]
    return first, row.get(
        "b",
        None,
    )


class Mapper:
    def __call__(self, row):
        return self.method, row["a"], row["b"]

    def method(self, row):
        return row["a"], row["b"]

    @classmethod
    def of_class(cls, row):
        return row["a"], row["b"]


def passing_on(function):
    @functools.wraps(function)
    def wrapper(*arguments):
        return function(*arguments)

    return wrapper


def reassigns(row):
    row = row["a"]
    return row["b"]


def sets_a_field(row):
    row["a"] = 1


def adds_to_a_field(row):
    row["a"] += 1


def imports_what_is_not_loaded(row):
    import a_module_of_the_user

    return a_module_of_the_user.f(row["a"])


@pytest.mark.parametrize(
    "function",
    [
        lambda row: emit(row["a"], row["b"]),
        lambda row: (row.get("a"), row.get("b", 0), row.get("b", DEFAULT), row.get("b", []), row.get("b", {})),
        lambda row, other=1: (other, row["a"]["c"], row.get("b", other)),
        lambda row: f"{row['a']:>3}" if row["b"] else None,
        lambda row: [word for word in row["a"].split() if word] + row["b"],
        generator,
        coroutine,
        long_call,
        Mapper(),
        Mapper().method,
        Mapper.of_class,
        functools.partial(lambda other, row, more: (other, row["a"], row["b"], more), {}, more=1),
        functools.partial(Mapper.method, Mapper()),
    ],
)
def test_ordinary_forms_are_proven(function):
    assert used_fields(function) == {"a", "b"}


def test_the_row_may_be_the_second_argument_or_unused():
    assert used_fields(lambda path, row: (path, row["a"]), position=1) == {"a"}
    assert used_fields(lambda row: None) == frozenset()


@pytest.mark.parametrize(
    "function",
    [
        lambda row: row,
        lambda row: emit(row["a"], row),
        lambda row: row[DEFAULT],
        lambda row: row[0],
        lambda row: row["a" if DEFAULT else "b"],
        lambda row: row.get("a".upper()),
        lambda row: row.get("a", row),
        lambda row: map(row.get, "a"),
        lambda row: row.pop("a"),
        lambda row: f"{row}",
        lambda row: f"{row=}",
        lambda row: lambda: row["a"],
        lambda row: (row["a"] for _ in "x"),
        lambda *rows: rows[0]["a"],
        lambda row: locals(),
        lambda row: vars(),
        lambda row: variables(),
        lambda row: eval("ro" + "w"),
        lambda row: breakpoint(),
        lambda row: peek(),
        lambda row, helper=peek: helper(),
        lambda row: PEEKER + row["a"],
        lambda row: HANDLERS[row["a"]][0](),
        lambda row: Counter().select("x > @row['b']"),
        functools.partial(lambda helper, row: helper(), peek),
        passing_on(lambda row: row["a"]),
        reassigns,
        sets_a_field,
        adds_to_a_field,
        imports_what_is_not_loaded,
        print,
        dict,
    ],
)
def test_anything_else_gets_the_whole_row(function):
    assert used_fields(function) is None


def test_what_setup_returns_is_searched_too():
    assert used_fields(lambda row: context().state(), setup=lambda: peek) is None


@pytest.mark.parametrize(("current", "install"), [(sys.gettrace, sys.settrace), (sys.getprofile, sys.setprofile)])
def test_a_tracer_sees_the_whole_row(current, install):
    earlier = current()
    install(lambda *event: None)
    try:
        fields = used_fields(lambda row: row["a"])
    finally:
        install(earlier)
    assert fields is None


def test_an_untested_python_gets_the_whole_row(monkeypatch):
    monkeypatch.setattr(proof, "_TESTED_VERSIONS", ())
    assert used_fields(lambda row: row["a"]) is None


def test_a_function_with_many_constants_is_proven():
    names = {f"c{number}" for number in range(300)}
    assert used_fields(eval("lambda row: [" + ", ".join(f"row[{name!r}]" for name in names) + "]", {})) == names


_FORMS = [
    "({0}, {1})",
    "({0} or {1})",
    "({0} if x else {1})",
    "({0} if not x else {1})['b']",
    "({0} and {1}).get('c')",
    "row[{0}]",
    "row.get({0})",
    "row.get({0}, {1})",
    "row.get('z', {0})",
    "pair({0}, {1})",
    "{0}({1})",
    "(y := {0})",
    "(row := {0})",
    "[{0} for _ in 'x']",
    "[{0} for row in [{{}}]]",
    "(lambda: {0})()",
    "str({0})",
]
_LEAVES = ["row['a']", "row['b']", "row.get('c')", "row.get('z', x)", "'a'", "'d'", "x", "row", "row.get"]
_EXPRESSIONS = st.recursive(
    st.sampled_from(_LEAVES),
    lambda inner: st.builds(str.format, st.sampled_from(_FORMS), inner, inner),
    max_leaves=4,
)


@settings(max_examples=max(300, settings().max_examples))
@given(_EXPRESSIONS, _EXPRESSIONS)
@pytest.mark.filterwarnings("ignore::SyntaxWarning")
def test_a_proven_function_gives_the_same_without_the_other_fields(first, second):
    namespace = {"pair": lambda *both: both}
    try:
        exec(f"def function(row, x):\n    z = {first}; return {second}, z", namespace)
    except SyntaxError:  # an assignment in a comprehension
        return
    fields = used_fields(namespace["function"])
    if fields is None:
        return

    def outcome(row, x):
        try:
            return repr(namespace["function"](row, x))
        except Exception as error:
            return repr(error)

    row = {"a": "d", "b": 0, "c": {"b": 1}, "d": 4, "e": 5}
    for x in (0, "e"):
        assert outcome({name: row[name] for name in row if name in fields}, x) == outcome(row, x)
