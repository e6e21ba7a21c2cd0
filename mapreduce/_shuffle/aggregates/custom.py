"""`agg.Aggregate`, the base class of users' own aggregates, and its adapter to the engine's interface."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from ..._encoding import tags
from .base import Accumulator, Aggregator, ReduceResources

if TYPE_CHECKING:
    from ..._native.loops import Codec


class Aggregate(ABC):
    """The base class of your own aggregates. Define `start`, `add` and `merge`, and optionally `finish`.

    Use an instance wherever a built-in aggregate goes: as `reduce`, in a dict of aggregates, or in a Dataset's `agg`.

    A map task keeps a *state* for each key, and adds the key's values to it. A reduce task merges the states of a key
    in input order, and passes the merged state to `finish`. A state can be anything that can be pickled. The result
    must not depend on how the values are divided among states.

    Example:
        >>> from mapreduce import agg, read, run
        >>> class Product(agg.Aggregate):
        ...     def start(self):
        ...         return 1
        ...     def add(self, state, value):
        ...         return state * value
        ...     def merge(self, a, b):
        ...         return a * b
        >>> dict(run(lambda n: [("all", n)], Product(), inputs=read.items([2, 3, 4])))
        {'all': 24}
    """

    @abstractmethod
    def start(self) -> Any:
        """Return a new state, which stands for no values."""

    @abstractmethod
    def add(self, state: Any, value: Any) -> Any:
        """Return the state with one more value added.

        Args:
            state: The state so far. You may change it, but must still return it.
            value: A copy of the emitted value, which may be None.
        """

    @abstractmethod
    def merge(self, a: Any, b: Any) -> Any:
        """Return one state for the values of two states.

        Args:
            a: The state of the earlier values. You may change it, but must still return it.
            b: The state of the values that follow them in input order.
        """

    def finish(self, state: Any) -> Any:
        """Return the result for a key. By default, the result is the state itself.

        Args:
            state: The state of all of the key's values.
        """
        return state


class Custom(Aggregator):
    """Runs a user's `Aggregate`.

    An item is an encoded value, so that `add` gets a copy. A partial is an encoded state.
    """

    kind = tags.CUSTOM
    keeps_items_unchanged = True

    def __init__(self, aggregate: Aggregate) -> None:
        super().__init__()
        self.aggregate = aggregate

    def __repr__(self) -> str:
        return f"the aggregate {type(self.aggregate).__name__}"

    def _prepare(self, item: Any, value: Any, codec: "Codec") -> bytes:
        return codec.encode(item)

    def start(self, item: bytes, codec: "Codec") -> bytes:
        state = self.aggregate.start()
        return codec.encode(self.returned("add", state, self.aggregate.add(state, codec.decode(item))))

    def merge(self, partials: Sequence[bytes], codec: "Codec") -> bytes:
        merger = _StateMerger(self, codec)
        for partial in partials:
            merger.add(partial)
        return codec.encode(merger.state)

    def new_accumulator(self, resources: ReduceResources) -> Accumulator:
        return _StateMerger(self, resources.codec)

    def returned(self, method: str, state: Any, new_state: Any) -> Any:
        """Return the state that a method returned. Raise TypeError if it has plainly forgotten to return one."""
        if new_state is None and isinstance(state, list | set | dict):
            raise TypeError(f"{type(self.aggregate).__name__}.{method}() returned None; it must return the state")
        return new_state


class _StateMerger:
    """Merges encoded states in order."""

    def __init__(self, custom: Custom, codec: "Codec") -> None:
        self._custom = custom
        self._codec = codec
        self._is_empty = True
        self.state: Any = None

    def add(self, partial: bytes) -> None:
        state = self._codec.decode(partial)
        if not self._is_empty:
            state = self._custom.returned("merge", self.state, self._custom.aggregate.merge(self.state, state))
        self.state = state
        self._is_empty = False

    def result(self) -> Any:
        return self._custom.aggregate.finish(self.state)
