"""Pairs that wait until it is known that their record counts."""

import pickle
from typing import Any

from ..._native import loops
from ..._os.overflow import Overflow
from ..._plan.job import Callback

ACTIVITY = "encoding"  # for the report

HELD_BYTES, _PAIR_BYTES = 1 << 20, 120
_UNCHANGING = frozenset((int, float, bool, type(None)))  # and small, so they can wait as they are


class PendingPairs:
    """Pairs that are kept back until map has returned. If one record emits very many, they overflow to a file."""

    def __init__(self, codec: loops.Codec) -> None:
        self._codec = codec
        self.kept: list[Any] = []  # of records that succeeded; each is a pair, or one encoded
        self.pending: list[Any] = []  # of the record in hand
        self.size = 0
        self._overflow = Overflow()

    def add(self, key: Any, value: Any) -> None:
        if type(value) in _UNCHANGING and type(key) is str:
            self.pending.append((key, value))
            self.size += len(key) + _PAIR_BYTES
        else:
            self.pending.append(self._codec.encode((key, value)))
            self.size += len(self.pending[-1]) + _PAIR_BYTES
        if self.size > 2 * HELD_BYTES:
            self._overflow.add(pickle.dumps(self.pending, 5))
            self.pending.clear()
            self.size = HELD_BYTES + 1  # still enough for a release after this record

    def release(self, target: loops.Target | None) -> None:
        """Emit what is kept, then what is pending."""
        holder = loops.set_target(target)
        self._emit(self.kept)
        for data in self._overflow:
            self._emit(pickle.loads(data))
        self._emit(self.pending)
        loops.set_target(holder)
        self.kept.clear()
        self.drop_pending()
        self.size = 0

    def _emit(self, pairs: list[Any]) -> None:
        decode = self._codec.decode
        loops.emit_pairs([pair if type(pair) is tuple else decode(pair) for pair in pairs])

    def drop_pending(self) -> None:
        self.pending.clear()
        self._overflow.clear()


def holder_for(target: loops.Target | None, codec: loops.Codec, hold: Callback) -> loops.Target:
    """Return a stand-in for `target` that passes each pair to `hold`."""
    holder = loops.CallTarget(codec, _checking(target, hold))
    holder.keeps_widths = target is not None and target.keeps_widths
    return holder


def _checking(target: loops.Target | None, hold: Callback) -> Callback:
    """A value that cannot be aggregated must be refused while its record is in hand."""
    if not isinstance(target, loops.AggregatingBuffer):
        return hold

    def check_and_hold(key: Any, value: Any) -> None:
        target.check(value)
        hold(key, value)

    return check_and_hold
