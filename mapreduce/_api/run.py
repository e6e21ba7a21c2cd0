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
    resume: Path | None = None,
    cache: "Path | Cache | None" = None,
    depends_on: Iterable[Path] | None = None,
    backend: "str | Pool | Client" = "processes",
    progress: "Callable[[Status], object] | bool | None" = None,
    report: Path | None = None,
    name: str | None = None,
) -> "Result":
    """Call `map` on every record of `inputs`, and `reduce` on every key with its values.

    >>> from mapreduce import emit_keys, read, run
    >>> lines = read.items(["to be or", "not to be"])
    >>> dict(run(lambda line: emit_keys(line.split(), 1), sum, inputs=lines))
    {'be': 2, 'not': 1, 'or': 1, 'to': 2}

    The result is the same as that of a sequential run, however many workers there are, and even if some of them die.
    Buffers stay within `memory`, and what does not fit goes through disk. docs/api.md lists every option.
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
        """Start a job as `run` does, but return a `JobHandle` on the running job as soon as its inputs are planned."""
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
