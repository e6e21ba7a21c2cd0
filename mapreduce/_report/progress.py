"""Decide whether, and how often, a job's progress is shown."""

import os
import sys
from collections.abc import Callable

from .._plan.messages import Command, Event, Tick
from .status import ItemTracker, JobPhase, Status, StatusTracker, in_sequence

_UPDATE_SECONDS = 0.1
_QUIET_SECONDS = 1.0  # by default, a job that ends sooner shows no bars


class ProgressMonitor:
    """Keeps `status` fresh for other threads to read, and passes it to the progress bars or the user's callback."""

    def __init__(self, progress: Callable[[Status], object] | bool | None, name: str | None) -> None:
        """Take the `progress` and `name` arguments of `run`."""
        self._name = name
        self.status = Status()
        self._earlier = Status()  # the totals of the jobs before this one, in a group
        self.tracker = StatusTracker(0, 0, 0)  # a placeholder until the job is planned
        self._callback = progress if callable(progress) else None
        self._draw_bars: Callable[[Status], None] | None = None  # set while bars are shown
        self._bars_delay = _bars_delay(progress)
        self._next_update = 0.0

    def next_job(self) -> None:
        """Go on to the next job of a group. Its progress is added to that of the jobs so far."""
        if self.status.maps.tasks:
            self._earlier = self._status("done")
        self.tracker = StatusTracker(0, 0, 0)

    def _status(self, phase: JobPhase | None = None) -> Status:
        return in_sequence(self._earlier, self.tracker.status(phase))

    def begin(self, tracker: StatusTracker) -> None:
        """Start to follow a job that has been planned."""
        self.tracker = tracker
        self.status = self._status()

    def observe(self, message: Event | Command) -> None:
        """Track an event or command. A `Tick` updates the status, if that is due or the phase has changed."""
        self.tracker.observe(message)
        if isinstance(message, Tick) and (message.now >= self._next_update or self.tracker.phase != self.status.phase):
            self._next_update = message.now + _UPDATE_SECONDS
            self._update()

    def close_display(self, phase: JobPhase) -> None:
        """Draw the bars for the last time, so that the tasks' prints come below them."""
        if self._draw_bars is not None:
            self._draw_bars(self._status(phase))
            self._draw_bars = None

    def end(self, phase: JobPhase) -> None:
        """Set and show the final status of a job that has ended in this phase."""
        self.close_display(phase)
        self.status = self._status(phase)
        if self._callback is not None:
            self._callback(self.status)

    def _update(self) -> None:
        self.status = self._status()
        if self._draw_bars is None and self._bars_delay is not None and self.status.seconds >= self._bars_delay:
            from .bars import open_bars

            is_imap = isinstance(self.tracker, ItemTracker)
            self._draw_bars = open_bars(self._name, in_notebook=_in_notebook(), is_one_line=is_imap)
        if self._draw_bars is not None:
            self._draw_bars(self.status)
        if self._callback is not None:
            self._callback(self.status)


def _bars_delay(progress: object) -> float | None:
    """Return how many seconds into the job the bars appear, or None if they never do."""
    if progress is True:
        return 0.0
    if progress is None and (_in_notebook() or _in_terminal()):
        return _QUIET_SECONDS
    return None


def _in_notebook() -> bool:
    return "IPython" in sys.modules and hasattr(sys.modules["IPython"].get_ipython(), "kernel")


def _in_terminal() -> bool:
    return hasattr(sys.stderr, "isatty") and sys.stderr.isatty() and os.getenv("TERM") != "dumb"
