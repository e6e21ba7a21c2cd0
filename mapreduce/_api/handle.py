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
    """A job that is running in the background. `submit` returns one.

    Use it to follow the job, wait for its result, or cancel it. If a job fails and `result` is never called, its error
    is printed when the program ends.

    Example:
        >>> from mapreduce import emit, read, submit
        >>> job = submit(lambda n: emit("total", n), sum, inputs=read.items([1, 2, 3]))
        >>> dict(job.result())
        {'total': 6}
        >>> job.done(), job.status().phase
        (True, 'done')
    """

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
        """Return True if the job has succeeded, failed or been cancelled, and has been cleaned up. It does not wait."""
        exits.update_handlers()
        return self._ended.is_set()

    def status(self) -> Status:
        """Return a `Status` with the job's phase and progress at this moment."""
        status = self._runner.monitor.status
        if status.phase not in ("map", "reduce") and not self._ended.wait(0):
            # A final phase promises that `done` is true, so until then the job stays in its last working phase.
            return status._replace(phase="reduce" if status.reduces.tasks else "map")
        return status

    def cancel(self) -> bool:
        """Stop the job, and wait up to ten seconds for its workers and files to be removed.

        `result` then raises MapReduceError.

        Returns:
            True if the job was cancelled, or False if it had already ended.

        Example:
            >>> import time
            >>> from mapreduce import read, submit
            >>> job = submit(lambda seconds: time.sleep(seconds), inputs=read.items([3600]))
            >>> job.cancel(), job.status().phase
            (True, 'cancelled')
        """
        if self.done():
            return False
        self._runner.cancelled.set()
        if not self._ended.wait(_CANCEL_SECONDS):
            return True  # it is still stopping
        return self.status().phase == "cancelled"

    def result(self, timeout: float | None = None) -> Result:
        """Wait for the job to end, and return its `Result`.

        Args:
            timeout: The most seconds to wait. By default there is no limit.

        Raises:
            MapReduceError: The job failed or was cancelled.
            TimeoutError: The job is still running after `timeout`. It goes on, and you may call `result` again.

        Example:
            >>> from mapreduce import emit, read, submit
            >>> job = submit(lambda n: emit("largest", n), max, inputs=read.items([1, 3, 2]))
            >>> dict(job.result(timeout=60))
            {'largest': 3}
        """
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
