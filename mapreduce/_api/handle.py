"""The public `JobHandle` class, which runs a job on a background thread."""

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

_CANCEL_SECONDS = 10.0  # how long `cancel` waits for the job to end

# The error of each failed job whose `result` has not been called. The key is the job's event and not its handle, so
# that the handle can be garbage-collected.
_uncollected_errors: dict[threading.Event, str] = {}
os.register_at_fork(after_in_child=_uncollected_errors.clear)


@atexit.register
def _print_uncollected_errors() -> None:
    for message in _uncollected_errors.values():
        stdio.say(f"a job failed, and its result() was never asked for:\n{message}")


class JobHandle:
    """A job that `submit` has started. Use it to follow the job, wait for its result, or cancel it."""

    def __init__(self, runner: JobRunner) -> None:
        self._runner = runner
        self._ended = threading.Event()
        self._outcome: Result | BaseException | None = None
        try:
            runner.start()
        except MapReduceError as error:
            self._set_outcome(error)
            return
        exits.register(self._cancel_at_exit)
        context = contextvars.copy_context()  # an inline job needs the caller's decimal context
        threading.Thread(target=context.run, args=(self._run,), daemon=True, name="mapreduce-coordinator").start()

    def _run(self) -> None:
        outcome: Result | BaseException
        try:
            outcome = self._runner.finish(Result)
        except BaseException as error:
            outcome = error
        exits.unregister(self._cancel_at_exit)
        self._set_outcome(outcome)

    def _set_outcome(self, outcome: Result | BaseException) -> None:
        self._outcome = outcome
        if isinstance(outcome, BaseException) and not self._runner.cancelled.is_set():
            _uncollected_errors[self._ended] = f"{type(outcome).__name__}: {outcome}"
        self._ended.set()

    def _cancel_at_exit(self) -> None:
        if self.cancel():
            stdio.say("a job was cancelled, since its program ended before it did")

    def done(self) -> bool:
        """Return whether the job has succeeded, failed or been cancelled, and has also been cleaned up."""
        exits.update_handlers()
        return self._ended.is_set()

    def status(self) -> Status:
        """Return the job's phase and progress."""
        status = self._runner.monitor.status
        if status.phase not in ("map", "reduce") and not self._ended.wait(0):
            # A final phase promises that `done` is true, so until then the job stays in its last working phase.
            return status._replace(phase="reduce" if status.reduces.tasks else "map")
        return status

    def cancel(self) -> bool:
        """Stop the job, and wait until its workers and files are gone. Returns False if it had already ended."""
        if self.done():
            return False
        self._runner.cancelled.set()
        if not self._ended.wait(_CANCEL_SECONDS):
            return True  # it is still stopping
        return self.status().phase == "cancelled"

    def result(self, timeout: float | None = None) -> Result:
        """Wait for the job, and return its Result or raise its error. After a TimeoutError the job goes on."""
        if not self._ended.wait(timeout):
            raise TimeoutError(f"the job is still running after {timeout:g} s")
        _uncollected_errors.pop(self._ended, None)
        exits.update_handlers()
        # On the job's thread this would happen at an unpredictable moment, and a seeded script would not repeat itself.
        self._runner.advance_rngs()
        if isinstance(self._outcome, BaseException):
            raise self._outcome
        assert self._outcome is not None
        return self._outcome
