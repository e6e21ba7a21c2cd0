"""Load each of a worker's jobs in turn, run its attempts, and let go of it."""

import contextvars
import faulthandler
import os
import sys
from collections.abc import Callable
from contextlib import ExitStack, nullcontext, suppress
from typing import TYPE_CHECKING, Any

from .._encoding.class_table import ClassTable
from .._fs import files, logins, names
from .._os.environment import ProcessEnvironment
from .._plan.messages import Assignment, Attempt, Event, Failed, Finished, Progress, Unobserved
from .._serialize import bundle_format
from .._serialize.bundle_format import BundleTable
from .._serialize.unpickling import BundleLoader, LoadedBundle
from ..errors import CallbackError, StorageError, TaskError
from .channel import JobConfig
from .reuse import Residue
from .tasks import failure
from .tasks.prints import Prints
from .tasks.runner import TaskRunner, WorkerSlot

if TYPE_CHECKING:
    from .._cache.tracking.observer import Observer
    from .pool_setup import PoolState


class Session:
    """Holds everything in a worker that outlasts an attempt."""

    def __init__(self, number: int, mark: str, lasting: bool, send: Callable[[Event], None]) -> None:
        """A `lasting` worker belongs to a Pool."""
        self._number, self._mark, self._lasting, self._send = number, mark, lasting, send
        self._prints: Prints | None = None
        self._has_had_a_job = False
        self._residue = Residue()
        self._pool_state: PoolState | None = None
        self._observer: Observer | None = None  # only while it has seen all that this process has run
        self._holders: dict[int, Any] = {}  # replaced objects, which would close a connection if they were freed
        # Each job starts from a copy, so it does not see the context variables that an earlier one has set.
        self._base_context = contextvars.copy_context()
        self._job_context = self._base_context
        self._job_resources = ExitStack()
        self._loader: BundleLoader | None = None
        self._runner: TaskRunner | None = None

    def can_take(self, config: JobConfig) -> bool:
        """Return whether this job would run here as it does in a fresh worker."""
        if self._runner is not None or not self._has_had_a_job:
            return True
        try:
            table = bundle_format.read(config.bundle)
        except OSError:
            return False  # a fresh worker will report it
        if self._residue.would_show_in(table):
            return False
        if not config.workspace.durable:
            return True
        config.surroundings.enter()
        sys.argv[:] = table.argv
        return self._observer is not None and self._observer.can_continue(config.workspace.declared)

    def run(self, config: JobConfig, assignment: Assignment) -> Finished | Failed:
        """Run an attempt, after loading its job if it is the first."""
        try:
            self._runner = self._runner or self._load_job(config, assignment.attempt)
        except (TaskError, StorageError) as error:
            return Failed(assignment.attempt, error)
        except CallbackError as error:
            return _setup_failure(assignment.attempt, error)
        except BaseException as error:
            return Failed(assignment.attempt, self._load_failure(error))
        return self._job_context.run(self._runner.run, assignment)

    def progress(self, exact: bool) -> Progress | None:
        """Return how far the running attempt is, if there is one."""
        runner = self._runner
        return runner.progress(exact) if runner else None

    def leave_job(self) -> None:
        """Let go of the job, so that files which its code left open are closed, and so flushed."""
        self._runner = self._loader = None
        self._job_context = self._base_context
        self._job_resources.close()

    def close(self) -> None:
        """Let go of the job and of the Pool's state, before the worker exits."""
        self.leave_job()
        self._pool_state = None

    def _load_job(self, config: JobConfig, attempt: Attempt) -> TaskRunner:
        if self._has_had_a_job:
            self._residue.forget_late_imports()
        self._has_had_a_job = True
        self._prints = self._prints or _capture_stdout(config.prints_dir)
        logins.apply(config.logins)
        self._start_observing(config)
        table, surroundings = bundle_format.read(config.bundle), config.surroundings
        if config.pool_setup is not None and self._pool_state is None:
            self._pool_state = self._base_context.run(self._run_pool_setup, config, table, attempt)
        if self._observer is not None:
            self._observer.use_environment(surroundings.env)
        pool = self._pool_state
        if pool is not None:
            table, surroundings = pool.applied_to(table, surroundings)
        loader = BundleLoader(config.bundle, table, pool.classes if pool else {}, pool.reserved if pool else ())
        self._job_resources.callback(loader.release)
        self._job_context = self._base_context.copy()
        loaded = self._job_context.run(self._load, loader, surroundings, config)
        if self._lasting:
            self._residue.keep_modules(loader.modules_imported, table)
            self._residue.note_job(table, loaded.payload.setup is not None, pool.worker_object_paths if pool else ())
        marker = None
        if loaded.payload.skip_bad_records or loaded.payload.per_item is not None:
            marker = _new_marker(names.marker(config.local_dir, self._mark))
        if loaded.payload.skip_bad_records:
            faulthandler.disable()
        else:
            faulthandler.enable(2)  # the one trace that a crash leaves
        pool_setup = pool.result if pool else None
        slot = WorkerSlot(
            self._number, self._prints, self._send, marker, pool_setup=pool_setup, read_log=self._observer
        )
        return TaskRunner(loaded, config.workspace, slot)

    def _start_observing(self, config: JobConfig) -> None:
        if not config.workspace.durable:
            self._observer = None
            return
        from .._cache.tracking.observer import Observer

        self._observer = self._observer or Observer(lambda reason: self._send(Unobserved(reason)))
        self._observer.begin_job(config.workspace.declared)
        self._job_resources.enter_context(self._observer.watching())

    def _load(self, loader: BundleLoader, surroundings: ProcessEnvironment, config: JobConfig) -> LoadedBundle:
        assert self._prints is not None
        self._loader = loader
        printed = self._prints.size()
        generators = self._pool_state.generators if self._pool_state else ()
        with self._observer.loading_bundle() if self._observer else nullcontext():
            loaded = loader.load(surroundings, config.is_local, config.workspace.began, generators)
        self._holders |= loader.rebuilder.holders
        self._prints.size()  # which flushes
        self._prints.cut(printed)  # the caller has seen what modules print when they are imported
        return loaded

    def _run_pool_setup(self, config: JobConfig, job_table: BundleTable, attempt: Attempt) -> "PoolState":
        from .pool_setup import PoolState

        assert config.pool_setup is not None
        path, surroundings = config.pool_setup
        if self._observer is not None:
            self._observer.use_environment(surroundings.env)
        loader = BundleLoader(path, bundle_format.read(path), {}, ())
        try:
            state = PoolState(loader, self._load(loader, surroundings, config), attempt, self._number)
        finally:
            loader.release()
        self._residue.keep_modules(loader.modules_imported | state.modules_imported, job_table)
        return state

    def _load_failure(self, error: BaseException) -> TaskError:
        what = (self._loader and self._loader.rebuilder.loading) or "the job"
        if isinstance(error, ImportError):
            advice = "Every module that the job uses must be importable by workers"
        else:
            advice = f"The worker is in {os.getcwd()}. If a module opens a database or a device, open that in `setup`"
        return TaskError(f"workers could not load {what}: {failure.summarize(error)}. {advice}")


def _setup_failure(attempt: Attempt, raised: CallbackError) -> Failed:
    _, error = failure.unwrap(raised)
    cause = b""
    with suppress(Exception):
        cause = ClassTable().dumps(error)
    return Failed(attempt, failure.blame("the Pool's setup", None, "", error, ""), cause=cause)


def _capture_stdout(directory: str) -> Prints:
    """Redirect stdout to a file with no name. Each worker makes its own, so the caller need not make them in turn."""
    descriptor = files.nameless_file(directory)
    os.dup2(descriptor, 1)
    os.close(descriptor)
    prints = Prints(1, closefd=False)
    sys.stdout = sys.__stdout__ = prints.stream  # type: ignore[misc,assignment]
    return prints


def _new_marker(path: str) -> memoryview:
    """Return one integer that is mapped to a file, where the caller can read it after this process has crashed."""
    import mmap

    files.write_whole(path, bytes(8))
    with open(path, "r+b") as file:
        return memoryview(mmap.mmap(file.fileno(), 8)).cast("q")
