"""Give each record of an async map its own random numbers, so that they do not depend on timing.

The event loop runs one step of one coroutine at a time, from one `await` to the next. Before a step, each generator of
the task is set to the coroutine's own state. Afterwards that state is saved, and the task's is put back. A record's
first state is derived from its number, and that of an asyncio task from the coroutine that started it.
"""

import os
import random
import threading
from collections.abc import Callable, Coroutine, Generator, Iterable, Iterator
from typing import Any, TypeVar

from ..._serialize.rng import TaskRngs
from .rng_states import StateAccess, access_to

Item = TypeVar("Item")

_LONGEST_WAIT = 2.0  # seconds for which the event loop waits for the task's thread to let go of the generators


class RecordRngs:
    """The random generators of a task that maps many records at once."""

    def __init__(self, streams: TaskRngs) -> None:
        self.streams = streams
        self.generators: list[tuple[StateAccess, int]] = []  # each with its seed
        self._known: set[int] = set()  # the ids of those generators
        self.lock = threading.RLock()  # held during a step, and while the task's thread runs code of the user's
        self.is_active = True
        self._add_new_generators()
        streams.on_new_generators = self._add_new_generators

    def _add_new_generators(self) -> None:
        # A generator that the caller lacks starts from fresh entropy, but a record may still seed it for itself.
        unseeded = [(generator, int.from_bytes(os.urandom(16))) for generator in self.streams.unseeded_generators()]
        for generator, seed in self.streams.current_generators() + unseeded:
            if id(generator) not in self._known:
                self._known.add(id(generator))
                self.generators.append((access_to(generator), seed))
        if _step.coroutine is not None:  # it has just imported their module
            _step.coroutine.load_states()

    def for_record(self, number: int, coroutine: Coroutine[Any, Any, Any]) -> Coroutine[Any, Any, Any]:
        """Wrap a coroutine so that it draws the numbers of the task's record with this number."""
        return _WithOwnStreams(self, f"{self.streams.task_name} record {number}", coroutine)

    def between_steps(self, items: Iterable[Item]) -> Iterator[Item]:
        """Yield the items of a lazy iterable, which draws from the task's own streams."""
        iterator = iter(items)
        while True:
            with self.lock:
                try:
                    item = next(iterator)
                except StopIteration:
                    return
            yield item

    def close(self) -> None:
        """Leave the generators alone from now on. A library's background tasks may go on running."""
        self.is_active = False
        self.streams.on_new_generators = None
        if self.lock.acquire(timeout=_LONGEST_WAIT):  # so that a step which is under way can put the states back
            self.lock.release()


class _WithOwnStreams(Coroutine[Any, Any, Any]):
    """A coroutine whose steps run with its own states in the generators."""

    def __init__(self, task: RecordRngs, name: str, coroutine: Coroutine[Any, Any, Any]) -> None:
        self._task, self._name, self._coroutine = task, name, coroutine
        self._states: list[Any] = []
        self._outer_states: list[Any] = []  # to be put back when the step ends
        self._children: dict[str, int] = {}

    def __getattr__(self, name: str) -> Any:
        return getattr(self._coroutine, name)  # such as `cr_frame`, for whoever inspects an asyncio task

    def __await__(self) -> Generator[Any, Any, Any]:
        return self

    def __next__(self) -> Any:
        return self._run_step(self._coroutine.send, None)

    def send(self, value: Any) -> Any:
        return self._run_step(self._coroutine.send, value)

    def throw(self, *exception: Any) -> Any:
        return self._run_step(self._coroutine.throw, *exception)

    def close(self) -> None:
        self._coroutine.close()

    def child(self, coroutine: Coroutine[Any, Any, Any]) -> "_WithOwnStreams":
        """Wrap a coroutine that this one starts as a task.

        Each function's are counted apart, since a library may start tasks of its own only now and then.
        """
        function = getattr(coroutine, "__qualname__", "")
        number = self._children.get(function, 0) + 1
        self._children[function] = number
        # A digest keeps names short where each task starts the next.
        digest = random.Random(f"{self._name} {function} {number}").getrandbits(128)
        return _WithOwnStreams(self._task, f"{digest:x}", coroutine)

    def _run_step(self, resume: Callable[..., Any], *arguments: Any) -> Any:
        task = self._task
        if not task.is_active or not task.lock.acquire(timeout=_LONGEST_WAIT):
            task.is_active = False  # a source that takes so long may be waiting for the event loop
            return resume(*arguments)
        outer, _step.coroutine = _step.coroutine, self
        try:
            self.load_states()
            return resume(*arguments)
        finally:
            _step.coroutine = outer
            self._save_states()
            task.lock.release()

    def load_states(self) -> None:
        """Put this coroutine's states into those generators that do not have them yet."""
        for index in range(len(self._outer_states), len(self._task.generators)):
            generator, seed = self._task.generators[index]
            self._outer_states.append(generator.get_state())
            if index < len(self._states):
                generator.set_state(self._states[index])
            else:
                self._states.append(generator.reseed(int.from_bytes(self._name.encode()) << 128 | seed))

    def _save_states(self) -> None:
        while self._outer_states:  # in reverse, since two generators may share one state
            index = len(self._outer_states) - 1
            generator, seed = self._task.generators[index]
            state = generator.get_state()
            generator.set_state(self._outer_states.pop())
            if state != self._states[index]:
                self._states[index] = state
                self._task.streams.seeds_used_by_records.add(seed)


class _CurrentStep(threading.local):
    """Tells which coroutine this thread is running."""

    coroutine: _WithOwnStreams | None = None


_step = _CurrentStep()


def with_child_streams(coroutine: Any) -> Any:
    """Give a new asyncio task's coroutine streams of its own, if a record's step is starting it."""
    if _step.coroutine is None or not isinstance(coroutine, Coroutine):
        return coroutine
    return _step.coroutine.child(coroutine)
