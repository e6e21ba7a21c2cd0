"""All the aggregates of a job together: their partials for a value, and their result for a key."""

from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

from ..._encoding import tags
from ..._encoding.misuse import short_repr
from ...errors import CallbackError, MapReduceError
from .base import Aggregator, ReduceResources
from .custom import Aggregate, Custom

if TYPE_CHECKING:
    from ..._encoding.runfile import RunWriter
    from ..._native.loops import Codec

AnyAggregate = Aggregator | Aggregate  # a built-in one, or the user's own


class Aggregates:
    """Holds a job's reduce when that is one aggregate, or a dict of them.

    With several aggregates, a partial is a tuple of their partials.
    """

    def __init__(self, given: AnyAggregate | Mapping[Any, AnyAggregate]) -> None:
        self.names: tuple[Any, ...] | None
        if isinstance(given, Mapping):
            self.names = tuple(given)
            parts: Iterable[object] = given.values() or [None]  # An empty dict is refused too.
        else:
            self.names = None
            parts = [given]
        self.parts = tuple(map(_aggregator_of, parts))

    def start(self, value: Any, codec: "Codec") -> Any:
        """Return the partial for one value."""
        partials = tuple(part.start(part.take(value, codec), codec) for part in self.parts)
        return partials if len(partials) > 1 else partials[0]

    def merge(self, codec: "Codec", key: Any, partials: list[Any]) -> Any:
        """Combine a key's partials into one. Raise CallbackError, naming the aggregate, if they do not combine."""
        partials_by_part = [partials] if len(self.parts) == 1 else zip(*partials, strict=True)
        merged = tuple(
            _call_for(part, key, part.merge, partials_of_part, codec)
            for part, partials_of_part in zip(self.parts, partials_by_part, strict=True)
        )
        return merged if len(merged) > 1 else merged[0]


def _aggregator_of(part: object) -> Aggregator:
    if isinstance(part, Aggregator):
        return part
    if isinstance(part, Aggregate):
        return Custom(part)
    raise TypeError(f"a dict as reduce must hold aggregates, such as {{'n': agg.count()}}; got {short_repr(part)}")


def _call_for(part: Aggregator, key: Any, function: Callable[..., Any], *arguments: Any) -> Any:
    """Call a function that works for one aggregate and key. Turn its failure into a CallbackError that names both."""
    try:
        return function(*arguments)
    except MapReduceError:
        raise
    except (Exception, SystemExit) as error:
        raise CallbackError(repr(part), key) from error


class PartialReducer:
    """Turns the partials of each key into its result, within about `memory` bytes.

    The compiled loops use half of that memory, for the keys that they finish themselves.
    """

    def __init__(
        self, aggregates: Aggregates, codec: "Codec", memory: int, new_run: Callable[..., "RunWriter"]
    ) -> None:
        self.names = aggregates.names
        self.parts = aggregates.parts
        self.compiled_memory = memory // 2
        spilling = sum(part.kind in (tags.QUANTILE, tags.DISTINCT) for part in self.parts)
        self._resources = ReduceResources(codec, 1 + memory // (2 * max(1, spilling)), new_run)

    def reduce(self, key: Any, partials: Iterable[Any]) -> Any:
        """Return a key's result, given the partials of all the aggregates."""
        parts = self.parts
        if len(parts) == 1:
            results = [self.reduce_part(0, key, partials)]
        else:
            accumulators = [part.new_accumulator(self._resources) for part in parts]
            for partial in partials:
                for part, accumulator, partial_of_part in zip(parts, accumulators, partial, strict=True):
                    if partial_of_part is not None:
                        _call_for(part, key, accumulator.add, partial_of_part)
            results = [
                _call_for(part, key, accumulator.result) for part, accumulator in zip(parts, accumulators, strict=True)
            ]
        if self.names is None:
            return results[0]
        return dict(zip(self.names, results, strict=True))

    def reduce_part(self, index: int, key: Any, partials: Iterable[Any]) -> Any:
        """Return one aggregate's result for a key, given that aggregate's partials."""
        part = self.parts[index]
        accumulator = part.new_accumulator(self._resources)
        for partial in partials:
            if partial is not None:
                _call_for(part, key, accumulator.add, partial)
        return _call_for(part, key, accumulator.result)
