"""The two ways to run a job: `run`, which waits for it, and `submit`, which runs it in the background."""

import os
from collections.abc import Callable, Iterable, Mapping
from types import FunctionType
from typing import TYPE_CHECKING, Any, Literal, ParamSpec

from .._driver.job_runner import JobRunner
from .._plan.job import Callback
from .options import check_options

if TYPE_CHECKING:
    from distributed import Client

    from .._report.status import Status
    from .._shuffle.aggregates import AnyAggregate
    from ..read import Source
    from ..write import Sink
    from .cache import Cache
    from .handle import JobHandle
    from .pool import Pool
    from .result import Result

    Inputs = str | os.PathLike[str] | Source | Result | Iterable[str | os.PathLike[str] | Source | Result]

Path = str | os.PathLike[str]
Arguments = ParamSpec("Arguments")


def run(
    map: Callback | Mapping[str, Callback],
    reduce: "Callback | AnyAggregate | Mapping[Any, AnyAggregate] | None" = None,
    n_mappers: int | None = None,
    n_reducers: int | None = None,
    partitioner: Callable[[Any, int], int] | Literal["range"] | None = None,
    *,
    inputs: "Inputs | Mapping[str, Inputs] | None" = None,
    output: "Path | Sink | None" = None,
    side_outputs: "Mapping[str, Path | Sink] | None" = None,
    combine: Callback | None = None,
    sort_values: Callback | bool = False,
    setup: Callable[[], Any] | None = None,
    concurrency: int | None = None,
    memory: int | str | None = None,
    shard_size: int | str | None = None,
    flush_interval: float | None = 30.0,
    tmp_dir: Path | None = None,
    max_attempts: int = 4,
    retry_on: type[BaseException] | tuple[type[BaseException], ...] = (),
    task_timeout: float | None = None,
    backup_after: float | None = None,
    skip_bad_records: int = 0,
    skip_bad_files: int = 0,
    skipped_output: "Path | Sink | None" = None,
    resume: Path | None = None,
    cache: "Path | Cache | None" = None,
    depends_on: Iterable[Path] | None = None,
    backend: "str | Pool | Client" = "processes",
    progress: "Callable[[Status], object] | bool | None" = None,
    report: Path | None = None,
    name: str | None = None,
) -> "Result":
    """Run a MapReduce job: call `map` on every record of `inputs`, and then `reduce` on every key with its values.

    The result is the same as that of a sequential run, however many workers there are, and even if some of them die.
    Data that does not fit in `memory` goes through disk. A size is a number of bytes, or text such as "64MB".

    Args:
        map: Called as `map(record)`. It calls `emit(key, value)`, yields pairs, or returns a list of pairs. It may be
            async. If it requires two arguments, it gets `(path, record)`, or `(key, value)` from a `Result`.
        reduce: Called as `reduce(key, values)`, where `values` is an iterator in input order. What it returns becomes
            the key's value, unless that is None. It may instead yield or emit pairs. `sum`, `min`, `max`, an aggregate
            from `agg` and a dict of aggregates work too. With no reduce, the result is the map's pairs in input order.
        n_mappers: How many map tasks run at once. The default is the number of usable cores.
        n_reducers: How many partitions the keys are divided into. The default is `n_mappers`.
        partitioner: A function `(key, n_reducers) -> int`, or "range" to sort the keys across the output's files. The
            default is `hash_partition`.
        inputs: A source from `read`, a `Result`, a `Dataset`, or a list of these. A file, directory, glob or URL is
            read as lines. The default is `sys.argv[1:]`. A dict of names and inputs makes a join: `reduce` then gets
            the key and one sequence of values for each input, and `map` may be a dict with the same names.
        output: Where to write the pairs: a sink from `write`, a table file such as "out.csv" or "out.parquet", or a
            directory for TSV files. With no output, iterate over the Result.
        side_outputs: A dict of names and further outputs, which `emit_to` writes to.
        combine: A function `(key, values) -> value` that shrinks a list of values before the shuffle. It may run any
            number of times.
        sort_values: True or a key function, to sort each key's values before `reduce` gets them.
        setup: A function that runs once in each worker. Tasks get its result as `context().state`.
        concurrency: How many records each worker maps at once, for a map that waits on a network. A plain map then runs
            on threads. The default is 32 for an async map.
        memory: The size of all workers' buffers together. The default is a quarter of the memory that the job may use.
        shard_size: The size of each map task's input. The default depends on the input, and is usually 16 to 64 MB.
        flush_interval: Seconds after which a map writes its buffer to disk even if it is not full. None means never.
        tmp_dir: The directory for scratch files. The default is the system's temporary directory.
        max_attempts: How many times a task is tried if its worker dies, it times out, or it raises one of `retry_on`.
        retry_on: An exception class, or a tuple of them, for transient errors. Any other exception fails the job.
        task_timeout: Seconds after which an attempt is killed and retried.
        backup_after: Seconds after which a straggler gets a second attempt on an idle worker. The first to finish wins.
        skip_bad_records: How many records may be skipped because they do not parse or the map raises on them.
        skip_bad_files: How many damaged files may be skipped.
        skipped_output: A table file, such as "rejects.csv", that lists what was skipped.
        resume: A checkpoint directory. After a failure, the same call goes on from the tasks that had finished.
        cache: A directory or a `Cache` that keeps finished tasks, so that a later job redoes only what has changed.
        depends_on: For `cache` and `resume`, a list of the files that your code reads through compiled packages, such
            as pandas, or through child processes. A job that uses either is cached only with this list, even if empty.
        backend: "processes", "inline" to run in this process for debugging, a `Pool`, a Dask `Client`, or the address
            of a Dask scheduler.
        progress: True or False to show or hide progress bars, or a function that is called with each `Status`. By
            default, bars show on a terminal and in a notebook.
        report: The path of an HTML report to write, which shows where the time went.
        name: A label for the job in progress bars, errors, the cache and the report.

    Returns:
        A `Result`. Iterating over it gives the `(key, value)` pairs, sorted by the keys that `reduce` was given.

    Raises:
        MapReduceError: The job failed. Its subclasses tell why: see `mapreduce.errors`.

    Example:
        >>> from mapreduce import emit, read, run
        >>> def words(line):
        ...     for word in line.split():
        ...         emit(word, 1)
        >>> def total(word, counts):
        ...     return sum(counts)
        >>> dict(run(words, total, inputs=read.items(["to be or", "not to be"])))
        {'be': 2, 'not': 1, 'or': 1, 'to': 2}
    """
    runner = JobRunner(check_options(locals()))  # this must come first, while the locals are just the arguments
    try:
        runner.start()
        from .result import Result  # imported late, so that the workers start while it loads

        return runner.finish(Result)
    finally:
        runner.advance_rngs()


def _in_background(function: "Callable[Arguments, Result]") -> "Callable[Arguments, JobHandle]":
    """Make `submit` from `run`, so that their parameters and defaults are written only once."""

    def submit(*args: Arguments.args, **kwargs: Arguments.kwargs) -> "JobHandle":
        """Start a job in the background, and return as soon as its inputs have been planned.

        It takes the same arguments as `run`. A job that is still running when the program ends is cancelled.

        Returns:
            A `JobHandle`, with which you can follow the job, wait for its `Result`, or cancel it.

        Example:
            >>> from mapreduce import emit, read, submit
            >>> job = submit(lambda n: emit("total", n), sum, inputs=read.items([1, 2, 3]))
            >>> dict(job.result())
            {'total': 6}
        """
        import inspect

        from .handle import JobHandle

        given = inspect.signature(function).bind(*args, **kwargs)
        given.apply_defaults()
        return JobHandle(JobRunner(check_options(given.arguments)))

    submit.__qualname__ = "submit"
    # `help` shows the signature of this copy. Making a `Signature` here would import `inspect`, which is slow.
    shown = FunctionType(function.__code__, function.__globals__, "submit", function.__defaults__)
    shown.__kwdefaults__ = function.__kwdefaults__
    shown.__annotations__ = function.__annotations__ | {"return": "JobHandle"}
    vars(submit)["__wrapped__"] = shown
    return submit


submit = _in_background(run)
