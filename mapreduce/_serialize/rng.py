"""Give each task its own stream of random numbers from each of the caller's generators.

A generator's seed is a digest of its state when the job starts. Each task reseeds the generator from that seed and the
task's name. So tasks get different numbers, a retry gets the same ones, and a seeded script repeats its results.
Afterwards the caller advances the generators that the job used, so that the next job gets other numbers.

A "generator" is a `random.Random`, a `torch.Generator`, or one of NumPy's four kinds.
"""

import gc
import pickle
import sys
import threading
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from itertools import filterfalse
from typing import Any, NamedTuple

from .import_hooks import around_imports
from .module_origins import globals_of, is_library

_GENERATOR_CLASSES = (
    ("random", "Random"),
    ("torch", "Generator"),
    ("numpy.random", "Generator"),
    ("numpy.random", "RandomState"),
    ("numpy.random", "BitGenerator"),
    ("numpy.random", "SeedSequence"),
)
# Where each module keeps the generator behind its functions, such as `random.random`.
_GLOBAL_GENERATORS = {"random": "_inst", "numpy.random": "mtrand._rand", "torch": "default_generator"}

_running_jobs: Counter[int] = Counter()  # by seed: the jobs that began from it, and have not yet advanced its generator
_running_jobs_lock = threading.Lock()


def is_generator(kind: type) -> bool:
    """Return whether a class is a generator of random numbers that has a state. This imports nothing."""
    classes = (globals_of(sys.modules.get(module)).get(name) for module, name in _GENERATOR_CLASSES)
    system_random = getattr(sys.modules.get("random"), "SystemRandom", ())
    return issubclass(kind, tuple(filter(None, classes))) and not issubclass(kind, system_random)


def is_torch_generator(generator: object) -> bool:
    """Return whether a generator is torch's, without importing torch."""
    return hasattr(generator, "manual_seed") and hasattr(generator, "initial_seed")


def _is_seed_sequence(generator: object) -> bool:
    return hasattr(generator, "n_children_spawned")


def _global_generator(module: str) -> Any:
    """Return a module's global generator, or None if the module has not been imported."""
    value = sys.modules.get(module)
    for name in _GLOBAL_GENERATORS[module].split("."):
        value = globals_of(value).get(name)
    return value


def _state_holder(generator: Any) -> Any:
    return getattr(generator, "bit_generator", generator)


def _get_state(generator: Any) -> bytes:
    if _is_seed_sequence(generator):
        return pickle.dumps(generator.state, 5)
    if is_torch_generator(generator):
        from . import torch_rng

        return torch_rng.get_state(generator)
    return pickle.dumps(_state_holder(generator).__getstate__(), 5)


def _set_state(generator: Any, state: bytes) -> None:
    if _is_seed_sequence(generator):
        generator.__init__(**pickle.loads(state))
    elif is_torch_generator(generator):
        from . import torch_rng

        torch_rng.set_state(generator, state)
    else:
        _state_holder(generator).__setstate__(pickle.loads(state))


def _reseed(generator: Any, seed: int) -> None:
    if hasattr(generator, "getstate"):  # a random.Random
        generator.seed(seed)
    elif is_torch_generator(generator):
        from . import torch_rng

        torch_rng.reseed(generator, seed)
    elif _is_seed_sequence(generator):  # it stays the seed that it is, and only its children differ
        generator.__init__(**generator.state | {"n_children_spawned": _digest(repr(seed).encode()) >> 97})
    else:
        bit_generator = getattr(generator, "_bit_generator", generator)
        bit_generator.__init__(seed)
        if hasattr(generator, "set_state"):  # which also drops a RandomState's spare normal deviate
            generator.set_state(bit_generator.state)


def _digest(data: bytes) -> int:
    import random

    return random.Random(data).getrandbits(128)  # it takes the SHA-512 of bytes, and loads faster than hashlib


class RngStart(NamedTuple):
    """Holds a generator's state at the start of a job, and the seed that is derived from it."""

    state: bytes  # empty where only the seed counts
    seed: int


def _start_of(generator: Any) -> RngStart:
    state = _get_state(generator)
    return RngStart(state, _digest(state))


class RngSeeds(NamedTuple):
    """Holds what workers are told about the caller's generators."""

    of_modules: dict[str, RngStart]  # for the global generators, by module
    reached: list[RngStart]  # for the generators in the bundle, in its order
    turn: int  # tells apart jobs that run at once from the same states

    def seeds(self) -> set[int]:
        """Return the seeds of all the generators."""
        return {start.seed for start in (*self.of_modules.values(), *self.reached)}


class CallerRngs:
    """Holds the caller's generators from the start of a job until `settle` is called."""

    def __init__(self, reached: list[Any]) -> None:
        """`reached` lists the generators in the job's bundle."""
        self._generators: list[tuple[Any, RngStart]] = []
        of_modules = {}
        for module in _GLOBAL_GENERATORS:
            generator = _global_generator(module)
            if generator is not None:
                of_modules[module] = _start_of(generator)
                self._generators.append((generator, of_modules[module]))
        reached_starts = list(map(_start_of, reached))
        self._generators += zip(reached, reached_starts, strict=True)
        self._seeds = {start.seed for _, start in self._generators}
        with _running_jobs_lock:
            turn = max((_running_jobs[seed] for seed in self._seeds), default=0)
            _running_jobs.update(self._seeds)
        self.rng_seeds = RngSeeds(of_modules, reached_starts, turn)

    def settle(self, used_seeds: Collection[int]) -> None:
        """End the job, and advance the generators that it used. A second call does nothing."""
        generators = self._generators
        self._generators = []
        for generator, start in generators:
            if start.seed in used_seeds:
                _reseed(generator, _digest(_get_state(generator)))
        with _running_jobs_lock:
            for seed in self._seeds:
                _running_jobs[seed] -= 1
                if not _running_jobs[seed]:
                    del _running_jobs[seed]
        self._seeds = set()


class _SeededGenerator:
    """Holds a generator that has just been seeded for a task or for `setup`, and the state that it had before."""

    def __init__(self, generator: Any, seed: int, earlier_state: bytes) -> None:
        self.generator = generator
        self.seed = seed
        self.earlier_state = earlier_state
        self._first_state = _get_state(generator)

    def has_been_used(self) -> bool:
        return _get_state(self.generator) != self._first_state


class TaskRngs:
    """Seeds the generators of the process that runs attempts, for one task at a time."""

    def __init__(self, seeds: RngSeeds, reached: list[Any], made: Iterable[tuple[Any, RngStart]] = ()) -> None:
        """`reached` lists the generators in the bundle, and `made` those that a Pool's `setup` has created."""
        self._seeds = seeds
        self._from_bundle = list(zip(reached, seeds.reached, strict=True))
        self.made = list(made)  # by `setup`, or by a module that a task imported
        self._seeded: list[_SeededGenerator] = []
        self.task_name = ""  # from which the current task's seeds are derived
        self.seeds_used_by_records: set[int] = set()  # filled by a concurrent map, whose records have their own streams
        self.on_new_generators: Callable[[], None] | None = None  # called when an import may have added some

    def derive_all_from(self, seed: int) -> None:
        """Make the job's streams depend on this seed, and not on the caller's generators or on what it has imported."""

        def start(name: object) -> RngStart:
            return RngStart(b"", _digest(f"{seed:x} {name}".encode()))

        reached = [start(number) for number in range(len(self._from_bundle))]
        self._seeds = RngSeeds({module: start(module) for module in _GLOBAL_GENERATORS}, reached, turn=seed)
        self._from_bundle = list(zip((generator for generator, _ in self._from_bundle), reached, strict=True))

    def rename_task(self, name: str) -> None:
        """Seed the generators again in the middle of a task, as for a task with this name."""
        self.task_name = f"{name} {self._seeds.turn}"
        for entry in self._seeded:
            _reseed(entry.generator, int.from_bytes(self.task_name.encode()) << 128 | entry.seed)

    def current_generators(self) -> list[tuple[Any, int]]:
        """Return each generator that the current task can use, with its seed."""
        return [(entry.generator, entry.seed) for entry in self._seeded if not _is_seed_sequence(entry.generator)]

    def unseeded_generators(self) -> list[Any]:
        """Return the global generators of modules that this process has imported and the caller had not."""
        generators = (
            _global_generator(module) for module in _GLOBAL_GENERATORS if module not in self._seeds.of_modules
        )
        return [generator for generator in generators if generator is not None]

    def has_used_rng(self) -> bool:
        """Return whether the current task has used random numbers."""
        return bool(self.used_seeds())

    def used_seeds(self) -> set[int]:
        """Return the seeds of the generators that the current task has used so far."""
        return self.seeds_used_by_records | {entry.seed for entry in self._seeded if entry.has_been_used()}

    def for_task(self, name: str) -> AbstractContextManager[set[int]]:
        """Seed the generators for a task, for a `with` block. At its end, the set gets the seeds of those it used."""
        return self._seeding(name)

    @contextmanager
    def for_setup(self) -> Iterator[set[int]]:
        """Give the generators the caller's states while `setup` runs. The set is as in `for_task`.

        A generator that `setup` creates is alike in all workers, so tasks get their own streams from that one too.
        """
        earlier = _live_generators()
        with self._seeding(task=None) as used_seeds:
            yield used_seeds
        known = set(map(id, earlier))
        self._adopt([generator for generator in _live_generators() if id(generator) not in known])

    def _from_caller(self) -> list[tuple[Any, RngStart]]:
        """Return this process's copies of the caller's generators, except those of modules that it has not imported."""
        of_modules = ((_global_generator(module), start) for module, start in self._seeds.of_modules.items())
        return [(generator, start) for generator, start in of_modules if generator is not None] + self._from_bundle

    @contextmanager
    def _seeding(self, task: str | None) -> Iterator[set[int]]:
        """Seed the generators for a task, or for `setup` if that is None, and restore them after the block."""
        seeded: list[_SeededGenerator] = []
        self._seeded = seeded
        self.task_name = f"{task} {self._seeds.turn}"
        self.seeds_used_by_records = set()
        import_depth = 0
        unseeded: list[tuple[Any, RngStart]] = []  # generators that the running imports have created

        def seed(generators: list[tuple[Any, RngStart]]) -> None:
            # Generators may share their state, so each step is done for all of them before the next.
            earlier_states = [_get_state(generator) for generator, _ in generators]
            for generator, start in generators:
                if task is None and start.state:
                    _set_state(generator, start.state)
                else:
                    _reseed(generator, int.from_bytes(self.task_name.encode()) << 128 | start.seed)
            for (generator, start), earlier_state in zip(generators, earlier_states, strict=True):
                seeded.append(_SeededGenerator(generator, start.seed, earlier_state))

        @contextmanager
        def importing(name: str, namespace: dict[str, Any]) -> Iterator[None]:
            """Give an import its own streams. Only a worker's first task runs it, and must get the usual numbers."""
            nonlocal import_depth
            import_depth += 1
            try:
                with _temporarily_reseeded(seeded if import_depth == 1 else [], name):
                    yield
                if name in self._seeds.of_modules:
                    generator, start = _global_generator(name), self._seeds.of_modules[name]
                    unseeded.append((generator, start))
                    _reseed(generator, start.seed)  # for the rest of the outer import
                elif task is not None and not is_library(namespace):
                    unseeded.extend(self._adopt(list(namespace.values())))
            finally:
                import_depth -= 1
                if not import_depth:
                    seed(unseeded)
                    unseeded.clear()
                    if self.on_new_generators is not None:
                        self.on_new_generators()

        used_seeds: set[int] = set()
        generators = self._from_caller()
        if task is not None:
            generators += self.made
        seed(generators)
        try:
            with around_imports(importing):
                yield used_seeds
        finally:
            used_seeds.update(entry.seed for entry in seeded if entry.has_been_used())
            used_seeds |= self.seeds_used_by_records
            used_seeds &= self._seeds.seeds()
            for entry in reversed(seeded):
                _set_state(entry.generator, entry.earlier_state)

    def _adopt(self, objects: list[object]) -> list[tuple[Any, RngStart]]:
        """Add the unknown generators among these objects to `made`, and return them."""
        known = {id(generator) for generator, _ in self._from_caller() + self.made}
        unknown = (generator for generator in _generators_among(objects) if id(generator) not in known)
        adopted = [(generator, _start_of(generator)) for generator in unknown]
        self.made += adopted
        return adopted


@contextmanager
def _temporarily_reseeded(seeded: list[_SeededGenerator], name: str) -> Iterator[None]:
    """Reseed generators from `name` for a block, and then put their states back."""
    states = [(entry.generator, _get_state(entry.generator)) for entry in seeded]
    for entry in seeded:
        _reseed(entry.generator, _digest(name.encode()) ^ entry.seed)
    try:
        yield
    finally:
        for generator, state in states:
            _set_state(generator, state)


def _generators_among(objects: list[object]) -> list[object]:
    kinds = set(filter(is_generator, set(map(type, objects))))
    if kinds:
        return [item for item in objects if type(item) in kinds]
    return []


def _live_generators() -> list[object]:
    """Return all the generators in this process."""
    objects = gc.get_objects()
    if "torch" in sys.modules:
        objects += _untracked_generators(objects)
    return list({id(generator): generator for generator in _generators_among(objects)}.values())


def _untracked_generators(objects: list[object]) -> list[object]:
    """Return the generators that these objects hold, but that the garbage collector does not list, as with torch's.

    Nor does it list a dict or tuple that holds only such objects.
    """
    generators = []
    while objects:
        referents = list(filterfalse(gc.is_tracked, gc.get_referents(*objects)))
        generators += _generators_among(referents)
        objects = [item for item in referents if type(item) is dict or type(item) is tuple]
    return generators
