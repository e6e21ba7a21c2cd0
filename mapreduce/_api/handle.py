"""A job that runs on a thread of its own."""

import atexit
import contextvars
import os
import threading

from .._driver.job_runner import JobRunner
from .._os import stdio
from .._os.cleanup import exits
from .._report.status import Status
from ..errors import MapReduceError
from .result import Result

_CANCEL_SECONDS = 10.0
_uncollected: dict[threading.Event, str] = {}
os.register_at_fork(after_in_child=_uncollected.clear)


@atexit.register
def _print_uncollected() -> None:
    for message in _uncollected.values():
        stdio.say(f"a job failed, and its result() was never asked for:\n{message}")


class JobHandle:
    """What `submit` returns."""

    def __init__(self, runner: JobRunner) -> None:
        self._runner, self._monitor, self._cancelled = runner, runner.monitor, runner.cancelled
        self._over = threading.Event()
        self._outcome: Result | BaseException | None = None
        try:
            runner.start()
        except MapReduceError as error:
            self._conclude(error)
            return
        exits.register(self._cancel_at_exit)
        in_context = contextvars.copy_context().run  # which holds the decimal context, for an inline job
        threading.Thread(target=in_context, args=(self._run,), daemon=True, name="mapreduce-coordinator").start()

    def _run(self) -> None:
        outcome: Result | BaseException
        try:
            outcome = self._runner.finish(Result)
        except BaseException as error:
            outcome = error
        exits.unregister(self._cancel_at_exit)
        self._conclude(outcome)

    def _conclude(self, outcome: Result | BaseException) -> None:
        self._outcome = outcome
        if isinstance(outcome, BaseException) and not self._cancelled.is_set():
            _uncollected[self._over] = f"{type(outcome).__name__}: {outcome}"
        self._over.set()

    def _cancel_at_exit(self) -> None:
        if self.cancel():
            stdio.say("a job was cancelled, since its program ended before it did")

    def done(self) -> bool:
        """Whether the job is over and cleaned up after: done, failed or cancelled."""
        exits.update_handlers()
        return self._over.is_set()

    def status(self) -> Status:
        """The job's phase and progress."""
        status = self._monitor.status
        if status.phase not in ("map", "reduce") and not self._over.wait(0):
            return status._replace(phase="reduce" if status.reduces.tasks else "map")
        return status

    def cancel(self) -> bool:
        """Stop the job, and wait for its workers and files to go. False if it had ended already."""
        if self.done():
            return False
        self._cancelled.set()
        return not self._over.wait(_CANCEL_SECONDS) or self.status().phase == "cancelled"

    def result(self, timeout: float | None = None) -> Result:
        """Wait for the job, and return its Result or raise its error. After a TimeoutError it goes on."""
        if not self._over.wait(timeout):
            raise TimeoutError(f"the job is still running after {timeout:g} s")
        _uncollected.pop(self._over, None)
        exits.update_handlers()
        self._runner.advance_rngs()  # here, and not on the job's thread, so that a seeded script repeats itself
        if isinstance(self._outcome, BaseException):
            raise self._outcome
        assert self._outcome is not None
        return self._outcome
