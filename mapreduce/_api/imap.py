"""The public `imap`, a parallel `map` whose results stream back as they are ready."""

import os
from collections.abc import Callable, Generator, Iterable
from typing import TYPE_CHECKING, Any

from .. import _checks, read
from .._driver.items.feeder import ItemFeeder
from .._driver.items.runner import ItemRunner
from .._plan.job import PerItem
from ..read._frames import is_frame
from . import checks
from .options import check_options
from .run import run

if TYPE_CHECKING:
    from distributed import Client

    from .._report.status import Status
    from .cache import Cache
    from .pool import Pool

Path = str | os.PathLike[str]


def imap(
    function: Callable[[Any], Any],
    items: Iterable[Any],
    n_workers: int | None = None,
    *,
    ordered: bool = True,
    batch: int | None = None,
    return_exceptions: bool = False,
    seed: int | None = None,
    setup: Callable[[], Any] | None = None,
    concurrency: int | None = None,
    retry_on: type[BaseException] | tuple[type[BaseException], ...] = (),
    max_attempts: int = 4,
    task_timeout: float | None = None,
    cache: "Path | Cache | None" = None,
    depends_on: Iterable[Path] | None = None,
    backend: "str | Pool | Client" = "processes",
    tmp_dir: Path | None = None,
    progress: "Callable[[Status], object] | bool | None" = None,
    report: Path | None = None,
    name: str | None = None,
) -> Generator[Any, None, None]:
    """Call `function` on each of `items` in worker processes, and yield one result for each.

    >>> from mapreduce import imap
    >>> list(imap(lambda n: n * n, range(5)))
    [0, 1, 4, 9, 16]

    Like `map`, it starts when the first result is asked for. It reads only a little ahead, so `items` may be endless.
    Leaving the loop, `close()` or Ctrl-C stops the workers. An exception is raised as its own type, after the results
    of all earlier items. With `return_exceptions`, the exception takes the place of its item's result:

    >>> list(imap(lambda n: 1 / n, [2, 0], return_exceptions=True))
    [0.5, ZeroDivisionError('division by zero')]

    Args:
        function: Takes one item and returns its result. It may be a lambda, or async.
        items: Any iterable, a source such as `read.paths("images")`, or a data frame, which gives its rows as dicts.
            Items and results are copied between processes, so they must be picklable.
        n_workers: The number of worker processes. The default is the number of usable cores.
        ordered: With False, results come in the order in which they finish, and not in the order of `items`.
        batch: Call `function` with lists of this many items. It must return as many results, which are yielded singly.
        return_exceptions: Yield an item's exception in place of its result, and go on.
        seed: Seed `random`, NumPy and PyTorch before each call, so that results are the same on any number of workers.
            With `concurrency`, this needs an async function.
        setup: Called with no arguments, once in each worker. `function` gets its result as `context().state`.
        concurrency: How many calls each worker runs at once, on threads or on an event loop. Use it for a function
            that waits for I/O. The default is 1, or 32 for an async function.
        retry_on: The exception class, or tuple of classes, of transient errors. Such a call is retried after a pause.
        max_attempts: How often an item is tried in all, after a `retry_on` error, a timeout or a crash of its worker.
        task_timeout: The seconds after which a call is killed and retried. A worker's first call includes `setup`.
        cache: A directory or a `Cache`. Each result is kept there, so a later run computes only the new items.
        depends_on: Files, directories and globs that `function` reads. A change to them invalidates the cache.
            If `function` uses a compiled package, such as pandas or scikit-learn, nothing is cached without this.
            Pass `[]` if there are no such files.
        backend: "processes", "inline" for this process, a `Pool`, or a Dask client or scheduler address.
        tmp_dir: The directory for scratch files. The default is the system's temporary directory.
        progress: True or False shows or hides the progress bar. By default, a terminal or notebook shows it after a
            second. A function is called with each `Status` instead, on another thread.
        report: The path of an HTML report, which says what held the job back. It is written when the iteration ends,
            also after a failure, a `break` or `close()`.
        name: A label for the job in the progress bar, errors, the cache's messages and the report.

    docs/imap.md has recipes and the details.
    """
    if batch is None:
        checks.check_function("function", function, {1: "item"}, suggests_unpacking=True)
    else:
        checks.check_function("function", function, {1: "items"})
    per_item = PerItem(
        batch=_checks.count("batch", batch),
        seed=_checks.count("seed", seed, least=0),
        return_exceptions=_checks.flag("return_exceptions", return_exceptions),
    )
    if seed is not None and concurrency not in (None, 1) and not checks.is_async(function):
        raise ValueError(
            "`seed` cannot be used with `concurrency` on threads, which share their random generators. "
            "Make the function async, or give each item a seed of its own"
        )
    as_for_run = {
        "map": function,
        "reduce": None,
        "n_mappers": _checks.worker_count("n_workers", n_workers),
        "n_reducers": None,
        "partitioner": None,
        "inputs": read.items(()),
        "setup": setup,
        "concurrency": concurrency,
        "retry_on": retry_on,
        "max_attempts": max_attempts,
        "task_timeout": task_timeout,
        "cache": cache,
        "depends_on": depends_on,
        "backend": backend,
        "tmp_dir": tmp_dir,
        "progress": progress,
        "report": report,
        "name": name,
    }
    options = check_options({**(run.__kwdefaults__ or {}), **as_for_run})
    options = options._replace(job=options.job._replace(sources=(), per_item=per_item))
    feeder = ItemFeeder(read.items(items) if is_frame(items) else items, is_inline=backend == "inline")
    return ItemRunner(options, feeder, ordered=_checks.flag("ordered", ordered)).results()
