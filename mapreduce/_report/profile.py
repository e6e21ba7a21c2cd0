"""Add up where workers' time went, from the stack samples of all finished attempts."""

from collections.abc import Iterable

from .._worker.tasks.time_samples import TimeSample

ACTIVITIES = "starting", "reading", "map", "encoding", "shuffle", "reduce", "writing", "waiting"


class Profile:
    """Holds the estimated seconds for each activity and line. A method that is given no `activities` covers all."""

    def __init__(self) -> None:
        self._seconds: dict[tuple[str, str, str, int], float] = {}  # by a sample's activity, name, file and line

    def add(self, samples: Iterable[TimeSample]) -> None:
        """Add the samples of one attempt."""
        for sample in samples:
            place = sample.activity, sample.name, sample.file, sample.line
            self._seconds[place] = self._seconds.get(place, 0.0) + sample.seconds

    def seconds(self, *activities: str) -> float:
        """Return the time that all workers together spent on these activities."""
        wanted = activities or ACTIVITIES
        return sum(seconds for (activity, _, _, _), seconds in self._seconds.items() if activity in wanted)

    def share(self, *activities: str) -> float:
        """Return the fraction of workers' time that went to these activities."""
        return self.seconds(*activities) / max(1e-9, self.seconds())

    def user_lines(self, *activities: str) -> list[TimeSample]:
        """Return the total for each line of the user's code, the slowest first.

        Each total is labelled with the activity and the function that took most of that line's time.
        """
        wanted = activities or ACTIVITIES
        samples = [TimeSample(*place, seconds) for place, seconds in self._seconds.items()]
        totals: dict[tuple[str, int], TimeSample] = {}
        for sample in _slowest_first(samples):
            if sample.file and sample.activity in wanted:
                line = sample.file, sample.line
                if line in totals:
                    totals[line] = totals[line]._replace(seconds=totals[line].seconds + sample.seconds)
                else:
                    totals[line] = sample
        return _slowest_first(totals.values())

    def pickling_seconds(self) -> dict[str, float]:
        """Return the time spent pickling emitted values, by the name of the type that needed it."""
        return {
            name: seconds
            for (activity, name, _, _), seconds in self._seconds.items()
            if activity == "encoding" and name
        }


def _slowest_first(samples: Iterable[TimeSample]) -> list[TimeSample]:
    return sorted(samples, key=lambda sample: -sample.seconds)
