"""Turn a job's accepted outcomes into what its caller gets."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from .._encoding.class_table import ClassTable
from .._fs import files
from .._native import loops
from .._os.cleanup.scratch import Scratch
from .._plan.job import Job
from .._plan.outcomes import Outcome, ReducePayload, Skipped
from .._report.status import StatusTracker
from .._shuffle.stored_pairs import StoredPairs
from ..errors import redact


class Stats(NamedTuple):
    """Figures about a finished job: the value of `Result.stats`.

    Attributes:
        shards: The number of map tasks.
        partitions: The number of reduce tasks.
        spills: How many sorted files the maps wrote for the shuffle.
        attempts: The attempts of all tasks, including those that failed or were not needed.
        resumed_tasks: How many tasks were reused from `resume`.
        compiled: False if any process used the slower plain Python in place of the compiled extension.
        records: How many records were given to the map.
        shuffled_bytes: The size of the files that the maps wrote for the shuffle.
        merge_passes: The most passes that any reduce task needed before its last merge.
        seconds: How long the job took.
        cached_tasks: How many tasks were reused from `cache`.
    """

    shards: int
    partitions: int
    spills: int
    attempts: int
    resumed_tasks: int
    compiled: bool
    records: int
    shuffled_bytes: int
    merge_passes: int
    seconds: float
    cached_tasks: int


class JobResults(NamedTuple):
    """All that a `Result` is made of."""

    paths: list[str]
    side_paths: dict[str, list[str]]
    pair_count: int
    counters: dict[str, float]
    skipped: Sequence[Skipped]
    stats: Stats
    stored: tuple[StoredPairs, Scratch] | None  # the pairs and their directory, unless they went to an output
    maps: Sequence[Outcome]  # the outcomes that count, in order
    reduces: Sequence[Outcome]


def store_pairs(job: Job, last_stage: Sequence[Outcome], classes: ClassTable, scratch: Scratch) -> StoredPairs:
    """Link or copy the last stage's runs into scratch space, where a Result reads them."""
    runs = [run for outcome in last_stage for run in outcome.files.runs]
    adopted = tuple(run._replace(path=files.adopt(run.path, scratch.path, "tmp_dir")) for run in runs)
    classes.modules.update(name for outcome in last_stage for name in outcome.usage.modules_cited)
    classes.cited = max((outcome.usage.classes_cited for outcome in last_stage), default=0)
    escapes_bytes = any(source._escapes_bytes for source in job.sources)
    return StoredPairs(adopted, classes, job.is_interleaved, escapes_bytes)


def make_stats(
    maps: list[Outcome], reduces: list[Outcome], tracker: StatusTracker, reused: int, *, is_resume: bool
) -> Stats:
    """Return the value of `Result.stats`. `reused` counts the tasks that came from the store."""
    spills = [run for outcome in maps for run in outcome.files.runs] if reduces else []
    return Stats(
        shards=len(maps),
        partitions=len(reduces),
        spills=len(spills),
        attempts=tracker.attempts,
        resumed_tasks=reused if is_resume else 0,
        compiled=loops.COMPILED and all(outcome.usage.compiled for outcome in maps + reduces),
        records=sum(outcome.records for outcome in maps),
        shuffled_bytes=sum(run.size for run in spills),
        merge_passes=max((outcome.payload_as(ReducePayload).merge_passes for outcome in reduces), default=0),
        seconds=tracker.status().seconds,
        cached_tasks=0 if is_resume else reused,
    )


def load_cause(pickled: bytes, classes: ClassTable) -> BaseException | None:
    """Return the user's own exception, unless it does not load, or printing it would show a URL's credentials."""
    import traceback

    with suppress(Exception):  # many exceptions pickle, and then do not load
        cause = classes.loads(pickled)
        if isinstance(cause, BaseException):
            cause.args = tuple(redact(part) if type(part) is str else part for part in cause.args)
            if isinstance(cause, OSError) and isinstance(cause.filename, str):
                cause.filename = redact(cause.filename)
            shown = "".join(traceback.format_exception(cause))
            if redact(shown) == shown:
                return cause
    return None
