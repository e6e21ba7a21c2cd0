"""Run one job in the caller: list its inputs, plan it, run its tasks, and publish its output.

Some modules are imported where they are first used, so that workers are starting while the caller loads them.
"""

import os
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from typing import TYPE_CHECKING, TypeVar

from .._backends.base import Backend, Launch
from .._backends.local import ProcessBackend
from .._fs import files, names
from .._native import loops
from .._os import stdio
from .._os.cleanup import exits
from .._plan import inputs as input_planning
from .._plan.job import MAIN, SKIPPED, Workspace
from .._plan.outcomes import Outcome, Skipped, total_counters
from .._plan.stages import Plan, make_plan, most_busy_workers
from .._report.progress import ProgressMonitor
from .._report.status import JobPhase, StatusTracker
from .._worker.tasks.narrowing import job_to_list
from ..errors import MapReduceError, StorageError, printable, redact
from .options import Options, SharedPool
from .resources import JobResources

if TYPE_CHECKING:
    from .._report.facts import EntryPoint, Trait
    from .._report.history import History
    from .._serialize.bundling import Bundle
    from .coordinator import Coordinator, Observer
    from .job_cache import JobCache
    from .results import JobResults, Stats
    from .write_stage import OutputWriter

Result = TypeVar("Result")

_BYTES_WORTH_A_WORKER = 1 << 20


class JobRunner:
    """The life of one job. Call `start`, then `finish`, which may be on another thread, and last `advance_rngs`."""

    def __init__(self, options: Options) -> None:
        self._options = options
        self.monitor = ProgressMonitor(options.progress, options.name)
        self.cancelled = threading.Event()
        self._resources = JobResources(options.tmp_dir)
        self._history = new_history(options, "run" if options.job.per_item is None else "imap")
        self._cache: JobCache | None = None
        self._bundle: Bundle | None = None
        self._writer: OutputWriter | None = None
        self._seeds_drawn: set[int] = set()
        self._has_published = False

    def start(self) -> None:
        """Plan the job, and get its workers ready. No task runs yet."""
        options, resources = self._options, self._resources
        with self._ending_on_error():
            if not loops.COMPILED:
                _warn_of_fallback()
            mappers = self._connect_backend()

            for sink in options.job.sinks.values():
                if sink.overwrite == "partitions":  # the job may read that table too
                    from ..write._publish import finish_killed_commit

                    finish_killed_commit(sink)

            if not options.stores_tasks:
                self._job = options.job._replace(n_reducers=options.job.n_reducers or mappers)
                if self._job.reduce is not None:
                    self._start_workers_early(self._job.n_reducers, mappers)

            # A cache knows a pipe by all of its content, which must therefore be there first.
            follow_pipe = None if options.stores_tasks else resources.follow_pipe
            inputs = input_planning.list_inputs(job_to_list(options.job), resources.new_spool, follow_pipe)
            if options.stores_tasks:
                from .job_cache import JobCache

                self._cache = JobCache(options, resources, inputs.files, mappers, self._backend)
                self._job = options.job._replace(n_reducers=self._cache.partitions)
            elif inputs.files:
                is_large = sum(file.weight for file in inputs.files) > mappers * _BYTES_WORTH_A_WORKER
                self._start_workers_early(mappers if is_large else 1, mappers)

            bundle = self._bundle = self._make_bundle()
            locations = inputs.locations(excluding=[pipe.location for pipe in resources.pipes])
            self._writer = self._new_writer([*locations, *inputs.named_by_user_sources()])
            self._plan = self._make_plan(inputs, mappers)
            workspace = self._make_workspace()
            self._coordinator = self._make_coordinator(bundle, workspace.runs_dir)
            self._coordinator.scheduler.leave_out(inputs.bad_files)
            local_dir = resources.scratch().local
            self._backend.open(
                Launch(self._job, bundle, workspace, self._plan.workers, locations, local_dir, resources.janitor)
            )

    def finish(self, make_result: "Callable[[JobResults], Result]") -> Result:
        """Run all tasks, publish the outputs, and return what `make_result` makes of it. Raises if the job fails."""
        from . import results, skipped, task_prints

        assert self._bundle is not None
        coordinator, resources = self._coordinator, self._resources
        with self._ending_on_error():
            maps, reduces = self._run_tasks()
            resources.stop_workers(failed=not coordinator.is_done)
            outcomes = maps + reduces
            self._raise_if_failed(outcomes, self._bundle)

            # All that can still fail comes before the commit.
            counters = total_counters(outcomes)
            pairs = None
            if self._job.sink is None:
                last_stage = maps if self._job.reduce is None else reduces
                pairs = results.store_pairs(self._job, last_stage, self._bundle.classes, resources.scratch())
            task_prints.check(outcomes)
            paths = self._publish()
            paths.pop(SKIPPED, None)

            with self._after_commit("what the tasks printed could not be shown"):
                task_prints.replay(outcomes)  # only now, since a closed stdout must not cost the output
            with exits.uninterrupted():
                if pairs is not None:
                    with self._after_commit("scratch files could not be removed"):
                        resources.scratch().keep_only(run.path for run in pairs.parts)
                    resources.keep_directory(resources.scratch())
                result = make_result(
                    results.JobResults(
                        paths=paths.pop(MAIN, []),
                        side_paths=paths,
                        pair_count=sum(outcome.pairs for outcome in outcomes),
                        counters=counters,
                        skipped=skipped.collect(coordinator.scheduler.bad_files.values(), maps),
                        stats=self._make_stats(maps, reduces),
                        stored=None if pairs is None else (pairs, resources.scratch()),
                        maps=maps,
                        reduces=reduces,
                    )
                )
                self._note_success()
        self._seeds_drawn = {seed for outcome in outcomes for seed in outcome.usage.seeds_drawn}
        self._end(None)
        if self._job.skip_bad_records and (warning := skipped.all_skipped_warning(self._job.input_names, maps)):
            self._warn(warning)
        return result

    def advance_rngs(self) -> None:
        """Move on the caller's random generators that tasks drew from, so that the next job draws other numbers."""
        if self._bundle is not None:
            self._bundle.caller_rngs.settle(self._seeds_drawn)

    # The steps of `start`.

    def _connect_backend(self) -> int:
        """Connect to the job's backend, and return the number of mappers."""
        stdio.occupy_closed_streams()
        self._backend = _connect(self._options)
        self._resources.add_backend(self._backend)
        return self._options.n_mappers or self._backend.size()

    def _start_workers_early(self, needed: int, mappers: int) -> None:
        """Start workers that the job is sure to need, so that they load while the rest is planned."""
        options = self._options
        most = most_busy_workers(self._job, options.n_mappers, self._backend.max_workers(mappers), options.has_backups)
        self._backend.expect(min(needed, most), most, self._resources.janitor)

    def _make_bundle(self) -> "Bundle":
        from .._serialize import bundling

        map_classes = self._cache.map_classes if self._cache else ()
        if self._backend.in_caller:
            bundle = bundling.inspect_inline_job(self._job, map_classes)
            bundle.classes.growing = not self._options.stores_tasks
            return bundle
        pool_setup = self._options.pool_setup
        pool_classes: Sequence[type] | None
        if pool_setup is not None:
            pool_classes = pool_setup.bundle.numbered_objects
        else:
            pool_classes = () if self._backend.is_persistent else None
        return bundling.write_bundle(self._job, self._new_bundle_file, map_classes, pool_classes)

    def _new_bundle_file(self) -> files.NewFile:
        return files.NewFile(names.bundle(self._resources.scratch().local))

    def _new_writer(self, input_locations: list[str]) -> "OutputWriter | None":
        """Check the job's outputs, so that it is refused before any work, and return their writer."""
        if not self._job.sinks:
            return None
        from ..write._publish import publisher_for
        from .write_stage import OutputWriter

        add_directory = self._resources.add_directory
        publishers = {
            name: publisher_for(sink, input_locations, add_directory) for name, sink in self._job.sinks.items()
        }
        return OutputWriter(self._job, publishers, self._skipped_so_far)

    def _make_plan(self, inputs: input_planning.Inputs, mappers: int) -> Plan:
        from .._plan import scan_stages

        job, options, cache = self._job, self._options, self._cache
        workers = self._backend.max_workers(mappers)
        basis = cache.sharding_basis if cache else None
        shards = input_planning.make_shards(job, inputs.files, mappers, options.shard_size, basis)
        scans = scan_stages.shards_for(job, inputs.files, shards, None if cache else min(mappers, workers))
        memory = options.memory or self._backend.default_memory()
        return make_plan(job, shards, scans, options.n_mappers, workers, memory=memory, backups=options.has_backups)

    def _make_workspace(self) -> Workspace:
        scratch, cache = self._resources.scratch(), self._cache
        return Workspace(
            runs_dir=cache.store.workplace if cache else scratch.path,
            staging=self._writer.staging_directories() if self._writer else {},
            memory=self._plan.memory,
            flush_interval=self._options.flush_interval,
            samples_per_run=self._plan.samples_per_run,
            began=os.path.getmtime(scratch.local),
            option=cache.store.option if cache else "tmp_dir",
            is_sampled=self._options.report is not None,
            declared=cache.declared_digest if cache else None,
        )

    def _make_coordinator(self, bundle: "Bundle", runs_dir: str) -> "Coordinator":
        from .._plan.outcomes import Accepted
        from .._plan.scan_stages import Findings
        from .coordinator import Coordinator, StageHooks

        job, plan, accepted = self._job, self._plan, Accepted()
        hooks = StageHooks(with_findings=Findings(job, lambda name: plan.stage(name).outcomes(accepted)).added_to)
        observers: list[Observer] = []
        if self._cache is not None:
            task_cache = self._cache.begin(job, plan, bundle, hooks.with_findings)
            hooks = hooks._replace(recall=task_cache.recall)
            observers.append(task_cache.observe)
        if (writer := self._writer) is not None:
            hooks = hooks._replace(plan_writes=lambda stage: writer.plan_writes(stage, plan, accepted))
        input_bytes = sum(split.weight for shard in plan.shards for split in shard)
        reduces, shards = plan.stage("reduce").tasks, plan.stage("map").shards
        self.monitor.begin(StatusTracker(len(plan.shards), input_bytes, reduces, shards))
        observers.append(self.monitor.observe)
        if self._resources.pipes:
            observers.append(self._check_pipes)
        if self._history is not None:
            self._history.begin(job, plan, accepted, self._cache.miss_reasons if self._cache else [])
            observers.append(self._history.observe)
        return Coordinator(plan.stages, self._options.policy, accepted, runs_dir, observers=observers, hooks=hooks)

    def _check_pipes(self, message: object) -> None:
        for pipe in self._resources.pipes:
            pipe.check()

    # The steps of `finish`.

    def _run_tasks(self) -> tuple[list[Outcome], list[Outcome]]:
        """Run the tasks until the job ends, and return the outcomes of the maps and of the reduces that count."""
        coordinator, job = self._coordinator, self._job
        if job.pair_limit is None or job.skip_bad_files:  # a file that proves bad takes back its earlier pairs
            coordinator.run(self._backend, self.cancelled.is_set)
        else:
            from .pair_limit import PairLimit

            limit = PairLimit(job.pair_limit, self._plan.stage("map"), coordinator.accepted, self._backend)
            coordinator.run(limit, lambda: limit.is_reached() or self.cancelled.is_set())
            if limit.is_reached():
                return limit.leading_outcomes(), []
        return coordinator.outcomes("map"), coordinator.outcomes("reduce")

    def _skipped_so_far(self) -> "Sequence[Skipped]":
        """Return what the accepted maps have skipped."""
        from . import skipped

        return skipped.collect(self._coordinator.scheduler.bad_files.values(), self._coordinator.outcomes("map"))

    def _raise_if_failed(self, outcomes: list[Outcome], bundle: "Bundle") -> None:
        from . import results, task_prints

        error, fatal = self._coordinator.scheduler.error, self._coordinator.fatal
        if error is None and self.cancelled.is_set():
            raise MapReduceError("the job was cancelled")
        self._close_display("done" if error is None else "failed", outcomes)
        if error is None:
            return
        if self._options.resume is None:  # or else they are printed when the job has been finished
            with suppress(MapReduceError, OSError, ValueError):  # a closed stdout must not hide the error
                task_prints.replay(outcomes)
        raise error from (None if fatal is None else results.load_cause(fatal.cause, bundle.classes))

    def _close_display(self, phase: JobPhase, outcomes: list[Outcome]) -> None:
        self.monitor.close_display(phase)

    @property
    def _may_link(self) -> bool:
        """Whether a part may be linked. A cached one is copied, since an edit of an output must not reach the cache."""
        return self._options.cache is None

    def _publish(self) -> dict[str, list[str]]:
        """Commit all outputs, and return the paths of each."""
        if self._writer is None:
            return {}
        paths = self._writer.publish(self._coordinator.accepted, may_link=self._may_link)
        self._has_published = True
        return paths

    def _note_success(self) -> None:
        if self._cache is not None:
            self._cache.note_success()

    def _warn(self, message: str) -> None:
        """Say something about a job that has succeeded."""
        say_after_success(message)

    def _make_stats(self, maps: list[Outcome], reduces: list[Outcome]) -> "Stats":
        from .results import make_stats

        reused = self._cache.reused_tasks if self._cache else 0
        return make_stats(maps, reduces, self.monitor.tracker, reused, is_resume=self._options.resume is not None)

    # The end of a job, however it comes.

    @contextmanager
    def _ending_on_error(self) -> Iterator[None]:
        try:
            exits.register(self._resources.release)
            yield
        except BaseException as error:
            if isinstance(error, MapReduceError) and self._options.name is not None:
                error.args = (f"{printable(self._options.name, keep='')}: {error}",)
            self._end(error)
            raise

    @contextmanager
    def _after_commit(self, problem: str) -> Iterator[None]:
        """Report a step's error on stderr if outputs have been published, since the job can then no longer fail."""
        try:
            yield
        except Exception as error:
            if not self._has_published:
                raise
            if not isinstance(error, BrokenPipeError):  # a reader such as `head` has seen enough
                with suppress(OSError, ValueError):  # stderr may be closed too
                    stdio.say(redact(f"the output is complete, but {problem}: {type(error).__name__}: {error}"))

    def _end(self, error: BaseException | None) -> None:
        """Release the job's resources, show its last status, and write its report."""
        with self._after_commit("cleaning up failed"):
            self._resources.release()
        self._show_ending(error)

    def _show_ending(self, error: BaseException | None) -> None:
        with self._after_commit("the last call of `progress` failed"):
            self.monitor.end(final_phase(error, is_cancelled=self.cancelled.is_set()))
        if self._history is not None and (path := self._options.report) is not None:
            from .._report.page import render

            write_report(path, render(self._history, self.monitor.status, error))


def say_after_success(message: str) -> None:
    """Print a message on stderr. A closed stderr must not cost the result."""
    with suppress(OSError, ValueError):
        stdio.say(message)


def final_phase(error: BaseException | None, *, is_cancelled: bool) -> JobPhase:
    """Return the phase of a job that has ended, with this error or with none."""
    if error is None:
        return "done"
    return "cancelled" if is_cancelled or isinstance(error, KeyboardInterrupt) else "failed"


def write_report(path: str, page: bytes) -> None:
    """Write a report. A failure is only mentioned, since it must cost neither the result nor the job's own error."""
    try:
        with files.writing_to(path.rpartition("/")[0], "report"):
            files.store_of(path).put(path, page)
    except StorageError as problem:
        stdio.say(f"no report was written: {problem}")


def _connect(options: Options) -> Backend:
    """Return the backend that the options name."""
    if isinstance(options.backend, SharedPool):
        return ProcessBackend(options.backend.workers)
    if options.backend == "processes":
        return ProcessBackend()
    if options.backend == "inline":
        from .._backends.inline import InlineBackend

        return InlineBackend()
    from .._backends.dask.backend import DaskBackend

    return DaskBackend(options.backend)


def new_history(options: Options, entry_point: "EntryPoint", traits: "Sequence[Trait]" = ()) -> "History | None":
    """Return the record for a job's report, or None if it has no report. `options` are those that the user gave."""
    if options.report is None:
        return None
    from .._report.facts import Facts
    from .._report.history import History

    holds: dict[Trait, bool] = {
        "new workers": options.backend == "processes",
        "inline": options.backend == "inline",
        "pool": isinstance(options.backend, SharedPool),
        "shard_size": options.shard_size is not None,
    }
    facts = Facts(entry_point).with_traits(*traits, *(trait for trait in holds if holds[trait]))
    return History(options.name, facts, options.shard_size)


@cache
def _warn_of_fallback() -> None:
    warnings.warn(
        f"mapreduce is running its shuffle in plain Python, several times slower, because {loops.WHY_NOT_COMPILED}. "
        "Installing it again with a C compiler at hand builds the fast one.",
        RuntimeWarning,
        stacklevel=4,
    )
