"""Where workers' time went, by the samples of all finished attempts."""

import os
from collections.abc import Iterable

from .._worker.tasks.time_samples import TimeSample

ACTIVITIES = "starting", "reading", "map", "encoding", "shuffle", "reduce", "writing", "waiting"


class Profile:
    def __init__(self) -> None:
        self._seconds: dict[tuple[str, str, str, int], float] = {}

    def add(self, spent: Iterable[TimeSample]) -> None:
        for it in spent:
            self._seconds[it[:4]] = self._seconds.get(it[:4], 0.0) + it.seconds

    def seconds(self, *activities: str) -> float:
        return sum(seconds for place, seconds in self._seconds.items() if place[0] in (activities or ACTIVITIES))

    def share(self, *activities: str) -> float:
        return self.seconds(*activities) / max(1e-9, self.seconds())

    def lines(self, *activities: str) -> list[TimeSample]:
        """Of the user's code, the slowest first. A line's time goes by the activity that has most of it."""
        own = sorted(
            (TimeSample(*place, seconds) for place, seconds in self._seconds.items()), key=lambda it: -it.seconds
        )
        found: dict[tuple[str, str, int], TimeSample] = {}
        for it in own:
            if it.file and it.activity in (activities or ACTIVITIES):
                first = found.get(it[1:4], it._replace(seconds=0.0))
                found[it[1:4]] = first._replace(seconds=first.seconds + it.seconds)
        return sorted(found.values(), key=lambda it: -it.seconds)

    def pickling(self) -> dict[str, float]:
        """Seconds, by the type that was pickled."""
        return {place[1]: seconds for place, seconds in self._seconds.items() if place[0] == "encoding" and place[1]}


def place_of(line: TimeSample) -> str:
    return f"{line.name} ({os.path.basename(line.file)}, line {line.line})"
