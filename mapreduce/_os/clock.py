"""Measure time for time-outs, and find when this process started."""

import time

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
    import psutil

    started: float = psutil.Process().create_time()
    if hasattr(time, "CLOCK_BOOTTIME"):  # Linux gives the time of its boot only in whole seconds
        return time.time() - time.clock_gettime(time.CLOCK_BOOTTIME) + started - psutil.boot_time()
    return started
