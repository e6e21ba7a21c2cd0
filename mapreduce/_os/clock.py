"""Time that passes only while this process runs."""

import time

_LONGEST_STEP = 1.0


class AwakeClock:
    """Read it several times a second. A suspended job or a sleeping laptop then times nothing out."""

    def __init__(self) -> None:
        self._last, self._now = time.monotonic(), 0.0

    def now(self) -> float:
        last, self._last = self._last, time.monotonic()
        self._now += min(self._last - last, _LONGEST_STEP)
        return self._now


def start_of_this_process() -> float:
    import psutil

    started: float = psutil.Process().create_time()
    if hasattr(time, "CLOCK_BOOTTIME"):  # Linux gives the time of its boot only in whole seconds
        return time.time() - time.clock_gettime(time.CLOCK_BOOTTIME) + started - psutil.boot_time()
    return started
