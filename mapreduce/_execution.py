"""One job from start to end: plan it, hand its parts to the coordinator, publish, and clean up."""

import sys
import threading
import time
import warnings
from contextlib import ExitStack, suppress
from functools import cache, partial
from typing import TYPE_CHECKING, Any

from . import _exit, _prints
from ._backends.base import Backend, Launch
from ._backends.janitor import Janitor, dispose
from ._backends.spawning import Surroundings
from ._coordinator.loop import Coordinator, Observer
from ._job import Job, Workspace
from ._messages import Accepted, Outcome, Shard, total_counters
from ._options import Options
from ._report.progress import Monitor
from ._report.status import JobPhase, Tracker
from ._result import Result, Stats
from ._shipping import Shipment
from ._shuffle import loops, manifest
from ._shuffle.stored import StoredPairs
from ._storage import files, names
from ._storage.scratch import Scratch, default_parent
from .errors import MapReduceError, StorageError
from .read._plan import plan_shards
from .read._source import Planning
from .write._publish import Publisher

if TYPE_CHECKING:
    from ._report.history import History
    from ._resume.state import ResumeState

_SAMPLES_PER_PARTITION = 200


def _connect(backend: Any, n_mappers: int | None) -> Backend:
    if backend == "processes":
        from ._backends.pool import Processes

        return Processes(n_mappers)
    if backend == "inline":
        from ._backends.inline import Inline

        return Inline(n_mappers)
    from ._backends.dask import Dask

    return Dask(backend, n_mappers)


@cache
def _say_once_that_it_is_slower() -> None:
    warnings.warn(
        f"mapreduce is running its shuffle in plain Python, several times slower, because {loops.WHY_NOT_COMPILED}. "
        "Installing it again with a C compiler at hand builds the fast one.",
        RuntimeWarning,
        stacklevel=5,
    )


class Execution:
    """Call `prepare`, then `finish`, which may be on another thread. Either cleans up if it raises."""

    def __init__(self, options: Options) -> None:
        self._options = options
        self.monitor = Monitor(options.progress)
        self.cancelled = threading.Event()
        self._cleanup = ExitStack()
        self._stop_workers = ExitStack()
        self._owned: list[Scratch] = []
        self._resume: ResumeState | None = None
        self._history: History | None = None
        self._accepted: Accepted = {}
        if options.report is not None:
            from ._report import history

            self._history = history.History()

    def prepare(self) -> None:
        try:
            if not loops.COMPILED:
                _say_once_that_it_is_slower()
            _exit.register(self.clean_up)
            self._prepare()
        except BaseException as error:
            self._end(error)
            raise

    def _prepare(self) -> None:
        options = self._options
        backend = self._backend = _connect(options.backend, options.n_mappers)
        self._stop_workers.callback(backend.close)
        mappers = reducers = backend.n_mappers
        if options.resume is not None:
            from ._resume import state

            self._resume = state.ResumeState(options.resume)
            self._cleanup.callback(self._resume.release)
            if options.n_mappers is None:  # the same call must go on, even if the machine or cluster has changed
                mappers, reducers = self._resume.earlier_sizes() or (mappers, reducers)
        job = self._job = options.job._replace(n_reducers=options.job.n_reducers or reducers)
        shipment = Shipment(job, required=backend.pickles)
        classes = self._classes = shipment.classes
        token = names.unique("")
        with _exit.uninterrupted():
            janitor = Janitor(token, Surroundings.of_this_process())
            self._cleanup.callback(janitor.dismiss)
            self._cleanup.callback(self._remove_owned)
            self._scratch = self._own(Scratch(options.tmp_dir or default_parent()), janitor)
        planning = Planning(self._scratch.path, classes, options.resume is not None)
        inputs = [whole for index, source in enumerate(job.sources) for whole in source._survey(index, planning)]
        runs_dir = parts_dir = self._scratch.path
        if job.sink is not None:
            self._publisher = Publisher(job.sink, (whole.location for whole in inputs if whole.location))
            with _exit.uninterrupted():
                parts_dir = self._staging = self._own(self._publisher.make_staging(), janitor).path
        shards = plan_shards(job.sources, inputs, mappers, options.shard_size)
        if self._resume is not None:
            self._accepted = self._recover(self._resume, shipment, shards, mappers)
            runs_dir = parts_dir = self._resume.files_dir
        workspace = self._workspace(job, runs_dir, parts_dir, len(shards))
        payload = shipment.seal(workspace) if backend.pickles else b""
        classes.growing = not backend.pickles and options.resume is None
        self._coordinate(shards, workspace)
        local_dir = self._scratch.local
        backend.open(Launch(job, classes, workspace, payload, shipment.imported_names, inputs, local_dir, token))

    def _own(self, directory: Scratch, janitor: Janitor) -> Scratch:
        self._owned.append(directory)
        janitor.watch(directory)
        return directory

    def _remove_owned(self) -> None:
        while self._owned:
            dispose(self._owned.pop())

    def _recover(self, resume: "ResumeState", shipment: Shipment, shards: list[Shard], mappers: int) -> Accepted:
        from ._resume import fingerprint

        job, settings = self._job, [(setting.places, value) for setting, value in shipment.settings]
        identity = fingerprint.of_job(job, (self._classes.classes, settings), shards, not self._backend.pickles)
        return resume.open(identity, (mappers, job.n_reducers), len(shards), job.skip_bad_records)

    def _workspace(self, job: Job, runs_dir: str, parts_dir: str, maps: int) -> Workspace:
        options, capacity = self._options, self._backend.capacity
        at_once = max(capacity.map, min(capacity.reduce, job.n_reducers + (options.policy.backup_after is not None)))
        return Workspace(
            runs_dir=runs_dir,
            parts_dir=parts_dir,
            memory=max(1, (options.memory or self._backend.default_memory()) // at_once),
            flush_interval=options.flush_interval,
            samples_per_run=max(4, _SAMPLES_PER_PARTITION * job.n_reducers // max(1, maps)),
            began=time.time(),
            durable=options.resume is not None,
        )

    def _coordinate(self, shards: list[Shard], workspace: Workspace) -> None:
        job = self._job
        reduces = 0 if job.reduce is None else job.n_reducers
        self._counts = len(shards), reduces, len(self._accepted)
        size = sum(piece.weight for shard in shards for piece in shard)
        self.monitor.begin(Tracker(len(shards), size, reduces, self._accepted))
        observers: list[Observer] = [self.monitor.observe]
        if self._resume is not None:
            observers.insert(0, self._resume.observe)
        if self._history is not None:
            self._history.begin(job, shards, self._backend.capacity, workspace.memory, self._accepted)
            observers.append(self._history.observe)
        write_manifest = partial(manifest.write, workspace.runs_dir, partitions=reduces)
        self._coordinator = Coordinator(
            shards, reduces, self._options.policy, self._accepted, write_manifest, observers
        )

    def finish(self) -> Result:
        try:
            self._coordinator.run(self._backend, self.cancelled.is_set)
            with _exit.uninterrupted():
                self._stop_workers.close()
            result = self._conclude()
        except BaseException as error:
            self._end(error)
            raise
        self._end(None)
        return result

    def _conclude(self) -> Result:
        outcomes = [self._accepted[task] for task in sorted(self._accepted)]
        error = self._coordinator.scheduler.error
        if error is None and self.cancelled.is_set():
            raise MapReduceError("the job was cancelled")
        self.monitor.close_display("failed" if error else "done")
        if error is not None:
            if self._resume is None:  # or else they are printed when the job has been finished
                with suppress(MapReduceError):
                    _prints.replay(outcomes)
            raise error from self._cause()
        _prints.replay(outcomes)
        with _exit.uninterrupted():
            result = self._publish(outcomes)
            if self._resume is not None:
                self._resume.clear()
        return result

    def _cause(self) -> BaseException | None:
        fatal = self._coordinator.fatal
        with suppress(Exception):  # many exceptions pickle, and then do not load
            if fatal and isinstance(cause := self._classes.loads(fatal.cause), BaseException):
                return cause
        return None

    def _publish(self, outcomes: list[Outcome]) -> Result:
        job, (maps, reduces, resumed) = self._job, self._counts
        last = outcomes[maps:] if reduces else outcomes
        paths, kept = [], None
        if job.sink is not None:
            paths = self._publisher.publish([outcome.part for outcome in last if outcome.part], self._staging)
            if not files.is_url(self._scratch.path):  # sooner than its removal would, which is one file at a time
                self._scratch.keep_only(())
        else:
            parts = [run for outcome in last for run in outcome.runs]
            parts = [run._replace(path=files.adopt(run.path, self._scratch.path, "tmp_dir")) for run in parts]
            self._scratch.keep_only(run.path for run in parts)
            self._owned.remove(self._scratch)
            interleaved = reduces > 1 and job.partitioner != "range"
            kept = StoredPairs(tuple(parts), self._classes, interleaved), self._scratch
        spills = [run for outcome in outcomes[:maps] for run in outcome.runs] if reduces else []
        stats = Stats(
            shards=maps,
            partitions=reduces,
            spills=len(spills),
            attempts=self.monitor.tracker.attempts,
            resumed_tasks=resumed,
            compiled=loops.COMPILED and all(outcome.compiled for outcome in outcomes),
            records=sum(outcome.records for outcome in outcomes[:maps]),
            shuffled_bytes=sum(run.size for run in spills),
            merge_passes=max((outcome.merge_passes for outcome in outcomes), default=0),
            seconds=self.monitor.tracker.status().seconds,
        )
        return Result(
            paths, total_counters(outcomes), [s for outcome in outcomes for s in outcome.skipped], stats, kept
        )

    def clean_up(self) -> None:
        with _exit.uninterrupted():
            try:
                self._stop_workers.close()
            finally:
                self._cleanup.close()
                _exit.unregister(self.clean_up)

    def _end(self, error: BaseException | None) -> None:
        self.clean_up()
        interrupted = self.cancelled.is_set() or isinstance(error, KeyboardInterrupt)
        phase: JobPhase = "done" if error is None else "cancelled" if interrupted else "failed"
        self.monitor.end(phase)
        if self._history is not None and self._options.report is not None:
            from ._report.page import render

            try:
                files.replace(self._options.report, render(self._history, self.monitor.status, error), "report")
            except StorageError as trouble:  # which must cost neither the result nor the job's own error
                print(f"mapreduce: no report was written: {trouble}", file=sys.stderr)
