"""Digests that are equal in two processes when the job is the same."""

import hashlib
import io
import os
import pickle
import re
import sys
import types
from collections.abc import Iterable, Sequence
from importlib.util import find_spec
from typing import Any, TypeVar

from .._job import Job
from .._messages import Shard
from .._shuffle.pickling import JobPickler
from .._storage import files
from .._tasks import imports

_TRACKING_ID = re.compile("[0-9a-f]{32}")


class _SteadyPickler(JobPickler):
    """Its output is only ever hashed. It leaves out what differs between two runs of one program."""

    def __init__(self, file: io.BytesIO, enclosing: tuple[int, ...]) -> None:
        super().__init__(file)
        self._enclosing = enclosing

    def persistent_id(self, obj: Any) -> Any:
        if type(obj) is str:  # whether two equal strings are one object is an accident
            return obj.encode("utf-8", "surrogatepass")
        if isinstance(obj, set | frozenset):  # their order follows the hash seed
            inside = (*self._enclosing, id(obj))
            members = () if id(obj) in self._enclosing else obj
            return type(obj).__name__, sorted(digest(member, inside) for member in members)
        if isinstance(obj, TypeVar):  # cloudpickle gives each a random id
            return "TypeVar", obj.__name__
        if isinstance(obj, types.CodeType):  # a notebook's cells get new file names in each kernel
            counts = obj.co_argcount, obj.co_kwonlyargcount, obj.co_flags
            return obj.co_code, obj.co_consts, obj.co_names, obj.co_varnames, obj.co_exceptiontable, counts
        if callable(obj) and hasattr(obj, "__name__") and str(getattr(obj, "__module__", "")).startswith("mapreduce."):
            return "mapreduce", obj.__name__
        return None

    def reducer_override(self, obj: Any) -> Any:
        reduced = super().reducer_override(obj)
        if reduced is NotImplemented or not isinstance(obj, type):
            return reduced
        arguments = tuple(a for a in reduced[1] if not (isinstance(a, str) and _TRACKING_ID.fullmatch(a)))
        return reduced[0], arguments, *reduced[2:]


def digest(value: Any, enclosing: tuple[int, ...] = ()) -> str:
    file = io.BytesIO()
    _SteadyPickler(file, enclosing).dump(value)
    return hashlib.sha256(file.getbuffer()).hexdigest()


def _state(source_or_sink: Any, *ignored: str) -> Any:
    state = source_or_sink.__getstate__() or {}
    return type(source_or_sink), {k: v for k, v in state.items() if k not in ignored} if ignored else state


def of_job(job: Job, reachable: Any, shards: Sequence[Shard], inline: bool) -> dict[str, str]:
    """`reachable` is the classes and module settings that travel with the job.

    Options that cannot change the answer, such as `memory`, are left out.
    """
    functions = job.map, job.reduce, job.combine, job.partitioner, job.sort_values, job.setup
    sink = job.sink and (_state(job.sink, "overwrite", "directory"), files.absolute(job.sink.directory))
    hash_seed = hash("seed") if inline and callable(job.partitioner) else None
    try:
        return {
            "code or globals": digest((functions, reachable, sys.version_info[:2])),
            "n_reducers or output": digest((job.n_reducers, sink, hash_seed)),
            "input or sharding": digest(
                (
                    [_state(source) for source in job.sources],
                    [[job.sources[piece.input]._identify(piece) for piece in shard] for shard in shards],
                )
            ),
        }
    except (TypeError, pickle.PicklingError) as error:
        raise TypeError(f"`resume` needs a job that can be pickled, to recognise it: {error}") from None


def changed_module(modules: Iterable[Sequence[str]]) -> str | None:
    """The name of a module that workers imported, and that would not be the same if imported now."""
    for name, path, stamp in modules:
        found = _locate(name)
        if not imports.is_installed(path) or (found and imports.is_users(found)):
            path = found or path
        elif not found and not os.path.exists(path):
            continue  # only a cluster's machines have it
        if imports.stamp(path) != stamp:
            return name
    return None


def _locate(name: str) -> str | None:
    """The file that `import name` would run, found without running anything."""
    top, *steps = name.split(".")
    try:
        spec = find_spec(top)
    except (ImportError, ValueError):
        return None
    if spec is None or not steps:
        return spec.origin if spec and spec.has_location else None
    bases = (os.path.join(root, *steps) for root in spec.submodule_search_locations or ())
    paths = (base + ending for base in bases for ending in (os.sep + "__init__.py", ".py"))
    return next(filter(os.path.exists, paths), None)
