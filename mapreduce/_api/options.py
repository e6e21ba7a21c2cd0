"""Check the arguments of `run`, before any process starts."""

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

RunArguments = Mapping[str, Any]  # every argument of `run` by its name, as the user gave it

_DASK_ADDRESS = r"(tcp|tls|wss?|ucxx?|inproc)://.+|[^/]+:\d+"
_BUILTIN_FOLDS = (sum, min, max)  # these are allowed as `reduce` or `combine`, although they take no key


def check_options(given: RunArguments) -> Options:
    """Return the arguments of `run` in checked form. Raises TypeError or ValueError for the first bad one."""
    # This comes first, since a bad `n_mappers` may be a path that was meant for `inputs`.
    n_mappers = _checks.worker_count("n_mappers", given["n_mappers"])
    job = _check_job(given)
    policy = Policy(
        max_attempts=job.max_attempts,
        task_timeout=checks.check_seconds("task_timeout", given["task_timeout"]),
        backup_after=checks.check_seconds("backup_after", given["backup_after"]),
        skip_bad_records=job.skip_bad_records,
        skip_bad_files=job.skip_bad_files,
        is_concurrent=job.is_concurrent,
    )
    backend = given["backend"]
    _check_backend(backend, policy)
    progress: Callable[..., object] | bool | None = given["progress"]
    if progress is not None and not isinstance(progress, bool):
        checks.check_function("progress", progress, {1: "status"})
    options = Options(
        job=job,
        policy=policy,
        n_mappers=n_mappers,
        memory=_checks.size("memory", given["memory"]),
        shard_size=_checks.size("shard_size", given["shard_size"]),
        flush_interval=checks.check_seconds("flush_interval", given["flush_interval"]),
        tmp_dir=checks.check_location("tmp_dir", given["tmp_dir"]),
        resume=checks.check_location("resume", given["resume"]),
        cache=_check_cache(given["cache"]),
        backend=backend._share() if isinstance(backend, Pool) else backend,
        progress=progress,
        report=checks.check_location("report", given["report"]),
        name=_check_name(given["name"]),
        depends_on=_check_depends_on(given["depends_on"]),
    )
    if options.resume is not None and not files.store_of(options.resume).is_local:
        raise ValueError("resume must be a directory, since a URL cannot be locked against a second job")
    if options.resume is not None and options.cache is not None:
        raise ValueError("give `cache` or `resume`, not both; a cache also keeps the work of a job that fails")
    if options.report is not None:
        outputs.check_report(options.report, job.sinks.values())
    return options


# What the job does.


def _check_job(given: RunArguments) -> Job:
    """Return the part of the arguments that workers need: the user's functions, sources and sinks."""
    input_names = inputs.check_input_names(given["inputs"])
    maps_by_name = inputs.check_maps(given["map"], input_names)
    reduce, reduce_arguments, join_inputs = _check_reduce(given, input_names)
    _check_other_functions(given)
    n_reducers = _check_bounded_count("n_reducers", given["n_reducers"], MAX_PARTITIONS)
    concurrency = _check_bounded_count("concurrency", given["concurrency"], MAX_CONCURRENCY)
    labels, sources = inputs.check_sources(given["inputs"])
    maps = [maps_by_name[label if input_names else None] for label in labels]
    inputs.check_two_argument_maps(maps, sources)
    escapes_bytes = any(source._escapes_bytes for source in sources)
    sinks = outputs.check_sinks(
        given["output"], given["side_outputs"], escapes_bytes=escapes_bytes, skipped_output=given["skipped_output"]
    )
    main_sink = sinks.pop(MAIN, None)
    partitioner = given["partitioner"]
    return Job(
        maps=tuple(function for function, _ in maps),
        map_takes_two=tuple(arguments == 2 for _, arguments in maps),
        map_is_async=tuple(checks.is_async(function) for function, _ in maps),
        input_names=labels,
        reduce=reduce,
        reduce_takes_three=reduce_arguments == 3,
        join_inputs=join_inputs,
        combine=given["combine"],
        partitioner=None if partitioner is hash_partition else partitioner,
        sort_values=given["sort_values"],
        setup=given["setup"],
        pool_setup=_pool_setup_function(given["backend"]),
        n_reducers=n_reducers or 0,
        sources=sources,
        sink=main_sink,
        side_outputs=sinks,
        retry_on=_check_retry_on(given["retry_on"]),
        concurrency=concurrency,
        max_attempts=_checks.required_count("max_attempts", given["max_attempts"], 1),
        skip_bad_records=_checks.required_count("skip_bad_records", given["skip_bad_records"], 0),
        skip_bad_files=_checks.required_count("skip_bad_files", given["skip_bad_files"], 0),
    )


def _check_reduce(given: RunArguments, input_names: tuple[str, ...]) -> tuple[Any, int, tuple[str, ...]]:
    """Return the job's reduce, how many arguments it takes, and the names of the inputs that it joins.

    The number is 3 only for a reduce that also takes its partition. A join's inputs count as one argument.
    """
    reduce = given["reduce"]
    if reduce is None:
        for name in ("combine", "sort_values", "partitioner"):
            if given[name] not in (None, False):
                raise ValueError(f"`{name}` needs a `reduce`: a job without one has no shuffle")
        return None, 2, ()
    if isinstance(reduce, Mapping) or (not callable(reduce) and _is_aggregate(reduce)):
        from .._shuffle.aggregates import Aggregates

        for name in ("combine", "sort_values"):
            if given[name] not in (None, False):
                raise ValueError(f"`{name}` cannot be used with aggregates, which keep no values to combine or sort")
        return Aggregates(reduce), 2, ()
    _refuse_common_reduce_mistakes(reduce, has_inputs=given["inputs"] is not None)
    if reduce in _BUILTIN_FOLDS:
        return reduce, 2, ()
    if input_names:
        checks.check_function("reduce", reduce, {1 + len(input_names): ", ".join(["key", *input_names])})
        checks.check_join_order(reduce, input_names)
        return reduce, 2, input_names
    return reduce, checks.check_function("reduce", reduce, {2: "key, values", 3: "key, values, partition"}), ()


def _refuse_common_reduce_mistakes(reduce: Any, *, has_inputs: bool) -> None:
    """Raise a TypeError that says what to write instead, if `reduce` is a common mistake."""
    if isinstance(reduce, list | tuple) and any(callable(item) or _is_aggregate(item) for item in reduce):
        raise TypeError("reduce cannot be a list; give several aggregates as a dict, such as {'n': agg.count()}")
    if not callable(reduce) and not has_inputs and isinstance(reduce, Iterable | os.PathLike):
        raise TypeError(
            f"reduce must be a function, not {type(reduce).__name__}. The second argument is `reduce`, so name the "
            "inputs: run(map, inputs=paths) reads the lines of files, and run(map, inputs=read.items(values)) "
            "calls map on each value. For one result for each value, use imap(function, values)"
        )
    if _is_aggregate_factory(reduce):
        raise TypeError(f"reduce must be the aggregate itself: agg.{reduce.__name__}()")
    if isinstance(reduce, type) and any(base.__name__ == "Aggregate" for base in reduce.__mro__):
        raise TypeError(f"reduce must be an instance of the aggregate: {reduce.__name__}()")
    if reduce in (list, set, sorted, len, tuple, any, all):
        call = "len(list(values))" if reduce is len else f"{reduce.__name__}(values)"
        raise TypeError(f"reduce takes a key too; write lambda key, values: {call}")


def _is_aggregate(reduce: object) -> bool:
    from .._shuffle.aggregates import AnyAggregate

    return isinstance(reduce, AnyAggregate)


def _is_aggregate_factory(reduce: object) -> bool:
    """Return whether this is a function such as `agg.sum`, which the user has forgotten to call."""
    if str(getattr(reduce, "__module__", "")).partition(".")[0] != __name__.partition(".")[0]:
        return False  # it is not from this package, so the job is spared the import
    from .. import agg

    return any(reduce is getattr(agg, name) for name in agg.__all__)


def _check_other_functions(given: RunArguments) -> None:
    """Check `combine`, `partitioner`, `sort_values` and `setup`."""
    combine = given["combine"]
    if combine is not None and combine not in _BUILTIN_FOLDS:
        import inspect

        checks.check_function("combine", combine, {2: "key, values"})
        if inspect.isgeneratorfunction(combine):
            raise TypeError("combine must return one value; it cannot yield")
    partitioner = given["partitioner"]
    if isinstance(partitioner, str) and partitioner != "range":
        raise ValueError(f"partitioner must be a function or 'range', not {partitioner!r}")
    if partitioner not in (None, "range"):
        checks.check_function("partitioner", partitioner, {2: "key, n_reducers"})
    if not isinstance(given["sort_values"], bool):
        checks.check_function("sort_values", given["sort_values"], {1: "value"})
    if given["setup"] is not None:
        checks.check_function("setup", given["setup"], {0: ""})


def _check_bounded_count(name: str, value: object, limit: int) -> int | None:
    checked = _checks.count(name, value)
    if checked is not None and checked > limit:
        raise ValueError(f"{name} may be at most {limit:,}")
    return checked


def _check_retry_on(retry_on: Any) -> tuple[type[BaseException], ...]:
    classes = tuple(retry_on) if isinstance(retry_on, list | tuple | set) else (retry_on,)
    if not all(isinstance(each, type) and issubclass(each, BaseException) for each in classes):
        raise TypeError(f"retry_on must be an exception class, or a tuple of them; got {retry_on!r}")
    return classes


def _pool_setup_function(backend: object) -> Callable[[], object] | None:
    """Return the `setup` of the backend, if that is a Pool which has one."""
    if not isinstance(backend, Pool):
        return None
    setup = backend._share().setup
    return None if setup is None else setup.function


# How the job is run.


def _check_backend(backend: object, policy: Policy) -> None:
    if isinstance(backend, str):
        if backend not in ("processes", "inline") and not re.fullmatch(_DASK_ADDRESS, backend):
            raise ValueError(
                f"backend must be 'processes', 'inline', a Pool or an address like tcp://host:8786, not {backend!r}. "
                "To make calls on threads, set `concurrency`"
            )
    elif not isinstance(backend, Pool) and not _is_dask_client(backend):
        raise TypeError(
            f"backend must be a name, a Pool, an address or a distributed.Client, not {type(backend).__name__}"
        )
    if backend == "inline" and policy.task_timeout is not None:
        raise ValueError("task_timeout cannot be used with backend='inline', which has no process to kill")


def _is_dask_client(backend: object) -> bool:
    """Return whether this is a `distributed.Client`, without importing that package."""
    client_class = getattr(sys.modules.get("distributed"), "Client", None)
    return client_class is not None and isinstance(backend, client_class)


def _check_cache(cache: Any) -> CacheOptions | None:
    if cache is None:
        return None
    if not isinstance(cache, Cache | str | os.PathLike):
        raise TypeError(f"cache must be the path of a directory, or a Cache, not {type(cache).__name__}")
    if not isinstance(cache, Cache):
        cache = Cache(cache)
    return CacheOptions(cache.directory, cache.size, cache.version)


def _check_name(name: object) -> str | None:
    if not isinstance(name, str | None):
        raise TypeError(f"name must be a str, not {type(name).__name__}")
    return name or None


def _check_depends_on(depends_on: object) -> list[str] | None:
    """Return the absolute locations in `depends_on`, which may also be a single path."""
    if depends_on is None:
        return None
    paths = [depends_on] if isinstance(depends_on, str | os.PathLike) else depends_on
    if not isinstance(paths, Iterable) or isinstance(paths, Mapping | bytes):
        raise TypeError(f"depends_on must be a list of files, directories and globs, not {type(paths).__name__}")
    locations = []
    for path in paths:
        if path is None or path == "":
            raise TypeError(f"depends_on holds {path!r}, which is no path; an empty list says that there are none")
        locations.append(str(checks.check_location("each of depends_on", path)))
    return locations
