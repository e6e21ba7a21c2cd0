"""Make a job's bundle, in the caller."""

import linecache
import os
import pickle
import sys
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from .._encoding.class_table import ClassTable
from .._fs import files
from .._plan.job import Job
from . import arrays, bundle_format, edited_modules, open_files, settings
from .bundle_format import BundleTable, Namespace
from .data import Unsendable
from .import_hooks import import_counts
from .pickler import BundlePickler
from .reducers import Nowhere
from .rng import CallerRngs
from .namespaces import Space
from .unpicklable import ADVICE

_HELD_BYTES = 1 << 20
_ARGUMENTS = {"maps": "map", "sources": "inputs", "sink": "output", "pool_setup": "setup"}


class Bundle(NamedTuple):
    path: str  # empty for a job that runs in the caller
    classes: ClassTable
    generators: list[Any]
    loan: CallerRngs
    modules: set[str]  # that workers import, or may
    classes_in_order: Sequence[Any] = ()  # and sentinels, by their numbers in the pickle


class _Output:
    """Opens its file only when there is much to write, or at the end, so that a refusal comes before any."""

    def __init__(self, open_file: Callable[[], files.NewFile]) -> None:
        self._open_file, self._held = open_file, bytearray()
        self.file: files.NewFile | None = None
        self.size = 0

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, *rest: object) -> None:
        if kind is not None and self.file is not None:
            self.file.abandon()

    def write(self, data: Any) -> None:
        self.size += memoryview(data).nbytes
        if self.size < _HELD_BYTES:
            self._held += data
        else:
            self.opened().write(data)

    def opened(self) -> files.NewFile:
        if self.file is None:
            self.file = self._open_file()
            self.file.write(self._held)
        return self.file


def survey(job: Job, first_classes: Collection[type]) -> Bundle:
    """For a job that runs in the caller, which only needs to know its classes and generators."""
    with BundlePickler(Nowhere(), refusing=False) as walk:
        with suppress(RecursionError, pickle.PicklingError):
            walk.add(job)
            walk.close_over()
        return Bundle(
            "", _class_table(walk, first_classes), walk.data.generators, CallerRngs(walk.data.generators), set()
        )


def pack(
    job: Job,
    open_file: Callable[[], files.NewFile],
    first_classes: Collection[type],
    pool_classes: Sequence[type] | None,
) -> Bundle:
    """Write a job's bundle. `pool_classes` is None unless it runs on a Pool, whose `setup` has sent those already."""
    roots = {role: root for role, root in job._asdict().items() if not isinstance(root, int | str | None)}
    return _pack_at_any_depth(job, roots, open_file, first_classes, pool_classes)


def pack_setup(setup: Callable[[], object], open_file: Callable[[], files.NewFile]) -> Bundle:
    """Write the bundle of a Pool's `setup`."""
    bundle = _pack_at_any_depth(setup, {"setup": setup}, open_file, (), ())
    bundle.loan.settle(())
    return bundle


def _pack_at_any_depth(
    payload: object,
    roots: dict[str, Any],
    open_file: Callable[[], files.NewFile],
    first_classes: Collection[type],
    pool_classes: Sequence[type] | None,
) -> Bundle:
    with suppress(RecursionError):
        return _pack(payload, roots, _Output(open_file), first_classes, pool_classes, flat=False)
    return _pack(payload, roots, _Output(open_file), first_classes, pool_classes, flat=True)


def _pack(
    payload: object,
    roots: dict[str, Any],
    output: _Output,
    first_classes: Collection[type],
    pool_classes: Sequence[type] | None,
    flat: bool,
) -> Bundle:
    with output, BundlePickler(output, flat=flat) as walk:
        _add(walk, roots)
        classes = _class_table(walk, first_classes)
        walk.add((payload, classes.classes, classes.sentinels, walk.data.generators))
        numbered = walk.data.numbering.objects
        in_pool = {id(cls): number for number, cls in enumerate(pool_classes or ())}
        imported = [space for space in walk.spaces.used if space.is_imported]
        for space in imported:
            edited_modules.check_unedited(space)
        names = {space.name for space in imported}
        table = BundleTable(
            pickles=walk.dumps,
            buffers=[_write_buffer(output.opened(), buffer) for buffer in walk.data.buffers],
            spaces=[_namespace(space) for space in walk.spaces.used],
            imports=[name for name in list(sys.modules) if name in names],
            import_counts={} if pool_classes is None else import_counts(),
            pool_classes={number: in_pool[id(cls)] for number, cls in enumerate(numbered) if id(cls) in in_pool},
            own=walk.data.own,
            default_connection=_default_connection(walk) if names else None,
            twins=walk.data.twins,
            lists_subclasses=walk.reach.lists_subclasses(),
            remade=walk.reach.assigned,
            cells=_cells(walk.code_files),
            argv=list(sys.argv),
            shared_files=open_files.share_with_workers(walk.data.unpicklable) if names else [],
            settings=settings.capture(),
            chance=(loan := CallerRngs(walk.data.generators)).chance,
        )
        file = output.opened()
        file.write(bundle_format.to_bytes(table, file.size))
        file.finish()
        return Bundle(file.location, classes, walk.data.generators, loan, names | walk.reach.imports, numbered)


def _add(walk: BundlePickler, roots: dict[str, Any]) -> None:
    """Each root is under the name of its argument, for errors."""
    try:
        for role in roots:
            walk.add(roots[role])
        role = next(iter(roots))
        walk.close_over()
    except Unsendable as error:
        bound = [(s.name, {name: s.namespace.get(name) for name in s.bound}) for s in walk.spaces.used]
        place = walk.homes.search([*bound, ("__main__", roots)]).find(error.value)
        what = f"{place}, a {type(error.value).__name__}" if place else f"a {type(error.value).__name__}"
        raise TypeError(f"{_cannot_send(role)}: it uses {what}, which cannot be pickled ({error}). {ADVICE}") from None
    except RecursionError:
        if not walk.is_flat:
            raise
        what = walk.code.last_bound or "data"
        raise TypeError(f"{_cannot_send(role)}: it uses {what}, which is nested too deeply to be pickled") from None
    except pickle.PicklingError as error:
        raise TypeError(f"{_cannot_send(role)}: {error}. {ADVICE}") from None


def _default_connection(walk: BundlePickler) -> str | None:
    if "duckdb" not in walk.reach.library_names():
        return None
    from .databases import describe_default_connection

    return describe_default_connection()


def _cannot_send(role: str) -> str:
    return f"`{_ARGUMENTS.get(role, role)}` cannot be sent to workers"


def _class_table(walk: BundlePickler, first: Collection[type]) -> ClassTable:
    """In an order that a later job will find again. The maps' go first, so that no edit to reduce moves them."""
    early = set(map(id, first))
    return ClassTable(
        sorted(walk.code.classes, key=lambda cls: (id(cls) not in early, str(cls.__module__), cls.__qualname__)),
        walk.data.sentinels,
    )


def chunks_of(buffer: Any) -> Iterator[Any]:
    return iter([buffer.raw()]) if isinstance(buffer, pickle.PickleBuffer) else arrays.chunks_of(buffer)


def _write_buffer(file: files.NewFile, buffer: Any) -> tuple[int, int]:
    file.write(bytes(-file.size % bundle_format.ALIGNMENT))
    start = file.size
    for chunk in chunks_of(buffer):
        file.write(chunk)
    return start, file.size


def _namespace(space: Space) -> Namespace:
    if space.is_importable:
        how = "import" if space.is_imported else "reuse"
    else:  # `mapreduce run` and multiprocessing run a script under a name that is not its own in sys.modules
        how = "list" if space.is_listed or (space.name.startswith("__") and "__file__" in space.namespace) else "hide"
    return Namespace(space.name, space.namespace.get("__package__"), space.namespace.get("__file__"), how)


def _cells(code_files: set[str]) -> dict[str, object]:
    """A notebook's cells are in no file, so tracebacks in workers could not show their lines."""
    entries = {name: linecache.cache[name] for name in code_files & linecache.cache.keys() if not os.path.exists(name)}
    return {name: entry for name, entry in entries.items() if len(entry) > 1}  # not a lazy entry
