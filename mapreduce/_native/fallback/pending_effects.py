"""Hold back what a record emits and counts, until it is known that the record has succeeded.

`skip_bad_records` needs this to leave no trace of a record that fails. A concurrent map needs it to retry a record,
and to pass records on in input order.
"""

import pickle
from collections.abc import Iterable
from threading import RLock
from typing import TYPE_CHECKING, Any

from ..._os.overflow import OverflowFile
from .. import effect_rules
from .codec import Codec
from .targets import Target

if TYPE_CHECKING:
    from .task_state import TaskState

_BYTES_PER_EFFECT = 120
_Effect = tuple[str, str, Any]  # its kind; the name of its side output or counter; its encoded pair or its amount


class PendingEffects(Target):
    """Stands in for a task's `target` while a record is mapped, and holds its pairs, side pairs and counts in order.

    Whatever error a pair would cause that is the record's fault is raised as the pair is held. Past `capacity` bytes,
    effects overflow to a file.
    """

    size = 0  # about how many bytes it holds in memory
    is_closed = False  # the record's map has returned, so another pair fails the task
    is_releasing = False

    def __init__(self, codec: Codec, target: Target, state: "TaskState", capacity: int) -> None:
        self._codec = codec
        self._target = target
        self._state = state
        self._capacity = capacity
        self._effects: list[_Effect] = []
        self._overflow = OverflowFile()
        self._lock = RLock()  # a record may count from several threads
        self.keeps_widths = target.keeps_widths

    def _add(self, key: Any, value: Any) -> None:
        key = self._codec.checked_key(key)
        self._target.check(value)
        self._hold_pair("pair", "", key, value)

    def hold_side_pair(self, output: str, key: Any, value: Any) -> None:
        self.busy = True
        try:
            self._hold_pair("side pair", output, self._codec.checked_key(key), value)
        finally:
            self.busy = False

    def hold_count(self, name: str, amount: float) -> None:
        self._hold(("count", name, amount), len(name))

    def _hold_pair(self, kind: str, output: str, key: Any, value: Any) -> None:
        if self.is_closed:
            self._target.broken = effect_rules.late_pair()  # since nobody may be watching this thread
            raise self._target.broken
        data = self._codec.encode((key, value))
        self._hold((kind, output, data), len(data))

    def _hold(self, effect: _Effect, size: int) -> None:
        with self._lock:
            if self.size > self._capacity:
                try:
                    self._overflow.add(pickle.dumps(self._effects, 5))
                except BaseException as error:
                    self._target.broken = error
                    raise
                self._effects, self.size = [], 0
            self._effects.append(effect)
            self.size += size + _BYTES_PER_EFFECT

    def release(self) -> None:
        """Pass everything on to the task, in order, and start afresh."""
        self.busy = self.is_releasing = True
        try:
            for data in self._overflow:
                self._pass_on(pickle.loads(data))
            self._pass_on(self._effects)
        finally:
            self.discard()
            self.busy = self.is_releasing = False

    def _pass_on(self, effects: Iterable[_Effect]) -> None:
        for kind, name, content in effects:
            if kind == "count":
                self._state.add_count(name, content)
            elif kind == "side pair":
                self._state.add_side_pair(name, *self._codec.decode(content))
            else:
                self._target.add(*self._codec.decode(content))

    def discard(self) -> None:
        """Forget everything."""
        self._effects, self.size = [], 0
        self._overflow.clear()
