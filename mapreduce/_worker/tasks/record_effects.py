"""Hold back what a record emits and counts, until it is known that the record has succeeded.

`skip_bad_records` needs this to leave no trace of a record that fails. A concurrent map needs it to retry a record,
and to pass records on in input order.
"""

import pickle
from typing import Any

from ..._native import loops
from ..._os.overflow import OverflowFile
from ..._plan.job import Callback
from ...errors import TaskError
from .base import Task
from .context import add_to_counter

ACTIVITY = "encoding"  # for the report

HELD_BYTES = 1 << 20
_BYTES_PER_PAIR = 120
_IMMUTABLE = frozenset((int, float, bool, type(None)))  # and small, so they can wait as they are


class PendingPairs:
    """Pairs that wait to be emitted. If one record emits very many, they overflow to a file.

    A pair whose parts could still change is encoded at once.
    """

    def __init__(self, codec: loops.Codec) -> None:
        self._codec = codec
        self.accepted: list[Any] = []  # of earlier records that succeeded, so that they can be emitted in bulk
        self.current: list[Any] = []  # of the current record
        self.size = 0
        self._overflow = OverflowFile()

    def add(self, key: Any, value: Any) -> None:
        """Hold a pair of the current record."""
        if type(value) in _IMMUTABLE and type(key) is str:
            self.current.append((key, value))
            self.size += len(key) + _BYTES_PER_PAIR
        else:
            self.current.append(self._codec.encode((key, value)))
            self.size += len(self.current[-1]) + _BYTES_PER_PAIR
        if self.size > 2 * HELD_BYTES:
            self._overflow.add(pickle.dumps(self.current, 5))
            self.current.clear()
            self.size = HELD_BYTES + 1  # still enough for a release after this record

    def release(self, target: loops.Target | None) -> None:
        """Emit all of the pairs to `target`, in order."""
        outer_target = loops.set_target(target)
        self._emit(self.accepted)
        for data in self._overflow:
            self._emit(pickle.loads(data))
        self._emit(self.current)
        loops.set_target(outer_target)
        self.accepted.clear()
        self.discard_current()
        self.size = 0

    def _emit(self, pairs: list[Any]) -> None:
        decode = self._codec.decode
        loops.emit_pairs([pair if type(pair) is tuple else decode(pair) for pair in pairs])

    def discard_current(self) -> None:
        """Forget the pairs of the current record."""
        self.current.clear()
        self._overflow.clear()


class RecordEffects:
    """Holds a record's pairs, side outputs and counts. `target` stands in for the task's while the record is mapped."""

    def __init__(self, task: Task, *, can_close: bool) -> None:
        """Start with no effects. With `can_close`, emitting after `is_closed` is set fails the task."""
        self._task = task
        self.pairs = PendingPairs(task.codec)
        self.side_pairs = PendingPairs(task.codec)  # each is filed under its output's name
        self.counters: dict[str, float] = {}
        self.is_closed = False
        hold = self._add_unless_closed if can_close else self.pairs.add
        self.target: loops.Target = loops.CallTarget(task.codec, _with_value_check(task.target, hold))
        self.target.keeps_widths = task.target is not None and task.target.keeps_widths
        self._side_target: loops.Target | None = None

    @property
    def size(self) -> int:
        """About how many bytes it holds."""
        return self.pairs.size + self.side_pairs.size

    def add_side_pair(self, output: str, key: Any, value: Any) -> None:
        """Hold a pair of `emit_to`."""
        pair = self._task.codec.checked_key(key), value
        if self.is_closed:
            raise self._late_pair_error()
        self.side_pairs.add(output, pair)

    def _add_unless_closed(self, key: Any, value: Any) -> None:
        if self.is_closed:
            raise self._late_pair_error()
        self.pairs.add(key, value)

    def _late_pair_error(self) -> TaskError:
        error = TaskError("a pair was emitted after its record's map had returned; wait for what map starts")
        if (target := self._task.target) is not None:
            target.broken = error  # since nobody may be watching the thread or coroutine that it is raised in
        return error

    def release(self) -> None:
        """Pass everything on to the task."""
        self.release_side_pairs_and_counts()
        self.pairs.release(self._task.target)

    def release_side_pairs_and_counts(self) -> None:
        """Pass on all but the main pairs, which a caller may save up over many records."""
        task = self._task
        if self.side_pairs.size:
            if self._side_target is None:
                self._side_target = loops.CallTarget(task.codec, lambda output, pair: task.emit_to(output, *pair))
            self.side_pairs.release(self._side_target)
        if self.counters:
            for name, amount in list(self.counters.items()):
                add_to_counter(task.state.counters, name, amount)
            self.counters.clear()

    def discard(self) -> None:
        """Forget all that the current record did."""
        self.pairs.discard_current()
        self.side_pairs.discard_current()
        self.counters.clear()


def _with_value_check(target: loops.Target | None, hold: Callback) -> Callback:
    """Wrap `hold` so that a value which cannot be aggregated is refused while its record is still current."""
    if not isinstance(target, loops.AggregatingBuffer):
        return hold

    def check_and_hold(key: Any, value: Any) -> None:
        target.check(value)
        hold(key, value)

    return check_and_hold
