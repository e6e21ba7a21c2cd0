"""Run a job that is ready, and turn its accepted attempts into a Result or an error."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from .._api.result import Result, Stats
from .._api.skipped import skipped_in
from .._encoding.runfile import Run
from .._fs import files
from .._native import loops
from .._os.cleanup import exits
from .._os.cleanup.scratch import Scratch
from .._plan.job import MAIN
from .._plan.messages import Outcome, total_counters
from .._shuffle.stored_pairs import StoredPairs
from ..errors import MapReduceError, redact
from . import task_prints, write_stage
from .lifetime import Lifetime
from .starting import Ready

if TYPE_CHECKING:
    from ..write._publish import Part


def finish(ready: Ready, lifetime: Lifetime) -> Result:
    with lifetime.ending_on_error():
        coordinator = ready.coordinator
        made = _run_stages(ready, lifetime.cancelled.is_set)
        lifetime.stop_workers(failed=not coordinator.is_done)
        outcomes = [outcome for name in ("map", "reduce") for outcome in coordinator.outcomes(ready.plan.stage(name))]
        _raise_any_error(ready, lifetime, outcomes)
        counters = total_counters(outcomes)
        runs = _adopt_runs(ready, lifetime) if ready.job.sink is None else []  # before the commit, since it may fail
        task_prints.check(outcomes)
        paths = _publish(ready, made, lifetime.options.cache is None)  # an edit of an output must not reach another
        lifetime.has_published = bool(ready.publishers)
        with lifetime.after_commit("what the tasks printed could not be shown"):
            task_prints.replay(outcomes)  # only now, since a closed stdout must not cost the output
        with exits.uninterrupted():
            kept = _keep_pairs(ready, lifetime, runs) if ready.job.sink is None else None
            skipped = skipped_in(coordinator.scheduler.bad_files.values(), outcomes)
            pairs = sum(outcome.pairs for outcome in outcomes)
            result = Result(paths, pairs, counters, skipped, _stats(ready, lifetime, outcomes), kept)
            if ready.keeping is not None:
                ready.keeping.succeed()
    lifetime.settle = partial(ready.bundle.loan.settle, {seed for outcome in outcomes for seed in outcome.drawn})
    lifetime.end(None)
    return result


def _run_stages(ready: Ready, cancelled: Callable[[], bool]) -> "dict[str, list[Part]]":
    """Run the job until it is done, has failed or is cancelled, and return each output's parts."""
    coordinator = ready.coordinator
    while True:
        coordinator.run(ready.backend, cancelled)
        made = write_stage.make(ready, cancelled) if coordinator.is_done else {}
        if not coordinator.is_done or not coordinator.redo_partial_lines():
            return made


def _publish(ready: Ready, made: "dict[str, list[Part]]", may_link: bool) -> list[str]:
    """Returns the main output's paths."""
    if not ready.publishers:
        return []
    from ..write._publish import publish

    for name, publisher in ready.publishers.items():
        publisher.take(made[name], may_link)
    with exits.uninterrupted():
        paths = publish(list(ready.publishers.values()))
    return paths[ready.publishers[MAIN]] if MAIN in ready.publishers else []


def _raise_any_error(ready: Ready, lifetime: Lifetime, outcomes: list[Outcome]) -> None:
    error = ready.coordinator.scheduler.error
    if error is None and lifetime.cancelled.is_set():
        raise MapReduceError("the job was cancelled")
    lifetime.monitor.close_display("failed" if error else "done")
    if error is not None:
        if lifetime.options.resume is None:  # or else they are printed when the job has been finished
            with suppress(MapReduceError, OSError, ValueError):  # a closed stdout must not hide the error
                task_prints.replay(outcomes)
        raise error from _cause(ready)


def _cause(ready: Ready) -> BaseException | None:
    """The user's own exception, unless printing it would show a URL's credentials."""
    import traceback

    fatal = ready.coordinator.fatal
    with suppress(Exception):  # many exceptions pickle, and then do not load
        if fatal and isinstance(cause := ready.bundle.classes.loads(fatal.cause), BaseException):
            cause.args = tuple(redact(part) if type(part) is str else part for part in cause.args)
            if isinstance(cause, OSError) and isinstance(cause.filename, str):
                cause.filename = redact(cause.filename)
            shown = "".join(traceback.format_exception(cause))
            return cause if redact(shown) == shown else None
    return None


def _adopt_runs(ready: Ready, lifetime: Lifetime) -> list[Run]:
    """Link or copy the last stage's runs into scratch space, where a Result reads them."""
    scratch, last = lifetime.scratch(), ready.coordinator.outcomes(ready.plan.stages[-1])
    return [run._replace(path=files.adopt(run.path, scratch.path, "tmp_dir")) for o in last for run in o.runs]


def _keep_pairs(ready: Ready, lifetime: Lifetime, runs: list[Run]) -> tuple[StoredPairs, Scratch]:
    scratch, last, job = lifetime.scratch(), ready.coordinator.outcomes(ready.plan.stages[-1]), ready.job
    with lifetime.after_commit("scratch files could not be removed"):
        scratch.keep_only(run.path for run in runs)
    lifetime.disown(scratch)
    classes = ready.bundle.classes
    classes.modules.update(name for outcome in last for name in outcome.cited)
    classes.cited = max((outcome.classes_cited for outcome in last), default=0)
    escapes_bytes = any(source._escapes_bytes for source in job.sources)
    return StoredPairs(tuple(runs), classes, job.is_interleaved, escapes_bytes), scratch


def _stats(ready: Ready, lifetime: Lifetime, outcomes: list[Outcome]) -> Stats:
    maps, reduces = ready.coordinator.outcomes(ready.plan.stage("map")), ready.plan.stage("reduce").tasks
    spills = [run for outcome in maps for run in outcome.runs] if reduces else []
    reused = sum(ready.keeping.keeper.reused[name] for name in ("map", "reduce")) if ready.keeping else 0
    return Stats(
        shards=len(maps),
        partitions=reduces,
        spills=len(spills),
        attempts=lifetime.monitor.tracker.attempts,
        resumed_tasks=0 if lifetime.options.cache else reused,
        compiled=loops.COMPILED and all(outcome.compiled for outcome in outcomes),
        records=sum(outcome.records for outcome in maps),
        shuffled_bytes=sum(run.size for run in spills),
        merge_passes=max((outcome.merge_passes for outcome in outcomes), default=0),
        seconds=lifetime.monitor.tracker.status().seconds,
        cached_tasks=reused if lifetime.options.cache else 0,
    )
