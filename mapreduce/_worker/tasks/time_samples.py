"""Where an attempt's time went, as a worker tells the report."""

from typing import NamedTuple


class TimeSample(NamedTuple):
    """The time that the sampler put in one place."""

    activity: str
    name: str  # of the user's function, or for "encoding" of the type that was pickled
    file: str
    line: int
    seconds: float


class SlowCall(NamedTuple):
    """The call that a chunk of `imap` was seen in for longest."""

    place: str  # such as "item 7"
    seconds: float


class TaskProfile(NamedTuple):
    """An extra of `Finished`, in a job that has a report."""

    samples: tuple[TimeSample, ...] = ()
    seconds: float = 0.0  # of wall time, without the loading of the job that precedes a worker's first attempt
    emits: frozenset[str] = frozenset()  # the names of the emit functions that the user's code was seen to call
    slowest_call: SlowCall | None = None
