"""The interface between an aggregate and the engine, and the rules that all aggregates share."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from ..._encoding import key_types, tags
from ..._encoding.misuse import short_repr

if TYPE_CHECKING:
    from ..._encoding.runfile import RunWriter
    from ..._native.loops import Codec

Field = int | str | None
_PARTIALS_AT_ONCE = 8  # Reduce collects this many of a key's partials for each merge.


class ReduceResources(NamedTuple):
    """What an aggregate may use while it reduces one key."""

    codec: "Codec"
    memory: int
    new_run: Callable[..., "RunWriter"]  # starts a temporary run


class Accumulator(Protocol):
    """Takes the partials of one key in input order, and gives the aggregate's result."""

    def add(self, partial: Any) -> None: ...

    def result(self) -> Any: ...


class Aggregator:
    """Summarises a key's values, or one field of them. The functions of `mapreduce.agg` make these.

    There are four steps. `take` extracts an *item* from a value, `start` makes a partial from that item, `merge`
    combines partials, and `finish` turns the last partial into the result. A partial of None stands for no values.
    """

    kind: int  # one of the aggregate constants in `tags`, by which the compiled loops know it
    name: str  # of its function in `agg`
    keeps_items_unchanged = False  # Otherwise NumPy's scalars become Python's, and pandas' missing values None.

    def __init__(self, field: Field = None) -> None:
        self.field = checked_field(field)

    def __repr__(self) -> str:
        argument = "" if self.field is None else repr(self.field)
        return f"agg.{self.name}({argument})"

    def take(self, value: Any, codec: "Codec") -> Any:
        """Return what this aggregate needs of a value. Raise TypeError or ValueError if it cannot be aggregated."""
        try:
            item = field_of(value, self.field)
            if not self.keeps_items_unchanged:
                item = to_python(item)
            return self._prepare(item, value, codec)
        except (TypeError, ValueError, LookupError) as error:
            if self.kind == tags.TOP and not isinstance(error, UnfitValue):
                raise  # It may come from the user's `by` function.
            error_class = TypeError if isinstance(error, TypeError) else ValueError
            raise error_class(f"{self!r} cannot take it: {error}") from None

    def _prepare(self, item: Any, value: Any, codec: "Codec") -> Any:
        """Check `item`, which is the chosen field of `value`, and return it as `start` needs it."""
        return item

    def start(self, item: Any, codec: "Codec") -> Any:
        """Return the partial for one result of `take`."""
        return item

    def merge(self, partials: Sequence[Any], codec: "Codec") -> Any:
        """Combine partials, which are in input order, into one."""
        raise NotImplementedError

    def finish(self, partial: Any, codec: "Codec") -> Any:
        """Return the result for the partial of all of a key's values."""
        return partial

    def new_accumulator(self, resources: ReduceResources) -> Accumulator:
        """Return an accumulator for one key. This one uses `merge` and `finish`."""
        return _MergingAccumulator(self, resources.codec)


class _MergingAccumulator:
    """Merges partials a few at a time, and finishes the last."""

    def __init__(self, aggregator: Aggregator, codec: "Codec") -> None:
        self._aggregator = aggregator
        self._codec = codec
        self._partials: list[Any] = []

    def add(self, partial: Any) -> None:
        self._partials.append(partial)
        if len(self._partials) > _PARTIALS_AT_ONCE:
            self._partials = [self._aggregator.merge(self._partials, self._codec)]

    def result(self) -> Any:
        if len(self._partials) == 1:
            merged = self._partials[0]
        else:
            merged = self._aggregator.merge(self._partials, self._codec)
        return self._aggregator.finish(merged, self._codec)


class UnfitValue(TypeError):
    """Says that a value cannot be aggregated. Its class tells it from an error in the user's own function."""


def checked_field(field: Field) -> Field:
    """Return a field that the user gave. Raise TypeError if it is neither an index nor a name."""
    if field is None or type(field) in (int, str):
        return field
    problem = "a field is an index or a name in the value"
    if callable(field):
        raise TypeError(
            f"{problem}, not a function. Compute the value first, in the map or with a Dataset's `assign`, "
            "and name its field"
        )
    if getattr(field, "is_descending", False):  # `desc` belongs to Dataset, which this layer cannot import
        raise TypeError(
            f"{problem}, and desc() is only for sorting. Give the field alone: agg.top lists the largest values first. "
            "For the smallest, give `by` a function that negates the rank"
        )
    raise TypeError(f"{problem}, not {short_repr(field)}")


def field_of(value: Any, field: Field) -> Any:
    """Return a value's item or attribute, or the whole value if `field` is None. A method is not a field."""
    if field is None:
        return value
    try:
        if isinstance(value, Mapping) or (type(field) is int and not isinstance(value, str | bytes)):
            return value[field]
        attribute = getattr(value, field)  # type: ignore[arg-type]
        if not callable(attribute):
            return attribute
    except (TypeError, LookupError, AttributeError):
        pass
    if type(value) is dict and not value:  # as a row is that was read for this field alone
        raise UnfitValue(f"the value has no field {field!r}")
    raise UnfitValue(f"the value {short_repr(value)} has no field {field!r}")


def to_python(item: Any) -> Any:
    """Return an item with Python's values in place of NumPy's scalars, or None for pandas' missing values."""
    if type(item).__name__ in ("NAType", "NaTType"):
        return None
    return key_types.without_numpy(item)


def rank_of(item: Any, codec: "Codec") -> bytes:
    """Return the bytes by which an item is compared with others, which are its encoding as a key."""
    try:
        return codec.encode_key(item)
    except TypeError:
        raise UnfitValue(
            f"only what is fit for a key can be compared, and {short_repr(item)} is not; name a field"
        ) from None
