"""Run the attempts of one job, one after another, and report each as an event."""

import os
from contextlib import nullcontext, suppress
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from ..._encoding import misuse
from ..._fs import files
from ..._fs.base import is_transient
from ..._native import loops
from ..._os import activity, user_code
from ..._os.overflow import OF_THIS_TASK
from ..._plan.job import Job, Workspace
from ..._plan.messages import READ, Assignment, Failed, Finished, Progress
from ..._plan.outcomes import BundleUsage, Outcome
from ..._plan.packed_rows import PackedRows
from ..._serialize.unpickling import LoadedBundle
from ...errors import (
    BadFileError,
    DamagedRunError,
    InputError,
    LostSliceError,
    MapReduceError,
    StorageError,
    TaskError,
    UnwritableError,
)
from . import failure
from .base import Task
from .context import Context, running
from .map_task import MapTask
from .prints import Prints
from .read_task import ReadTask
from .reduce_task import ReduceTask
from .setup import SetupResult, run_setup

if TYPE_CHECKING:
    from ...read._slices import Slicer
    from .sampler import Sampler

ACTIVITY = activity.STAGE  # for the report

_SHOWN_PRINTS = 16 << 10


class ReadLog(Protocol):
    """A record of what the user's code has read, for a job whose tasks are cached."""

    def take_new_reads(self) -> object:
        """Return what has been read since the last call, as an extra for the cache."""


class WorkerSlot(NamedTuple):
    """What a backend provides in the process that runs attempts."""

    worker: int
    prints: Prints
    record_marker: memoryview | None = None  # one shared integer, for whoever sees this process die
    interruptible: bool = False  # a KeyboardInterrupt is the caller's Ctrl-C
    pool_setup: SetupResult | None = None
    read_log: ReadLog | None = None


def _kind_of(stage: str) -> type[Task]:
    if stage in ("borders", "survey"):
        from .survey_tasks import BordersTask, SurveyTask

        return SurveyTask if stage == "survey" else BordersTask
    if stage == "write":
        from .write_task import WriteTask

        return WriteTask
    return {READ: ReadTask, "map": MapTask, "reduce": ReduceTask}[stage]


class TaskRunner:
    def __init__(self, loaded: LoadedBundle, workspace: Workspace, seat: WorkerSlot) -> None:
        self.job: Job = loaded.payload
        self._classes, self._streams, self._check_code = loaded.classes, loaded.streams, loaded.check
        self._prepared: SetupResult | None = None
        self._workspace, self._seat, self._prints = workspace, seat, seat.prints
        self._codec = loops.Codec(self._classes)
        self._task: Task | None = None
        self._slicer: Slicer | None = None

    def progress(self, exact: bool) -> Progress | None:
        task = self._task
        with user_code.suspended():
            return task.progress(exact) if task else None

    def _get_state(self) -> Any:
        result = self._prepared if self.job.setup else self._seat.pool_setup
        if result is None:
            which = "which has not returned yet" if self.job.setup else "and this job has no `setup`"
            raise RuntimeError(f"context().state is what `setup` returns, {which}")
        return result.state

    def _prepare(self) -> None:
        if self._prepared is None and self.job.setup is not None:
            self._prepared = run_setup(self.job.setup, self._streams)

    def run(self, assignment: Assignment) -> Finished | Failed:
        with user_code.suspended():
            return self._run(assignment)

    @activity.counts_as(activity.STARTS_TASK)
    def _run(self, assignment: Assignment) -> Finished | Failed:
        attempt = assignment.attempt
        context = Context(attempt, self._seat.worker, self._get_state)
        task = _kind_of(attempt.stage)(self.job, self._workspace, self._codec, assignment, context, self._prints)
        task.record_marker, task.streams, self._task = self._seat.record_marker, self._streams, task
        if isinstance(task, ReadTask):
            task.slicer, self._slicer = self._slicer, None
        runs_dir = self._workspace.runs_dir
        outer_scratch = OF_THIS_TASK.set(runs_dir if files.store_of(runs_dir).is_local else "")
        try:
            sampler = self._sampler(attempt.stage)
            with sampler or nullcontext(), running(context):
                if attempt.stage in ("survey", "map", "reduce"):  # the others run none of the user's code
                    self._prepare()
                with self._streams.of_task(str(attempt)) as drawn:
                    with user_code.Region(is_user=attempt.stage in ("map", "reduce")):
                        outcome = task.run()
                    knows_number = context._told_task or (self._workspace.durable and self._streams.has_drawn())
            if swallowed := task.swallowed_error():
                raise swallowed
            if isinstance(task, ReadTask):
                self._slicer = task.slicer
            extras: list[object] = [sampler.profile()] if sampler else []
            for setup in filter(None, (self._prepared, self._seat.pool_setup)):
                drawn |= setup.drawn
            outcome = self._completed(task, outcome, drawn)
            if self._seat.read_log is not None:
                from ..._cache.extras import TaskFacts

                extras.append(self._seat.read_log.take_new_reads())
                extras.append(TaskFacts(knows_number, context._told_place, task.checksums()))
            return Finished(attempt, outcome, tuple(extras))
        except BaseException as error:
            if isinstance(error, KeyboardInterrupt) and self._seat.interruptible:
                raise
            task.remove_files()
            self._prepared = None  # whose state the attempt may have left half changed
            return self._failed(task, task.swallowed_error() or error)
        finally:
            self._task = None
            task.release()
            self._prints.cut(0)
            OF_THIS_TASK.reset(outer_scratch)

    def _sampler(self, stage: str) -> "Sampler | None":
        if not self._workspace.is_sampled:
            return None
        from .sampler import Sampler

        return Sampler(stage, self.job.sink is not None and (stage == "reduce" or self.job.reduce is None))

    def _completed(self, task: Task, outcome: Outcome, seeds_drawn: set[int]) -> Outcome:
        if size := self._prints.size():
            copy = task.new_file("stdout")
            for offset in range(0, size, 1 << 20):
                copy.write(os.pread(self._prints.descriptor, 1 << 20, offset))
            copy.finish()
            outcome = outcome._replace(files=outcome.files._replace(prints=(copy.location, copy.size)))
        for piece in task.assignment.shard:
            if piece.slice is not None:
                files.remove(piece.slice.location)
        self._check_code()
        usage = BundleUsage(tuple(seeds_drawn), self._classes.cited, tuple(self._classes.modules), loops.COMPILED)
        return outcome._replace(counters=PackedRows(task.context._counters.items()).packed(), usage=usage)

    def _failed(self, task: Task, raised: BaseException) -> Failed:
        callback, error = failure.unwrap(raised)
        retry = isinstance(error, self.job.retry_on) and error is not task.spent
        if isinstance(error, DamagedRunError) and isinstance(task, ReduceTask):
            damaged = set() if error.task is None else {error.task} | task.maps_with_missing_runs()
            return Failed(task.attempt, error, retry=True, damaged_tasks=tuple(sorted(damaged)))
        if isinstance(error, LostSliceError):
            return Failed(task.attempt, StorageError(f"{error}; check `tmp_dir`"), retry=True, lost_slice=True)
        if bad_files := task.bad_files(error):
            return Failed(task.attempt, InputError(bad_files[0].reason), bad_files=bad_files)
        if not (retry or self.job.skip_bad_files or isinstance(error, BadFileError | StorageError)):
            error = task.damage() or error
        if isinstance(error, BadFileError):
            error = error.fatal()
        if isinstance(error, UnwritableError):
            error = TaskError(
                f"{task.where()}: {error}".removeprefix(": ") if isinstance(task, MapTask) else str(error)
            )
        if isinstance(error, MapReduceError):
            retry = retry or is_transient(error)
            kind = type(error) if type(error).__module__ == MapReduceError.__module__ else TaskError
            kind = InputError if isinstance(error, InputError) and kind is not TaskError else kind
            return Failed(task.attempt, kind(f"{error}{self._shown_prints()}"), retry)
        role, where = task.attempt.stage, task.where()
        if callback is not None:
            role, where = callback.role, f"key {misuse.short_repr(*callback.key)}" if callback.key else ""
        hint = task.hint() if role == "map" else ""
        if role == "map" and not isinstance(error, self.job.retry_on):
            hint = self.job.skips_spent() + hint
        if isinstance(error, self.job.retry_on) and (task.assignment.last_chance or not retry):
            hint = f" (in the last of max_attempts={self.job.max_attempts} tries){hint}"
        blamed = failure.blame(role, task.function(role), where, error, hint)
        cause = b""
        with suppress(Exception):
            cause = self._classes.dumps(error)
        return Failed(task.attempt, TaskError(f"{blamed}{self._shown_prints()}"), retry, cause=cause)

    def _shown_prints(self) -> str:
        with suppress(OSError, MapReduceError):
            self._prints.size()
        size = os.fstat(self._prints.descriptor).st_size
        text = os.pread(self._prints.descriptor, _SHOWN_PRINTS, max(0, size - _SHOWN_PRINTS)).decode(errors="replace")
        heading = "The end of what the task printed" if size > _SHOWN_PRINTS else "The task printed"
        return f"\n\n{heading}:\n{text.rstrip()}" if text else ""
