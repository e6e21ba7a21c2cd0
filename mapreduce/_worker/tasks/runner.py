"""Run the attempts of one job in a worker, one after another, and report each as an event."""

import os
from collections.abc import Callable
from contextlib import nullcontext, suppress
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from ..._encoding import misuse
from ..._fs import files
from ..._fs.base import is_transient
from ..._native import loops
from ..._os import activity, user_code
from ..._os.overflow import TASK_SCRATCH
from ..._plan.job import Job, Workspace
from ..._plan.messages import READ, Assignment, Failed, Finished, Progress, Returned
from ..._plan.outcomes import BundleUsage, Outcome
from ..._plan.packed_rows import PackedRows
from ..._plan.stages import WRITE_STAGES
from ..._serialize.unpickling import LoadedBundle
from ...errors import (
    BadFileError,
    CallbackError,
    DamagedRunError,
    InputError,
    LostSliceError,
    MapReduceError,
    StorageError,
    TaskError,
    UnattributedPrintError,
    UnwritableError,
)
from . import failure
from .base import Task, TaskEnvironment
from .context import AttemptState, Context, running
from .map_task import MapTask
from .prints import Prints
from .read_task import ReadTask
from .reduce_task import ReduceTask
from .setup import SetupResult, run_setup

if TYPE_CHECKING:
    from ...read._slices import Slicer
    from .sampler import Sampler

ACTIVITY = activity.STAGE  # for the report

_SHOWN_PRINTS = 16 << 10  # bytes of a failed task's stdout that its error shows
_COPY_STEP = 1 << 20


class ReadLog(Protocol):
    """A record of what the user's code has read, for a job whose tasks are cached."""

    def take_new_reads(self) -> object:
        """Return what has been read since the last call, as an extra for the cache."""

    def peek_new_reads(self) -> object:
        """Return the same in the middle of a task, from any thread, and leave it for the next call too."""


class WorkerSlot(NamedTuple):
    """What a backend provides in the process that runs attempts."""

    worker: int
    prints: Prints
    send: Callable[[Returned], None]  # to the coordinator, while an attempt runs
    record_marker: memoryview | None = None  # one shared integer, for whoever sees this process die
    interruptible: bool = False  # a KeyboardInterrupt is the caller's Ctrl-C
    pool_setup: SetupResult | None = None
    read_log: ReadLog | None = None


def _task_class(stage: str) -> type[Task]:
    if stage in ("boundaries", "schema"):
        from .scan_tasks import BoundariesTask, SchemaTask

        return SchemaTask if stage == "schema" else BoundariesTask
    if stage in WRITE_STAGES:
        from .write_task import WriteTask

        return WriteTask
    return {READ: ReadTask, "map": MapTask, "reduce": ReduceTask}[stage]


class TaskRunner:
    """Runs a loaded job's attempts. It calls `setup` before the first, and turns exceptions into `Failed` events."""

    def __init__(self, loaded: LoadedBundle, workspace: Workspace, slot: WorkerSlot) -> None:
        self.job: Job = loaded.payload
        self._classes = loaded.classes
        self._rngs = loaded.streams
        if self.job.per_item is not None and self.job.per_item.seed is not None:
            self._rngs.derive_all_from(self.job.per_item.seed)
        self._check_code = loaded.check
        self._workspace = workspace
        self._slot = slot
        self._prints = slot.prints
        codec = loops.Codec(self._classes)
        self._environment = TaskEnvironment(self.job, workspace, codec, self._rngs, slot.prints, slot.record_marker)
        self._setup_result: SetupResult | None = None
        self._task: Task | None = None
        self._slicer: Slicer | None = None

    def run(self, assignment: Assignment) -> Finished | Failed:
        """Run one attempt."""
        with user_code.suspended():
            return self._run(assignment)

    def progress(self, exact: bool) -> Progress | None:
        """Return how far the running attempt is, if there is one. Another thread calls this."""
        task = self._task
        with user_code.suspended():
            return task.progress(exact) if task else None

    @activity.counts_as(activity.STARTS_TASK)
    def _run(self, assignment: Assignment) -> Finished | Failed:
        attempt = assignment.attempt
        task = self._task = self._new_task(assignment)
        runs_dir = self._workspace.runs_dir
        outer_scratch = TASK_SCRATCH.set(runs_dir if files.store_of(runs_dir).is_local else "")
        try:
            sampler = self._new_sampler(task)
            with sampler or nullcontext(), running(task.context):
                if attempt.stage in ("schema", "map", "reduce"):  # the others run none of the user's code
                    self._run_setup_once()
                with self._rngs.for_task(str(attempt)) as seeds_drawn:
                    with user_code.Region(is_user=attempt.stage in ("map", "reduce")):
                        outcome = task.run()
                    has_used_rng = self._workspace.durable and self._rngs.has_used_rng()
            if swallowed := task.swallowed_error():
                raise swallowed
            if isinstance(task, ReadTask):
                self._slicer = task.slicer
            extras: list[object] = [sampler.profile()] if sampler else []
            outcome = self._completed(task, outcome, seeds_drawn)
            if self._slot.read_log is not None:
                from ..._cache.extras import TaskFacts

                knows_number = (
                    task.state.revealed_task_number or has_used_rng
                )  # its random streams come from its number
                extras.append(self._slot.read_log.take_new_reads())
                extras.append(TaskFacts(knows_number, task.state.revealed_input_number, task.checksums()))
            return Finished(attempt, outcome, tuple(extras))
        except BaseException as error:
            if isinstance(error, KeyboardInterrupt) and self._slot.interruptible:
                raise
            task.remove_files()
            self._setup_result = None  # whose state the attempt may have left half changed
            return self._failed(task, task.swallowed_error() or error)
        finally:
            self._task = None
            task.release()
            self._prints.cut(0)
            TASK_SCRATCH.reset(outer_scratch)

    def _new_task(self, assignment: Assignment) -> Task:
        state = AttemptState()
        context = Context(assignment.attempt, self._slot.worker, self._get_setup_state, state)
        if assignment.chunk is not None:
            from .chunk_task import ChunkServices, ChunkTask

            services = ChunkServices(self._classes, self._slot.send, self._extras_so_far, self._setup_seeds)
            return ChunkTask(self._environment, assignment, context, state, services)
        task = _task_class(assignment.attempt.stage)(self._environment, assignment, context, state)
        if isinstance(task, ReadTask):
            task.slicer, self._slicer = self._slicer, None
        return task

    def _extras_so_far(self) -> tuple[object, ...]:
        """Return the extras for results that a running task sends ahead, after the check that a finished one gets."""
        self._check_code()
        return () if self._slot.read_log is None else (self._slot.read_log.peek_new_reads(),)

    def _setup_seeds(self) -> set[int]:
        """Return the seeds of the caller's random generators that the job's or the Pool's `setup` drew from."""
        return {seed for setup in (self._setup_result, self._slot.pool_setup) if setup for seed in setup.drawn}

    def _new_sampler(self, task: Task) -> "Sampler | None":
        if not self._workspace.is_sampled:
            return None
        from .sampler import Sampler

        is_last_stage = task.attempt.stage == "reduce" or self.job.reduce is None
        return Sampler(
            task.attempt.stage,
            emits_to_a_sink=self.job.sink is not None and is_last_stage,
            is_concurrent=self.job.is_concurrent,
            current_call=None if task.assignment.chunk is None else task.where,
        )

    def _run_setup_once(self) -> None:
        if self._setup_result is None and self.job.setup is not None:
            self._setup_result = run_setup(self.job.setup, self._rngs)

    def _get_setup_state(self) -> Any:
        result = self._setup_result if self.job.setup else self._slot.pool_setup
        if result is None:
            which = "which has not returned yet" if self.job.setup else "and this job has no `setup`"
            raise RuntimeError(f"context().state is what `setup` returns, {which}")
        return result.state

    def _completed(self, task: Task, outcome: Outcome, seeds_drawn: set[int]) -> Outcome:
        """Add to a task's outcome what all kinds of task report, and remove its slices."""
        if size := self._prints.size():
            copy = task.new_file("stdout")
            for offset in range(0, size, _COPY_STEP):
                copy.write(os.pread(self._prints.descriptor, _COPY_STEP, offset))
            copy.finish()
            outcome = outcome._replace(files=outcome.files._replace(prints=(copy.location, copy.size)))
        for split in task.assignment.shard:
            if split.slice is not None:
                files.remove(split.slice.location)
        self._check_code()
        seeds_drawn |= self._setup_seeds()
        usage = BundleUsage(tuple(seeds_drawn), self._classes.cited, tuple(self._classes.modules), loops.COMPILED)
        return outcome._replace(counters=PackedRows(task.state.counters.items()).packed(), usage=usage)

    def _failed(self, task: Task, raised: BaseException) -> Failed:
        """Return the event for a failed attempt, which tells the scheduler whether and what to retry."""
        callback, error = failure.unwrap(raised)
        retry = isinstance(error, self.job.retry_on) and error is not task.exhausted_error
        if isinstance(error, DamagedRunError) and isinstance(task, ReduceTask):
            damaged = set() if error.task is None else {error.task} | task.maps_with_missing_runs()
            return Failed(task.attempt, error, retry=True, damaged_tasks=tuple(sorted(damaged)))
        if isinstance(error, LostSliceError):
            return Failed(task.attempt, StorageError(f"{error}; check `tmp_dir`"), retry=True, lost_slice=True)
        if isinstance(error, UnattributedPrintError):
            return Failed(task.attempt, TaskError(str(error)), retry=True)
        if bad_files := task.bad_files(error):
            return Failed(task.attempt, InputError(bad_files[0].reason), bad_files=bad_files)
        if not (retry or self.job.skip_bad_files or isinstance(error, BadFileError | StorageError)):
            error = task.find_damage() or error
        if isinstance(error, BadFileError):
            error = error.fatal()
        if isinstance(error, UnwritableError):
            where = task.where() if isinstance(task, MapTask) else ""
            error = TaskError(f"{where}: {error}" if where else str(error))
        if isinstance(error, MapReduceError):
            public_error = _public_class(error)(f"{error}{self._shown_prints()}")
            return Failed(task.attempt, public_error, retry or is_transient(error))
        return self._failed_in_user_code(task, callback, error, retry)

    def _failed_in_user_code(
        self, task: Task, callback: CallbackError | None, error: BaseException, retry: bool
    ) -> Failed:
        if callback is None:
            role, where = task.attempt.stage, task.where()
        else:
            role, where = callback.role, f"key {misuse.short_repr(*callback.key)}" if callback.key else ""
        hint = task.map_error_hint() if role == "map" else ""
        if role == "map" and not isinstance(error, self.job.retry_on):
            hint = self.job.skip_limit_note() + hint
        if isinstance(error, self.job.retry_on) and (task.assignment.last_chance or not retry):
            hint = f" (in the last of max_attempts={self.job.max_attempts} tries){hint}"
        if task.open_code is not None and (culprit := task.open_code.culprit(error)):
            role = culprit
            hint = task.open_code.advice(error) + hint
        blamed = failure.blame(role, task.user_function(role), where, error, hint)
        cause = b""
        with suppress(Exception):
            cause = self._classes.dumps(error)
        return Failed(task.attempt, TaskError(f"{blamed}{self._shown_prints()}"), retry, cause=cause)

    def _shown_prints(self) -> str:
        """Return the end of the task's stdout, to add to its error."""
        with suppress(OSError, MapReduceError):
            self._prints.size()  # which flushes
        size = os.fstat(self._prints.descriptor).st_size
        text = os.pread(self._prints.descriptor, _SHOWN_PRINTS, max(0, size - _SHOWN_PRINTS)).decode(errors="replace")
        heading = "The end of what the task printed" if size > _SHOWN_PRINTS else "The task printed"
        return f"\n\n{heading}:\n{text.rstrip()}" if text else ""


def _public_class(error: MapReduceError) -> type[MapReduceError]:
    """Return the class as which the caller gets an error: never a user's subclass, or an internal one of InputError."""
    if type(error).__module__ != MapReduceError.__module__:
        return TaskError
    return InputError if isinstance(error, InputError) else type(error)
