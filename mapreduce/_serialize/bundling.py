"""Write a job's bundle, in the caller."""

import os
import pickle
import sys
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from .._encoding.class_table import ClassTable
from .._fs import files
from .._plan.job import Job
from . import arrays, bundle_format, settings
from .bundle_format import BundleTable, ModuleEntry, ModuleSource
from .module_versions import import_counts
from .namespaces import Namespace
from .pickler import BundlePickler
from .reducers import NullFile
from .rng import CallerRngs
from .unpicklable import ADVICE, UnsendableError

_MOST_BYTES_IN_MEMORY = 1 << 20
_ARGUMENT_NAMES = {"maps": "map", "sources": "inputs", "sink": "output", "pool_setup": "setup"}  # by field of Job

OpenFile = Callable[[], files.NewFile]


class Bundle(NamedTuple):
    """Holds what the caller must know about a bundle that it has written."""

    path: str  # empty for a job that runs in the caller
    classes: ClassTable
    generators: list[Any]  # of random numbers, which the job reaches
    caller_rngs: CallerRngs
    modules: set[str]  # that workers import, or may import
    numbered_objects: Sequence[Any] = ()  # classes and sentinels, by their numbers in the pickle


class _DelayedFile:
    """Opens its file only when there is much to write, or at the end, so that most refusals come before any file."""

    def __init__(self, open_file: OpenFile) -> None:
        self._open_file = open_file
        self._file: files.NewFile | None = None
        self._in_memory = bytearray()
        self._size = 0

    def __enter__(self) -> None:
        pass

    def __exit__(self, error_type: object, *rest: object) -> None:
        if error_type is not None and self._file is not None:
            self._file.abandon()

    def write(self, data: bytes) -> None:
        self._size += memoryview(data).nbytes
        if self._size < _MOST_BYTES_IN_MEMORY:
            self._in_memory += data
        else:
            self.opened().write(data)

    def opened(self) -> files.NewFile:
        """Return the real file, with all that has been written so far."""
        if self._file is None:
            self._file = self._open_file()
            self._file.write(self._in_memory)
        return self._file


def inspect_inline_job(job: Job, first_classes: Collection[type]) -> Bundle:
    """Return a Bundle with no file, for a job that runs in the caller and only needs its classes and generators."""
    with BundlePickler(NullFile(), skip_unpicklable=True) as pickler:
        with suppress(RecursionError, pickle.PicklingError):
            pickler.add(job)
            pickler.add_indirectly_reachable()
        classes = _class_table(pickler, first_classes)
        return Bundle("", classes, pickler.generators, CallerRngs(pickler.generators), modules=set())


def write_bundle(
    job: Job, open_file: OpenFile, first_classes: Collection[type], pool_classes: Sequence[type] | None
) -> Bundle:
    """Write a job's bundle. Raise TypeError if the job uses something that cannot be sent.

    The `first_classes` come first in the class table. `pool_classes` is None unless the job runs on a Pool, and then
    lists the classes that the bundle of the Pool's `setup` has already sent.
    """
    roots = {role: root for role, root in job._asdict().items() if not isinstance(root, int | str | None)}
    return _BundleWriter(job, roots, first_classes, pool_classes).write(open_file)


def write_setup_bundle(setup: Callable[[], object], open_file: OpenFile) -> Bundle:
    """Write the bundle of a Pool's `setup`."""
    bundle = _BundleWriter(setup, {"setup": setup}, first_classes=(), pool_classes=()).write(open_file)
    bundle.caller_rngs.settle(())
    return bundle


class _BundleWriter:
    """Writes a payload, which is a Job or a `setup`. Its parts, the roots, go first, so that an error can name one."""

    def __init__(
        self,
        payload: object,
        roots: dict[str, object],
        first_classes: Collection[type],
        pool_classes: Sequence[type] | None,
    ) -> None:
        self._payload = payload
        self._roots = roots
        self._first_classes = first_classes
        self._pool_classes = pool_classes

    def write(self, open_file: OpenFile) -> Bundle:
        """Write the bundle. If its data is nested too deeply, start again with a flat pickler."""
        with suppress(RecursionError):
            return self._write(_DelayedFile(open_file), flat=False)
        return self._write(_DelayedFile(open_file), flat=True)

    def _write(self, output: _DelayedFile, flat: bool) -> Bundle:
        with output, BundlePickler(output, flat=flat) as pickler:
            self._add_roots(pickler)
            classes = _class_table(pickler, self._first_classes)
            pickler.add((self._payload, classes.classes, classes.sentinels, pickler.generators))
            imports = _checked_imports(pickler)
            file = output.opened()
            buffers = [_write_buffer(file, buffer) for buffer in pickler.buffers]
            default_connection = None
            shared_files = []
            if imports:
                default_connection = _default_connection(pickler)
                shared_files = _share_log_files(pickler)
            captured_settings = settings.capture()
            rngs = CallerRngs(pickler.generators)  # after all that may fail, since it must then be settled
            table = BundleTable(
                pickle_count=pickler.dump_count,
                buffers=buffers,
                modules=[_module_entry(namespace) for namespace in pickler.namespaces.used],
                imports=imports,
                import_counts={} if self._pool_classes is None else import_counts(),
                pool_numbers=self._pool_numbers(pickler),
                worker_objects=pickler.worker_objects,
                default_connection=default_connection,
                counterparts=pickler.counterparts,
                lists_subclasses=pickler.reachable.lists_subclasses(),
                assigned_globals=pickler.reachable.assigned,
                notebook_cells=_notebook_cells(pickler.code_files),
                argv=list(sys.argv),
                shared_files=shared_files,
                settings=captured_settings,
                rng_seeds=rngs.rng_seeds,
            )
            file.write(bundle_format.to_bytes(table, file.size))
            file.finish()
            modules = {*imports, *pickler.reachable.imports}
            return Bundle(
                file.location, classes, pickler.generators, rngs, modules=modules, numbered_objects=pickler.numbered
            )

    def _add_roots(self, pickler: BundlePickler) -> None:
        """Pickle the roots with all that they reach, and turn any failure into a TypeError that names the argument."""
        try:
            for role in self._roots:
                pickler.add(self._roots[role])
            role = next(iter(self._roots))
            pickler.add_indirectly_reachable()
        except UnsendableError as error:
            what = self._describe(error.value, pickler)
            message = f"{self._cannot_send(role)}: it uses {what}, which cannot be pickled ({error}). {ADVICE}"
            raise TypeError(message) from None
        except RecursionError:
            if not pickler.is_flat:
                raise
            what = pickler.last_global or "data"
            message = f"{self._cannot_send(role)}: it uses {what}, which is nested too deeply to be pickled"
            raise TypeError(message) from None
        except pickle.PicklingError as error:
            raise TypeError(f"{self._cannot_send(role)}: {error}. {ADVICE}") from None

    def _describe(self, value: object, pickler: BundlePickler) -> str:
        """Return a value's type, and the path by which the job reaches it if one can be found."""
        sent_globals = [
            (namespace.name, {name: namespace.variables.get(name) for name in namespace.sent})
            for namespace in pickler.namespaces.used
        ]
        path = pickler.locator.search_from([*sent_globals, ("__main__", self._roots)]).find(value)
        kind = type(value).__name__
        if path:
            return f"{path}, a {kind}"
        return f"a {kind}"

    def _pool_numbers(self, pickler: BundlePickler) -> dict[int, int]:
        in_pool = {id(cls): number for number, cls in enumerate(self._pool_classes or ())}
        return {number: in_pool[id(cls)] for number, cls in enumerate(pickler.numbered) if id(cls) in in_pool}

    def _cannot_send(self, role: str) -> str:
        is_imaps_function = role == "maps" and "per_item" in self._roots
        name = "function" if is_imaps_function else _ARGUMENT_NAMES.get(role, role)
        return f"`{name}` cannot be sent to workers"


def _checked_imports(pickler: BundlePickler) -> list[str]:
    """Return the modules that workers must import, in the caller's order. Raise TaskError if one has been edited."""
    names = set()
    for namespace in pickler.namespaces.used:
        if namespace.will_be_imported:
            from .edited_modules import check_unedited

            check_unedited(namespace)
            names.add(namespace.name)
    return [name for name in list(sys.modules) if name in names]


def _default_connection(pickler: BundlePickler) -> str | None:
    if "duckdb" not in pickler.reachable.library_names():
        return None
    from .databases import describe_default_connection

    return describe_default_connection()


def _share_log_files(pickler: BundlePickler) -> list[str]:
    from .open_files import share_with_workers

    return share_with_workers(pickler.unpicklable)


def _class_table(pickler: BundlePickler, first: Collection[type]) -> ClassTable:
    """Return the user's classes in an order that a later job will repeat.

    The classes of the maps come `first`, so that no edit to reduce changes their numbers.
    """
    first_ids = set(map(id, first))
    classes = sorted(pickler.classes, key=lambda cls: (id(cls) not in first_ids, str(cls.__module__), cls.__qualname__))
    return ClassTable(classes, pickler.sentinels)


def chunks_of(buffer: object) -> Iterator[Any]:
    """Return the content of one of a pickler's `buffers`, as bytes or memoryviews."""
    if isinstance(buffer, pickle.PickleBuffer):
        return iter([buffer.raw()])
    return arrays.chunks_of(buffer)


def _write_buffer(file: files.NewFile, buffer: object) -> tuple[int, int]:
    """Append a buffer at an aligned offset, and return where it starts and ends."""
    file.write(bytes(-file.size % bundle_format.ALIGNMENT))
    start = file.size
    for chunk in chunks_of(buffer):
        file.write(chunk)
    return start, file.size


def _module_entry(namespace: Namespace) -> ModuleEntry:
    variables = namespace.variables
    # `mapreduce run` and multiprocessing run a script under a name that is not its own in sys.modules.
    is_script = namespace.name.startswith("__") and "__file__" in variables
    source: ModuleSource
    if namespace.is_importable:
        source = "reuse"
        if namespace.will_be_imported:
            source = "import"
    elif namespace.is_in_sys_modules or is_script:
        source = "register"
    else:
        source = "private"
    return ModuleEntry(namespace.name, variables.get("__package__"), variables.get("__file__"), source)


def _notebook_cells(code_files: set[str]) -> dict[str, object]:
    """Return the `linecache` entries of code that is in no file, so that tracebacks in workers can show its lines."""
    cache = getattr(sys.modules.get("linecache"), "cache", {})
    entries = {name: cache[name] for name in code_files & cache.keys() if not os.path.exists(name)}
    return {name: entry for name, entry in entries.items() if len(entry) > 1}  # a lazy entry has one item
