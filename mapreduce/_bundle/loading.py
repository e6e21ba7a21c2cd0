"""Take on a job's bundle, in a worker, which may have had other jobs before."""

import builtins
import gc
import importlib
import linecache
import os
import pickle
import sys
import types
from contextlib import nullcontext, suppress
from typing import TYPE_CHECKING, Any, BinaryIO, NamedTuple

from .._os.surroundings import Surroundings
from .._plan.job import Job
from .._shuffle import key_types
from .._shuffle.classes import ClassTable
from . import contents, origins, settings
from .arrival import Arrival
from .chance import Start, Streams
from .contents import Contents, Layer, Namespace
from .imports import ImportWatcher
from .snapshot import Watched

if TYPE_CHECKING:
    from .reads import ReadLog

_REMEMBER = pickle.NONE + pickle.BINPERSID + pickle.MEMOIZE + pickle.POP


class Prepared(NamedTuple):
    """What running `setup` gave."""

    state: Any
    drawn: set[int]  # the seeds of the caller's generators that it drew from
    generators: list[tuple[Any, Start]]
    reads: list[tuple[str, str, str]]


class Loaded(NamedTuple):
    job: Job
    classes: ClassTable
    streams: Streams
    imports: ImportWatcher
    reads: "ReadLog | None" = None
    prepared: Prepared | None = None  # from an earlier job with the same `setup`


class _Script(types.ModuleType):
    """multiprocessing would run a main module's file in each process that map spawns."""

    __file__ = property(lambda self: None)


class _Unpickler(pickle.Unpickler):
    def __init__(self, file: BinaryIO, arrival: Arrival, buffers: list[memoryview], earlier: list[Any]) -> None:
        """`earlier` is the objects of the pickles that are passed over, to which later ones refer by number."""
        self._arrival, self._earlier = arrival, iter(earlier)
        super().__init__(_Prefixed(_REMEMBER * len(earlier) + pickle.NONE + pickle.STOP, file), buffers=buffers)
        self.load()

    def persistent_load(self, _: None) -> Any:
        return next(self._earlier)

    def find_class(self, module: str, name: str) -> Any:
        if module == Arrival.__module__ and name.startswith("Arrival."):
            return getattr(self._arrival, name.removeprefix("Arrival."))
        return super().find_class(module, name)


class _Prefixed:
    """A file, after some bytes. An unpickler's memo can only be filled by loading."""

    def __init__(self, prefix: bytes, file: BinaryIO) -> None:
        self._prefix = bytearray(pickle.PROTO + b"\5" + pickle.FRAME + len(prefix).to_bytes(8, "little") + prefix)
        self._file = file
        self.readline, self.readinto = file.readline, file.readinto  # type: ignore[attr-defined]

    def read(self, count: int) -> bytes:
        if not self._prefix:
            return self._file.read(count)
        data = bytes(self._prefix[:count])
        del self._prefix[:count]
        return data


class _Kept(NamedTuple):
    """The process as `setup` left it."""

    identity: Any
    objects: list[Any]
    watched: Watched
    snapshot: list[int]
    prepared: Prepared
    callers_settings: settings.Settings
    settings: settings.Settings
    surroundings: Surroundings
    modules: dict[str, Any]


def _version(path: str) -> Any:
    with suppress(OSError):
        status = os.stat(path)
        return path, status.st_size, status.st_mtime_ns, status.st_ino
    return path


def _versions() -> dict[str, Any]:
    return {name: _version(path) for name, path in origins.users_files().items()}


def _has_changed(found: list[tuple[str, str, str]]) -> bool:
    from . import stamps

    return any(stamps.changes(read for read in found if read[0] in ("file", "directory", "path")))


def new_log() -> "ReadLog":
    from .reads import ReadLog

    return ReadLog()


class Loader:
    def __init__(self, reused: bool) -> None:
        """`reused` says that more jobs may follow."""
        self._reused = reused
        self._arrival = Arrival()
        self._listed: dict[str, Any] = {}  # what our scripts took the place of in sys.modules
        self._imported: dict[str, Any] = {}  # the user's modules that bundles asked for, and their versions
        self._kept: _Kept | None = None
        self._keepable: tuple[Any, list[Any], Watched, settings.Settings] | None = None

    def load(self, path: str, surroundings: Surroundings, of_caller: bool, is_watched: bool) -> Loaded:
        """`of_caller` says that the surroundings already have whatever importing the job's modules does to them."""
        if is_watched:  # so all of the user's modules are imported again, to see what that reads
            self._kept, self._imported = None, {}
        watcher = ImportWatcher()
        with open(path, "rb") as file:
            table = contents.read(file)
            identity = table.setup_digest, surroundings, table.argv
            if self._reused:
                self._forget_what_is_stale(table, identity)
            kept, first, whole = self._kept, *table.layers
            skipped = first if kept else Layer()
            (kept.surroundings if kept else surroundings).enter()
            sys.argv = list(table.argv)
            reads = new_log() if is_watched else None
            with reads.watching(is_loading=True) if reads else nullcontext():
                self._make_spaces(table, skipped)
            if of_caller and table.imports:
                (kept.surroundings if kept else surroundings).enter()
            self._arrival.find_own(table.own, table.remade, table.twins)
            wanted = table.settings
            if kept:  # what `setup` chose holds, unless the caller has chosen anew
                same = {name for name, value in wanted.items() if kept.callers_settings.get(name) == value}
                wanted = kept.settings | {name: value for name, value in wanted.items() if name not in same}
            settings.apply(wanted)
            linecache.cache.update(table.cells)  # type: ignore[arg-type]
            buffers = _mapped(file, table.buffers[skipped.buffers :])
            file.seek(skipped.offset)
            unpickler = _Unpickler(file, self._arrival, buffers, kept.objects if kept else [])
            for number in range(skipped.pickles + 1, whole.pickles + 1):
                last = unpickler.load()
                if number == first.pickles and table.setup_digest:
                    memo = unpickler.memo.copy()
                    objects = [memo[index] for index in range(len(memo))]
                    watched = Watched(objects, self._arrival.spaces[: first.spaces])
                    self._keepable = identity, objects, watched, table.settings
        self._arrival.done()
        if kept:
            self._kept = kept._replace(snapshot=kept.watched.snapshot())
        if self._reused and table.lists_subclasses:
            key_types.forget_classes()
            gc.collect()  # an earlier job's script has left its classes there
        job, classes, generators = last
        streams = Streams(table.chance, generators, kept.prepared.generators if kept else ())
        return Loaded(job, ClassTable(classes), streams, watcher, reads, kept and kept.prepared)

    @property
    def loading(self) -> str:
        """What it had come to, for an error."""
        return self._arrival.loading

    def keep(self, prepared: Prepared) -> None:
        """Call this when `setup` has run."""
        if self._keepable is not None:
            identity, objects, watched, callers = self._keepable
            self._kept = _Kept(
                identity,
                objects,
                watched,
                watched.snapshot(),
                prepared,
                callers,
                settings.capture(),
                Surroundings.of_this_process(),
                _versions(),
            )
            self._keepable = None

    def release(self, for_good: bool) -> None:
        """Let go of the job's scripts, and so of their data and open files."""
        self._keepable = None
        if for_good:
            self._kept = None
        if self._kept is None:
            self._drop_spaces(Layer())

    def _drop_spaces(self, kept: Layer) -> None:
        arrival = self._arrival
        dropped = set(map(id, arrival.spaces[kept.spaces :]))
        del arrival.spaces[kept.spaces :]
        arrival.classes = {number: cls for number, cls in arrival.classes.items() if number < kept.classes}
        arrival.claimed = {number: twin for number, twin in arrival.claimed.items() if number < kept.twins}
        for name in [name for name in self._listed if id(sys.modules.get(name)) in dropped]:
            del sys.modules[name]
            if (replaced := self._listed.pop(name)) is not None:
                sys.modules[name] = replaced

    def _forget_what_is_stale(self, table: Contents, identity: Any) -> None:
        kept, now = self._kept, _versions()
        wanted = {space.name: space.file for space in table.spaces if space.how == "import" and space.file}
        moved = any(name in now and now[name] != _version(path) for name, path in wanted.items())
        if moved or any(now.get(name) != was for name, was in (kept.modules if kept else self._imported).items()):
            kept, self._imported = None, {}
        if kept is not None:
            # An import would run against the data that was kept, and might register itself there a second time.
            shares_modules = any(space.how in ("import", "reuse") for space in table.spaces[: table.layers[0].spaces])
            imports_more = shares_modules and not kept.modules.keys() >= set(table.imports)
            is_same = kept.identity == identity and kept.prepared.drawn <= table.chance.seeds()
            if (
                not is_same
                or imports_more
                or _has_changed(kept.prepared.reads)
                or kept.watched.snapshot() != kept.snapshot
            ):
                kept = None
        self._kept = kept
        # What a task imported took its values from that job's data.
        for name in now.keys() - self._imported.keys() - (kept.modules.keys() if kept else set()):
            module = sys.modules.pop(name)
            parent, _, last = name.rpartition(".")
            if origins.globals_of(sys.modules.get(parent)).get(last) is module:
                delattr(sys.modules[parent], last)
        importlib.invalidate_caches()

    def _make_spaces(self, table: Contents, skipped: Layer) -> None:
        self._drop_spaces(skipped)
        wanted = table.spaces[skipped.spaces :]
        made = [_new_module(space) for space in wanted]
        for space, module in zip(wanted, made, strict=True):
            if space.how == "list" and space.name not in self._listed:
                self._listed[space.name], sys.modules[space.name] = sys.modules.get(space.name), module
        known = set(sys.modules)
        for name in table.imports:
            self._arrival.announce(f"the module {name}")
            importlib.import_module(name)
        if self._reused and (sys.modules.keys() - known or not self._imported.keys() >= set(table.imports)):
            self._imported |= {n: v for n, v in _versions().items() if n not in known or n in table.imports}
        for space, module in zip(wanted, made, strict=True):
            self._arrival.spaces.append(
                sys.modules.get(space.name, module) if space.how in ("import", "reuse") else module
            )


def _new_module(space: Namespace) -> types.ModuleType:
    module = (_Script if space.name in origins.MAIN_NAMES else types.ModuleType)(space.name)
    vars(module).update(__package__=space.package, __builtins__=vars(builtins))
    if space.file is not None:
        vars(module)["__file__"] = space.file
    return module


def _mapped(file: BinaryIO, spans: list[tuple[int, int]]) -> list[memoryview]:
    """All workers share these pages, until one writes to its own."""
    if not spans:
        return []
    import mmap

    whole = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))
    return [whole[start:end] for start, end in spans]
