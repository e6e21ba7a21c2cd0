"""A job that runs on a thread of its own."""

import atexit
import os
import sys
import threading

from . import _exit
from ._execution import Execution
from ._report.status import Status
from ._result import Result
from .errors import MapReduceError

_CANCEL_SECONDS = 10.0
_uncollected: dict[threading.Event, str] = {}
os.register_at_fork(after_in_child=_uncollected.clear)


@atexit.register
def _print_uncollected() -> None:
    for message in _uncollected.values():
        print(f"mapreduce: a job failed, and its result() was never asked for:\n{message}", file=sys.stderr)


class JobHandle:
    """What `submit` returns."""

    def __init__(self, execution: Execution) -> None:
        self._monitor, self._cancelled = execution.monitor, execution.cancelled
        self._over = threading.Event()
        self._outcome: Result | BaseException | None = None
        try:
            execution.prepare()
        except MapReduceError as error:
            self._settle(error)
            return
        _exit.register(self._cancel_at_exit)
        threading.Thread(target=self._run, args=(execution,), daemon=True, name="mapreduce-coordinator").start()

    def _run(self, execution: Execution) -> None:
        outcome: Result | BaseException
        try:
            outcome = execution.finish()
        except BaseException as error:
            outcome = error
        _exit.unregister(self._cancel_at_exit)
        self._settle(outcome)

    def _settle(self, outcome: Result | BaseException) -> None:
        self._outcome = outcome
        if isinstance(outcome, BaseException) and not self._cancelled.is_set():
            _uncollected[self._over] = f"{type(outcome).__name__}: {outcome}"
        self._over.set()

    def _cancel_at_exit(self) -> None:
        if self.cancel():
            print("mapreduce: a job was cancelled, since its program ended before it did", file=sys.stderr)

    def done(self) -> bool:
        """Whether the job is over and cleaned up after: done, failed or cancelled."""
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
        if isinstance(self._outcome, BaseException):
            raise self._outcome
        assert self._outcome is not None
        return self._outcome
