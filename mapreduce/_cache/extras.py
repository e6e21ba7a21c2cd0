"""What a worker tells the cache about a finished attempt, as extras of `Finished`."""

from typing import NamedTuple


class NewReads(NamedTuple):
    """What the worker has read since its last attempt. With its earlier log, that is all that it has read."""

    log: str  # a name for all of it
    earlier_log: str
    dependencies: tuple[tuple[str, str, str], ...]


class TaskFacts(NamedTuple):
    """What else decides whether the attempt can be reused."""

    knows_number: bool  # it depends on its task's number
    knows_place: bool  # it depends on the numbers of its inputs and files
    checksums: tuple[tuple[str, int], ...]  # of its files, by their base names
