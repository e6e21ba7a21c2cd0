"""Plain Python `map` and `reduce` functions, run over files of any size on every core.

There are three ways to run work:

    imap(function, items)           Yield one result for each item, like a parallel `map`.
    run(map, reduce, inputs=...)    Run one MapReduce job over `(key, value)` pairs. `submit` runs it in the background.
    Dataset(source)                 Chain steps over rows, such as filter, join, group_by and sort.

Your functions can call these while a job runs:

    emit, emit_keys, emit_many      Send pairs from a map to the reduce, or from a reduce to the result.
    emit_to                         Write a pair to a side output.
    count                           Add to a counter.
    context                         Describe the running task.

Each of these modules has a `help()` of its own:

    read                            Sources: text, CSV, JSON Lines, Parquet and Python objects.
    write                           Sinks: tables, and directories of pairs.
    agg                             Aggregates to use as a reduce: count, sum, mean, median, top and more.
    errors                          The exceptions that a job raises: `MapReduceError` and its subclasses
                                    `InputError`, `TaskError`, `WorkerLostError` and `StorageError`.

The other names:

    Result                          What `run` returns: the pairs, output paths, counters and statistics.
    JobHandle, Status               What `submit` returns, and the progress of a job.
    Pool                            Keeps worker processes between jobs.
    Cache                           Keeps finished tasks, so that a later job does only the work that has changed.
    desc, write_all                 For a Dataset: sort in descending order, and write several outputs together.
    hash_partition                  The default partitioner.

Example:
    >>> from mapreduce import Dataset, emit_keys, imap, read, run
    >>> lines = ["to be or", "not to be"]
    >>> list(imap(str.upper, lines))
    ['TO BE OR', 'NOT TO BE']
    >>> dict(run(lambda line: emit_keys(line.split(), 1), sum, inputs=read.items(lines)))
    {'be': 2, 'not': 1, 'or': 1, 'to': 2}
    >>> list(Dataset(read.items(lines)).flat_map(str.split).distinct())
    ['to', 'be', 'or', 'not']
"""

import gc
from importlib import import_module

TYPE_CHECKING = False  # as in `typing`, whose import would take most of the time of this one

if TYPE_CHECKING:
    from . import agg, read, write
    from ._api.cache import Cache
    from ._api.handle import JobHandle
    from ._api.imap import imap
    from ._api.partition import hash_partition
    from ._api.pool import Pool
    from ._api.result import Result
    from ._api.run import run, submit
    from ._dataset.dataset import Dataset, desc, write_all
    from ._native.loops import context, count, emit, emit_keys, emit_many, emit_to
    from ._report.status import Status
    from .errors import InputError, MapReduceError, StorageError, TaskError, WorkerLostError

__version__ = "0.3.0"
__all__ = [
    "Cache",
    "Dataset",
    "InputError",
    "JobHandle",
    "MapReduceError",
    "Pool",
    "Result",
    "Status",
    "StorageError",
    "TaskError",
    "WorkerLostError",
    "__version__",
    "agg",
    "context",
    "count",
    "desc",
    "emit",
    "emit_keys",
    "emit_many",
    "emit_to",
    "hash_partition",
    "imap",
    "read",
    "run",
    "submit",
    "write",
    "write_all",
]

# Loaded on first use, since every worker imports this package and needs little of it.
_HOMES = {
    "Cache": "._api.cache",
    "Dataset": "._dataset.dataset",
    "InputError": ".errors",
    "JobHandle": "._api.handle",
    "MapReduceError": ".errors",
    "Pool": "._api.pool",
    "Result": "._api.result",
    "Status": "._report.status",
    "StorageError": ".errors",
    "TaskError": ".errors",
    "WorkerLostError": ".errors",
    "context": "._native.loops",
    "count": "._native.loops",
    "desc": "._dataset.dataset",
    "emit": "._native.loops",
    "emit_keys": "._native.loops",
    "emit_many": "._native.loops",
    "emit_to": "._native.loops",
    "hash_partition": "._api.partition",
    "imap": "._api.imap",
    "run": "._api.run",
    "submit": "._api.run",
    "write_all": "._dataset.dataset",
}


def _load(module: str) -> object:
    """Import one of our modules with the garbage collector paused, since an import leaves it little to find."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        return import_module(module, __name__)
    finally:
        if was_enabled:
            # This moves what the import made to the oldest generation, unscanned. It would also undo a user's freeze.
            if gc.get_count()[0] > gc.get_threshold()[0] and not gc.get_freeze_count():
                gc.freeze()
                gc.unfreeze()
            gc.enable()


if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name in ("agg", "errors", "read", "write"):
            return _load(f".{name}")
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        globals()[name] = getattr(_load(_HOMES[name]), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return __all__
