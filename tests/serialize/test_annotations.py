"""A script's Struct classes, and its annotations that are text, work in workers."""

import pytest

FUTURE = "from __future__ import annotations\n"
STRUCTS = """
import datetime
from typing import Annotated, ClassVar
import msgspec
from mapreduce import emit, read, run
class Point(msgspec.Struct, frozen=True, order=True, array_like=True):
    x: Annotated[int, msgspec.Meta(ge=0)]
    y: int = 0
class Shape(msgspec.Struct, tag=str.lower, tag_field="kind", rename="camel", kw_only=True):
    SCALE: ClassVar[int] = 2
    made_on: datetime.date | None = None
    def __post_init__(self):
        self.made_on = self.made_on or datetime.date(2000, 1, 1)
class Dot(Shape):
    at: Point = Point(1)
    def parse_group(self, text):
        return DECODER.decode(text)
class Group(Shape, forbid_unknown_fields=True):
    all_parts: "list[Dot | Group]" = []
    labels: list[str] = msgspec.field(default_factory=lambda: ["new"], name="tags")
    def size(self):
        return len(self.all_parts) * self.SCALE
    @staticmethod
    def parse(text):
        return DECODER.decode(text)
DECODER, ENCODER = msgspec.json.Decoder(Group), msgspec.json.Encoder(order="sorted")
def describe(text):
    try:
        group = Group.parse(text)
    except msgspec.ValidationError as error:
        return str(error)
    assert group == msgspec.json.decode(text, type=Group)
    return group, group.size(), ENCODER.encode(group), Dot(Point(2)), {Point(1) < Point(2), Point(3)}
TEXTS = [
    '{"allParts": [{"kind": "dot", "at": [3, 4]}, {"kind": "group", "madeOn": "2020-02-03"}, {"kind": "dot"}]}',
    '{"allParts": [{"kind": "dot", "at": [-1]}]}',
    '{"other": 1}',
]
result = run(lambda text: emit(text, describe(text)), inputs=read.items(TEXTS), n_mappers=1, cache="cache")
print(dict(result) == {text: describe(text) for text in TEXTS}, result.stats.cached_tasks > 0)
"""


@pytest.mark.parametrize("first_line", ["", FUTURE])
def test_structs_in_a_script(script, first_line):
    assert [script.output(first_line + STRUCTS) for _ in range(2)] == ["True False\n", "True True\n"]


HINTS = """
import dataclasses, decimal, threading, typing
from fractions import Fraction
from mapreduce import emit, read, run
LOCK = threading.Lock()
class Locked:
    def use(self):
        return LOCK
@dataclasses.dataclass
class Line:
    price: decimal.Decimal
Lines = list["Line"]
@dataclasses.dataclass
class Order:
    lines: Lines
class Row(typing.TypedDict):
    share: Fraction
def convert(order: Order, other: Locked) -> Row: ...
"""


def test_type_hints_that_are_text(script):
    job = """
def hints():
    of_function = typing.get_type_hints(convert)
    return repr([of_function, *(typing.get_type_hints(of_function[name]) for name in ("order", "return"))])
print(dict(run(lambda n: emit(n, hints()), inputs=read.items([0]))) == {0: hints()})
"""
    assert script.output(FUTURE + HINTS + job) == "True\n"


@pytest.mark.slow
def test_pydantic_reads_type_hints_that_are_text(script):
    pytest.importorskip("pydantic")
    job = """
import pydantic
class Model(pydantic.BaseModel):
    line: Line
def parse():
    order = pydantic.TypeAdapter(Order).validate_python({"lines": [{"price": "1.5"}]})
    return order, Model(line={"price": 2}).line
print(dict(run(lambda n: emit(n, parse()), inputs=read.items([0]))) == {0: parse()})
"""
    assert script.output(FUTURE + HINTS + job) == "True\n"
