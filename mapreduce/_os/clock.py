"""Measure time for time-outs, and find when this process started."""

import os
import sys
import time

from . import user_code

_START_FIELD = 19  # of /proc/self/stat, counted from the one after the process's name
_LONGEST_STEP = 1.0  # seconds; a longer gap between two readings counts as this much


class AwakeClock:
    """Counts only the time in which this process runs, so that a suspended job or a sleeping laptop times nothing out.

    It must be read several times a second.
    """

    def __init__(self) -> None:
        self._last = time.monotonic()
        self._now = 0.0

    def now(self) -> float:
        """Return the seconds that this process has been awake since the clock was made."""
        reading = time.monotonic()
        self._now += min(reading - self._last, _LONGEST_STEP)
        self._last = reading
        return self._now


def start_of_this_process() -> float:
    """Return when this process started, on the scale of `time.time`."""
    if sys.platform == "linux":  # where psutil, which is slow to import, knows the time of the boot only in seconds
        with user_code.suspended(), open("/proc/self/stat", "rb") as file:
            ticks_after_boot = int(file.read().rpartition(b")")[2].split()[_START_FIELD])
        return time.time() - time.clock_gettime(time.CLOCK_BOOTTIME) + ticks_after_boot / os.sysconf("SC_CLK_TCK")
    else:
        import psutil

        started: float = psutil.Process().create_time()
        return started
