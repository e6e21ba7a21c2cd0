"""A stream of random numbers for each task, from each of the caller's generators.

A generator's seed is a digest of its state at the call. A task starts it from that seed and the task's
own name, so tasks differ, a retry draws the same, and a seeded script repeats itself.
"""

import gc
import pickle
import sys
import threading
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from itertools import filterfalse
from typing import Any, NamedTuple

from . import torch_rng
from .import_hooks import around_imports
from .module_origins import globals_of, is_library

_GLOBALS = {"random": "_inst", "numpy.random": "mtrand._rand", "torch": "default_generator"}
_unsettled: Counter[int] = Counter()  # jobs that began from a seed, and have not yet moved its generator on
_unsettled_lock = threading.Lock()


def _kinds() -> tuple[type, ...]:
    names = (
        ("random", "Random"),
        ("torch", "Generator"),
        *(("numpy.random", n) for n in ("Generator", "RandomState", "BitGenerator", "SeedSequence")),
    )
    return tuple(kind for module, name in names if (kind := globals_of(sys.modules.get(module)).get(name)))


def is_generator(kind: type) -> bool:
    return issubclass(kind, _kinds()) and not issubclass(kind, getattr(sys.modules.get("random"), "SystemRandom", ()))


def _global_one(module: str) -> Any:
    found = sys.modules.get(module)
    for name in _GLOBALS[module].split("."):
        found = globals_of(found).get(name)
    return found


def _core(generator: Any) -> Any:
    return getattr(generator, "bit_generator", generator)


def _is_sequence(generator: Any) -> bool:
    return hasattr(generator, "n_children_spawned")


def _state(generator: Any) -> bytes:
    if _is_sequence(generator):
        return pickle.dumps(generator.state, 5)
    if torch_rng.is_torch_generator(generator):
        return torch_rng.get_state(generator)
    return pickle.dumps(_core(generator).__getstate__(), 5)


def _restore(generator: Any, state: bytes) -> None:
    if _is_sequence(generator):
        generator.__init__(**pickle.loads(state))
    elif torch_rng.is_torch_generator(generator):
        torch_rng.set_state(generator, state)
    else:
        _core(generator).__setstate__(pickle.loads(state))


def _reseed(generator: Any, seed: int) -> None:
    if hasattr(generator, "getstate"):
        generator.seed(seed)
        return
    if torch_rng.is_torch_generator(generator):
        torch_rng.reseed(generator, seed)
        return
    if _is_sequence(generator):  # it stays the seed that it is, and only its children differ
        generator.__init__(**generator.state | {"n_children_spawned": _digest(repr(seed).encode()) >> 97})
        return
    bits = getattr(generator, "_bit_generator", generator)
    bits.__init__(seed)
    if hasattr(generator, "set_state"):  # which also drops a RandomState's spare normal deviate
        generator.set_state(bits.state)


def _digest(data: bytes) -> int:
    import random

    return random.Random(data).getrandbits(128)  # it takes the SHA-512 of bytes, and loads faster than hashlib


class RngStart(NamedTuple):
    """A generator at the call."""

    state: bytes
    seed: int


def _start(generator: Any) -> RngStart:
    state = _state(generator)
    return RngStart(state, _digest(state))


class RngSeeds(NamedTuple):
    """What workers are told."""

    of_modules: dict[str, RngStart]
    reached: list[RngStart]
    turn: int  # tells apart jobs that run at once from the same states

    def seeds(self) -> set[int]:
        return {start.seed for start in (*self.of_modules.values(), *self.reached)}


class CallerRngs:
    """The caller's generators, from the call until the job is settled."""

    def __init__(self, reached: list[Any]) -> None:
        modules = {module: generator for module in _GLOBALS if (generator := _global_one(module)) is not None}
        starts = list(map(_start, [*modules.values(), *reached]))
        self._generators = list(zip([*modules.values(), *reached], starts, strict=True))
        self._seeds = Counter({start.seed for start in starts})
        with _unsettled_lock:
            turn = max((_unsettled[seed] for seed in self._seeds), default=0)
            _unsettled.update(self._seeds)
        self.chance = RngSeeds(dict(zip(modules, starts, strict=False)), starts[len(modules) :], turn)

    def settle(self, drawn: Collection[int]) -> None:
        """Move on those that the job drew from, so that the next job draws other numbers."""
        generators, self._generators = self._generators, []
        for generator, start in generators:
            if start.seed in drawn:
                _reseed(generator, _digest(_state(generator)))
        with _unsettled_lock:
            for seed in self._seeds:
                _unsettled[seed] -= 1
                if not _unsettled[seed]:
                    del _unsettled[seed]
        self._seeds = Counter()


class TaskRngs:
    """The generators of the process that runs attempts."""

    def __init__(self, chance: RngSeeds, reached: list[Any], made: Iterable[tuple[Any, RngStart]] = ()) -> None:
        self._chance = chance
        self._callers = list(zip(reached, chance.reached, strict=True))
        self.made = list(made)  # by `setup`, or by a module that a task imported
        self._borrowed: list[tuple[Any, int, bytes, bytes]] = []
        self.task_name = ""  # which the running task's seeds are derived from
        self.drawn_by_records: set[int] = set()  # the seeds of generators that records drew their own streams from
        self.on_new_generators: Callable[[], None] | None = None  # called when an import has added some

    def of_running_task(self) -> list[tuple[Any, int]]:
        """Return each generator that the running task can draw from, with its seed. Imports add to the end."""
        return [(generator, seed) for generator, seed, *_ in self._borrowed if not _is_sequence(generator)]

    def has_drawn(self) -> bool:
        """Return whether the running task has drawn random numbers."""
        if self.drawn_by_records:
            return True
        return any(_state(generator) != begun for generator, _, _, begun in self._borrowed)

    def _all(self) -> list[tuple[Any, RngStart]]:
        modules = ((_global_one(module), start) for module, start in self._chance.of_modules.items())
        return [*((generator, start) for generator, start in modules if generator is not None), *self._callers]

    @contextmanager
    def _borrowing(self, task: str | None) -> Iterator[set[int]]:
        """The set gets the seeds of the generators that the block drew from. Afterwards they are as they were."""
        borrowed = self._borrowed = []
        self.task_name, self.drawn_by_records = f"{task} {self._chance.turn}", set()

        def borrow(generators: list[tuple[Any, RngStart]]) -> None:
            before = [_state(generator) for generator, _ in generators]
            for generator, start in generators:
                if task is None:
                    _restore(generator, start.state)
                else:
                    _reseed(generator, int.from_bytes(self.task_name.encode()) << 128 | start.seed)
            borrowed.extend((g, s.seed, was, _state(g)) for (g, s), was in zip(generators, before, strict=True))

        imports_running = 0
        unseeded: list[tuple[Any, RngStart]] = []  # generators that imports have made

        @contextmanager
        def importing(name: str, namespace: dict[str, Any]) -> Iterator[None]:
            """Give an import streams of its own. Only a worker's first task runs it, and must draw as any other."""
            nonlocal imports_running
            imports_running += 1
            try:
                with _side_streams(borrowed if imports_running == 1 else [], name):
                    yield
                if name in self._chance.of_modules:
                    unseeded.append((_global_one(name), self._chance.of_modules[name]))
                    _reseed(_global_one(name), self._chance.of_modules[name].seed)  # for the rest of the import
                elif task is not None and not is_library(namespace):
                    unseeded.extend(self._adopt(list(namespace.values())))
            finally:
                imports_running -= 1
                if not imports_running:
                    borrow(unseeded)
                    unseeded.clear()
                    if self.on_new_generators is not None:
                        self.on_new_generators()

        drawn: set[int] = set()
        borrow(self._all() + ([] if task is None else self.made))
        try:
            with around_imports(importing):
                yield drawn
        finally:
            drawn.update(seed for generator, seed, _, begun in borrowed if _state(generator) != begun)
            drawn |= self.drawn_by_records
            drawn &= self._chance.seeds()
            for generator, _, was, _ in reversed(borrowed):
                _restore(generator, was)

    def _adopt(self, objects: list[Any]) -> list[tuple[Any, RngStart]]:
        kinds = set(filter(is_generator, set(map(type, objects))))
        known = {id(generator) for generator, _ in self._all() + self.made}
        fresh = [(found, _start(found)) for found in objects if type(found) in kinds and id(found) not in known]
        self.made += fresh
        return fresh

    def of_task(self, name: str) -> Any:
        return self._borrowing(name)

    @contextmanager
    def as_in_the_caller(self) -> Iterator[set[int]]:
        """For `setup`. A generator that it makes is alike in all workers, so tasks get streams of that one too."""
        earlier = _generators_alive()
        with self._borrowing(None) as drawn:
            yield drawn
        known = set(map(id, earlier))
        self._adopt([generator for generator in _generators_alive() if id(generator) not in known])


@contextmanager
def _side_streams(borrowed: list[tuple[Any, int, bytes, bytes]], name: str) -> Iterator[None]:
    """Reseed generators from `name` for a block, and then put their own streams back."""
    states = [(generator, _state(generator)) for generator, *_ in borrowed]
    for generator, seed, *_ in borrowed:
        _reseed(generator, _digest(name.encode()) ^ seed)
    try:
        yield
    finally:
        for generator, state in states:
            _restore(generator, state)


def _generators_alive() -> list[Any]:
    objects = gc.get_objects()
    if "torch" in sys.modules:
        objects += _untracked_referents(objects)
    kinds = set(filter(is_generator, set(map(type, objects))))
    return list({id(item): item for item in objects if type(item) in kinds}.values()) if kinds else []


def _untracked_referents(objects: list[Any]) -> list[Any]:
    """Return the generators that these objects hold, but that the garbage collector does not list, as with torch's.

    Nor does it list a dict or tuple that holds only such objects.
    """
    generators = []
    while objects:
        referents = list(filterfalse(gc.is_tracked, gc.get_referents(*objects)))
        kinds = set(filter(is_generator, set(map(type, referents))))
        generators += [item for item in referents if type(item) in kinds]
        objects = [item for item in referents if type(item) is dict or type(item) is tuple]
    return generators
