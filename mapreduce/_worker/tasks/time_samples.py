"""Where an attempt's time went, as a worker tells the report."""

from typing import NamedTuple


class TimeSample(NamedTuple):
    """The time that the sampler put in one place."""

    activity: str
    name: str  # of the user's function, or for "encoding" of the type that was pickled
    file: str
    line: int
    seconds: float


class TaskProfile(NamedTuple):
    """An extra of `Finished`, in a job that has a report."""

    samples: tuple[TimeSample, ...]
