"""Run a job that is ready, and turn its accepted attempts into a Result or an error."""

import traceback
from contextlib import suppress
from functools import partial

from .._os.cleanup import exits
from .._plan.messages import Outcome, total_counters
from .._shuffle import loops
from .._shuffle.stored import StoredPairs
from .._store import files
from ..errors import MapReduceError, redact
from . import prints
from .lifetime import Lifetime
from .result import Result, Stats
from .starting import Ready


def finish(ready: Ready, lifetime: Lifetime) -> Result:
    with lifetime.ending_on_error():
        coordinator = ready.coordinator
        coordinator.run(ready.backend, lifetime.cancelled.is_set)
        lifetime.stop_workers(failed=coordinator.scheduler.stage != "done")
        outcomes = [outcome for stage in ready.plan.stages for outcome in coordinator.outcomes(stage)]
        _raise_any_error(ready, lifetime, outcomes)
        prints.replay(outcomes)
        with exits.uninterrupted():
            result = _result(ready, lifetime, outcomes)
            if ready.journal is not None:
                ready.journal.clear()
    lifetime.settle = partial(ready.bundle.loan.settle, {seed for outcome in outcomes for seed in outcome.drawn})
    lifetime.end(None)
    return result


def _raise_any_error(ready: Ready, lifetime: Lifetime, outcomes: list[Outcome]) -> None:
    error = ready.coordinator.scheduler.error
    if error is None and lifetime.cancelled.is_set():
        raise MapReduceError("the job was cancelled")
    lifetime.monitor.close_display("failed" if error else "done")
    if error is not None:
        if ready.journal is None:  # or else they are printed when the job has been finished
            with suppress(MapReduceError):
                prints.replay(outcomes)
        raise error from _cause(ready)


def _cause(ready: Ready) -> BaseException | None:
    """The user's own exception, unless printing it would show a URL's credentials."""
    fatal = ready.coordinator.fatal
    with suppress(Exception):  # many exceptions pickle, and then do not load
        if fatal and isinstance(cause := ready.bundle.classes.loads(fatal.cause), BaseException):
            cause.args = tuple(redact(part) if type(part) is str else part for part in cause.args)
            if isinstance(cause, OSError) and isinstance(cause.filename, str):
                cause.filename = redact(cause.filename)
            shown = "".join(traceback.format_exception(cause))
            return cause if redact(shown) == shown else None
    return None


def _result(ready: Ready, lifetime: Lifetime, outcomes: list[Outcome]) -> Result:
    plan, scratch = ready.plan, lifetime.scratch()
    maps, last = ready.coordinator.outcomes(plan.stage("map")), ready.coordinator.outcomes(plan.stages[-1])
    reduces = plan.stage("reduce").tasks
    paths, kept = [], None
    if ready.publisher is not None:
        paths = ready.publisher.publish([outcome.part for outcome in last if outcome.part])
    else:
        runs = [run._replace(path=files.adopt(run.path, scratch.path, "tmp_dir")) for o in last for run in o.runs]
        scratch.keep_only(run.path for run in runs)
        lifetime.disown(scratch)
        ready.bundle.classes.modules.update(name for outcome in last for name in outcome.cited)
        interleaved = reduces > 1 and ready.job.partitioner != "range"
        kept = StoredPairs(tuple(runs), ready.bundle.classes, interleaved), scratch
    spills = [run for outcome in maps for run in outcome.runs] if reduces else []
    stats = Stats(
        shards=len(maps),
        partitions=reduces,
        spills=len(spills),
        attempts=lifetime.monitor.tracker.attempts,
        resumed_tasks=ready.resumed_tasks,
        compiled=loops.COMPILED and all(outcome.compiled for outcome in outcomes),
        records=sum(outcome.records for outcome in maps),
        shuffled_bytes=sum(run.size for run in spills),
        merge_passes=max((outcome.merge_passes for outcome in outcomes), default=0),
        seconds=lifetime.monitor.tracker.status().seconds,
    )
    return Result(paths, total_counters(outcomes), [s for outcome in outcomes for s in outcome.skipped], stats, kept)
