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
    name: str | None = None,
) -> Generator[Any, None, None]:
    """Call `function` on each of `items` in worker processes, and yield one result for each.

    >>> from mapreduce import imap
    >>> list(imap(lambda n: n * n, range(5)))
    [0, 1, 4, 9, 16]

    Like `map`, it starts when the first result is asked for. It reads only a little ahead, so `items` may be endless.
    Leaving the loop, `close()` or Ctrl-C stops the workers. An exception is raised as its own type, after the results
    of all earlier items. docs/imap.md describes every option.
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
        "name": name,
    }
    options = check_options({**(run.__kwdefaults__ or {}), **as_for_run})
    options = options._replace(job=options.job._replace(sources=(), per_item=per_item))
    feeder = ItemFeeder(read.items(items) if is_frame(items) else items, is_inline=backend == "inline")
    return ItemRunner(options, feeder, ordered=_checks.flag("ordered", ordered)).results()
