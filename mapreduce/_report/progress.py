"""Decide whether, and how often, progress is shown."""

import os
import sys
from collections.abc import Callable

from .._plan.messages import Command, Event, Tick
from .status import JobPhase, Status, StatusTracker

_UPDATE_SECONDS = 0.1
_QUIET_SECONDS = 1.0  # a job that ends sooner needs no bars


def in_notebook() -> bool:
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return hasattr(shell, "kernel")


def _is_watched() -> bool:
    return in_notebook() or (hasattr(sys.stderr, "isatty") and sys.stderr.isatty() and os.getenv("TERM") != "dumb")


class ProgressMonitor:
    """Keeps `status` fresh for other threads, and passes it to the bars or the user's callback."""

    def __init__(self, progress: Callable[[Status], object] | bool | None, name: str | None) -> None:
        self._name = name
        self.status = Status()
        self.tracker = StatusTracker(0, 0, 0)
        self._callback = progress if callable(progress) else None
        self._bars: Callable[[Status], None] | None = None
        self._bars_after = 0.0 if progress is True else _QUIET_SECONDS if progress is None and _is_watched() else None
        self._next_update = 0.0

    def begin(self, tracker: StatusTracker) -> None:
        self.tracker = tracker
        self.status = tracker.status()

    def observe(self, news: Event | Command) -> None:
        self.tracker.observe(news)
        if isinstance(news, Tick) and (news.now >= self._next_update or self.tracker.phase != self.status.phase):
            self._next_update = news.now + _UPDATE_SECONDS
            self.status = self.tracker.status()
            if self._bars is None and self._bars_after is not None and self.status.seconds >= self._bars_after:
                from .bars import bars

                self._bars = bars(in_notebook(), self._name)
            for show in filter(None, (self._bars, self._callback)):
                show(self.status)

    def close_display(self, phase: JobPhase) -> None:
        """Draw the bars for the last time, so that the tasks' prints come below them."""
        if self._bars is not None:
            self._bars(self.tracker.status(phase))
            self._bars = None

    def end(self, phase: JobPhase) -> None:
        self.close_display(phase)
        self.status = self.tracker.status(phase)
        if self._callback is not None:
            self._callback(self.status)
