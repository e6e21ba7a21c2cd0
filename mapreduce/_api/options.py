"""Check the arguments of `run`, before any process starts."""

import inspect
import os
import re
import sys
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from .. import _checks
from .._driver.options import CacheOptions, Options
from .._fs import files
from .._plan.job import MAIN, MAX_CONCURRENCY, MAX_PARTITIONS, Job, Policy
from . import checks, inputs, outputs
from .cache import Cache
from .partition import hash_partition
from .pool import Pool

_ADDRESS = r"(tcp|tls|wss?|ucxx?|inproc)://.+|[^/]+:\d+"
_FOLDS = (sum, min, max)


def _cache_options(cache: Any) -> CacheOptions | None:
    if cache is None:
        return None
    checked = cache if isinstance(cache, Cache) else Cache(cache)
    return CacheOptions(checked.directory, checked.size, checked.version)


def _name(name: object) -> str | None:
    if not isinstance(name, str | None):
        raise TypeError(f"name must be a str, not {type(name).__name__}")
    return name or None


def _declared_paths(depends_on: object) -> list[str] | None:
    if depends_on is None:
        return None
    paths = [depends_on] if isinstance(depends_on, str | os.PathLike) else depends_on
    if not isinstance(paths, Iterable) or isinstance(paths, Mapping | bytes):
        raise TypeError(f"depends_on must be a list of files, directories and globs, not {type(paths).__name__}")
    locations = []
    for path in paths:
        if path is None or path == "":
            raise TypeError(f"depends_on holds {path!r}, which is no path; an empty list says that there are none")
        locations.append(str(checks.location("each of depends_on", path)))
    return locations


def _exceptions(retry_on: Any) -> tuple[type[BaseException], ...]:
    kinds = tuple(retry_on) if isinstance(retry_on, list | tuple | set) else (retry_on,)
    if not all(isinstance(kind, type) and issubclass(kind, BaseException) for kind in kinds):
        raise TypeError(f"retry_on must be an exception class, or a tuple of them; got {retry_on!r}")
    return kinds


def _is_aggregate(reduce: object) -> bool:
    from .._shuffle.aggregates import Aggregate

    return isinstance(reduce, Aggregate)


def _is_aggregate_factory(reduce: object) -> bool:
    """Return whether this is a function such as `agg.sum`, which the user has forgotten to call."""
    if str(getattr(reduce, "__module__", "")).partition(".")[0] != __name__.partition(".")[0]:
        return False  # which spares other jobs the import
    from .. import agg

    return any(reduce is getattr(agg, name) for name in agg.__all__)


def _check_reduce(given: dict[str, Any], names: tuple[str, ...]) -> tuple[Any, int, tuple[str, ...]]:
    """Returns the job's reduce, how many arguments it takes, and the sides of its join."""
    reduce = given["reduce"]
    if reduce is None:
        for name in ("combine", "sort_values", "partitioner"):
            if given[name] not in (None, False):
                raise ValueError(f"`{name}` needs a `reduce`: a job without one has no shuffle")
    elif isinstance(reduce, Mapping) or (not callable(reduce) and _is_aggregate(reduce)):
        from .._shuffle.aggregates import Aggregates

        for name in ("combine", "sort_values"):
            if given[name] not in (None, False):
                raise ValueError(f"`{name}` cannot be used with aggregates, which keep no values to combine or sort")
        return Aggregates(reduce), 2, ()
    elif isinstance(reduce, list | tuple) and any(callable(item) or _is_aggregate(item) for item in reduce):
        raise TypeError("reduce cannot be a list; give several aggregates as a dict, such as {'n': agg.count()}")
    elif not callable(reduce) and given["inputs"] is None and isinstance(reduce, Iterable | os.PathLike):
        raise TypeError(
            f"reduce must be a function, not {type(reduce).__name__}. The second argument is `reduce`, so name the "
            "inputs: run(map, inputs=paths) reads the lines of files, and run(map, inputs=read.items(values)) "
            "calls map on each value"
        )
    elif _is_aggregate_factory(reduce):
        raise TypeError(f"reduce must be the aggregate itself: agg.{reduce.__name__}()")
    elif reduce in (list, set, sorted, len, tuple, any, all):
        call = "len(list(values))" if reduce is len else f"{reduce.__name__}(values)"
        raise TypeError(f"reduce takes a key too; write lambda key, values: {call}")
    elif reduce not in _FOLDS and names:
        checks.arguments("reduce", reduce, {1 + len(names): ", ".join(["key", *names])})
        checks.same_order(reduce, names)
        return reduce, 2, names
    elif reduce not in _FOLDS:
        return reduce, checks.arguments("reduce", reduce, {2: "key, values", 3: "key, values, partition"}), ()
    return reduce, 2, ()


def _job(given: dict[str, Any]) -> Job:
    combine, partitioner = given["combine"], given["partitioner"]
    sort_values, setup, output = given["sort_values"], given["setup"], given["output"]
    names = inputs.names_of(given["inputs"])
    maps = inputs.maps_of(given["map"], names)
    reduce, reduce_takes, sides = _check_reduce(given, names)
    if combine is not None and combine not in _FOLDS:
        checks.arguments("combine", combine, {2: "key, values"})
        if inspect.isgeneratorfunction(combine):
            raise TypeError("combine must return one value; it cannot yield")
    if isinstance(partitioner, str) and partitioner != "range":
        raise ValueError(f"partitioner must be a function or 'range', not {partitioner!r}")
    if partitioner not in (None, "range"):
        checks.arguments("partitioner", partitioner, {2: "key, n_reducers"})
    if not isinstance(sort_values, bool):
        checks.arguments("sort_values", sort_values, {1: "value"})
    if setup is not None:
        checks.arguments("setup", setup, {0: ""})
    n_reducers = _checks.count("n_reducers", given["n_reducers"]) or 0
    if n_reducers > MAX_PARTITIONS:
        raise ValueError(f"n_reducers may be at most {MAX_PARTITIONS:,}")
    if ((concurrency := _checks.count("concurrency", given["concurrency"])) or 0) > MAX_CONCURRENCY:
        raise ValueError(f"concurrency may be at most {MAX_CONCURRENCY:,}")
    input_names, sources = inputs.sources_of(given["inputs"])
    map_of = [maps[name if names else None] for name in input_names]
    inputs.check_two_argument_maps(map_of, sources)
    sinks = outputs.sinks(output, given["side_outputs"], any(source._escapes_bytes for source in sources))
    pool_setup = given["backend"]._share().setup if isinstance(given["backend"], Pool) else None
    return Job(
        maps=tuple(function for function, _ in map_of),
        map_takes_two=tuple(takes == 2 for _, takes in map_of),
        map_is_async=tuple(checks.is_async(function) for function, _ in map_of),
        input_names=input_names,
        reduce=reduce,
        reduce_takes_three=reduce_takes == 3,
        sides=sides,
        combine=combine,
        partitioner=None if partitioner is hash_partition else partitioner,
        sort_values=sort_values,
        setup=setup,
        pool_setup=pool_setup and pool_setup.function,
        n_reducers=n_reducers,
        sources=sources,
        sink=sinks.pop(MAIN, None),
        side_outputs=sinks,
        retry_on=_exceptions(given["retry_on"]),
        concurrency=concurrency,
        max_attempts=_checks.required_count("max_attempts", given["max_attempts"], 1),
        skip_bad_records=_checks.required_count("skip_bad_records", given["skip_bad_records"], 0),
        skip_bad_files=_checks.required_count("skip_bad_files", given["skip_bad_files"], 0),
    )


def _check_backend(backend: Any, policy: Policy) -> None:
    if isinstance(backend, str):
        if backend not in ("processes", "inline") and not re.fullmatch(_ADDRESS, backend):
            raise ValueError(
                f"backend must be 'processes', 'inline' or an address like tcp://host:8786, not {backend!r}"
            )
    elif not isinstance(backend, (Pool, getattr(sys.modules.get("distributed"), "Client", ()))):
        raise TypeError(
            f"backend must be a name, a Pool, an address or a distributed.Client, not {type(backend).__name__}"
        )
    if backend == "inline" and policy.task_timeout is not None:
        raise ValueError("task_timeout cannot be used with backend='inline', which has no process to kill")


def check(given: dict[str, Any]) -> Options:
    n_mappers = _checks.count(
        "n_mappers", given["n_mappers"]
    )  # first, since it may be a path that was meant for `inputs`
    job = _job(given)
    policy = Policy(
        job.max_attempts,
        checks.seconds("task_timeout", given["task_timeout"]),
        checks.seconds("backup_after", given["backup_after"]),
        job.skip_bad_records,
        job.skip_bad_files,
        job.is_concurrent,
    )
    _check_backend(given["backend"], policy)
    progress: Callable[..., object] | bool | None = given["progress"]
    if progress is not None and not isinstance(progress, bool):
        checks.arguments("progress", progress, {1: "status"})
    options = Options(
        job=job,
        policy=policy,
        n_mappers=n_mappers,
        memory=_checks.size("memory", given["memory"]),
        shard_size=_checks.size("shard_size", given["shard_size"]),
        flush_interval=checks.seconds("flush_interval", given["flush_interval"]),
        tmp_dir=checks.location("tmp_dir", given["tmp_dir"]),
        resume=checks.location("resume", given["resume"]),
        cache=_cache_options(given["cache"]),
        backend=given["backend"]._share() if isinstance(given["backend"], Pool) else given["backend"],
        progress=progress,
        report=checks.location("report", given["report"]),
        name=_name(given["name"]),
        depends_on=_declared_paths(given["depends_on"]),
    )
    if options.resume is not None and not files.store_of(options.resume).is_local:
        raise ValueError("resume must be a directory, since a URL cannot be locked against a second job")
    if options.resume is not None and options.cache is not None:
        raise ValueError("give `cache` or `resume`, not both; a cache also keeps the work of a job that fails")
    if options.report is not None:
        outputs.check_report(options.report, job.sinks.values())
    return options
