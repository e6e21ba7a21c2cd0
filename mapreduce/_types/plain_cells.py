"""Describe the cells that a table's column takes as they are, so that compiled code can accept them unaided.

A description may always leave a cell out. That cell then goes to the Python that converts or refuses it.
"""

from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from .schema import DeclaredType

INT64 = range(-(2**63), 2**63)
_MICROSECOND = 1000  # in nanoseconds


class PlainCells(NamedTuple):
    """Lists the cells that need no conversion, and that cannot be refused.

    A str must also be valid UTF-8, an aware datetime must be in `datetime.UTC`, and a time must have no zone.
    """

    kinds: frozenset[str]  # the names of `ColumnKind`s, for scalars
    ints: range = INT64
    places: int = 29  # the most digits after a Decimal's point
    whole_digits: int = 38  # and before it
    item: "PlainCells | None" = None  # if set, lists of such items are plain too
    nests: bool = False  # if True, so are lists, tuples, dicts and `MapEntries` of plain cells
    converts_zones: bool = False  # if True, an aware datetime in any zone is plain, and its copy is in UTC


def fitting_cells(plain: PlainCells, declared: "DeclaredType") -> PlainCells:
    """Return those of some plain cells that also fit a declared type as they are."""
    if declared.name == "any":
        return plain
    kinds = set(_fitting_kinds(declared))
    if declared.is_nullable:
        kinds.add("null")
    fitting = PlainCells(plain.kinds & kinds, converts_zones=plain.converts_zones)
    if declared.name == "list" and declared.within is None and plain.nests:
        return fitting._replace(item=fitting_cells(plain, declared.parts["item"]))
    if declared.within is None:
        return fitting
    if declared.name == "int":
        return fitting._replace(ints=range(declared.within.start, min(declared.within.stop, INT64.stop)))
    if declared.name == "Decimal":
        places = declared.detail or 0
        precision = len(str(declared.within[-1]))
        return fitting._replace(places=min(places, plain.places), whole_digits=precision - places)
    return fitting


def _fitting_kinds(declared: "DeclaredType") -> list[str]:
    """Return the kinds of scalar whose values all fit a type, apart from the limits on ints and Decimals."""
    if declared.name == "float" and declared.detail not in (None, 64):
        return []
    if declared.name == "datetime" and declared.detail in (None, _MICROSECOND):
        zones = {"datetime": False, "aware datetime": True}
        return [name for name, is_zoned in zones.items() if declared.is_zoned in (None, is_zoned)]
    if declared.within is None or declared.name in ("int", "Decimal"):
        return [declared.name]
    return []
