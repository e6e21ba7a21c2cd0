"""Let a job's map or reduce be made anew in each task, as the fused steps of a `Dataset` are.

A `MapCode` or a `ReduceCode` stands in a `Job` in place of a function. It is pickled and digested like one, and must
not change. Each task *opens* it, which gives the function to call and holds the state of that task.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .._native import loops
    from .._shuffle.aggregates import Aggregates
    from .._worker.tasks.map_task import MapTask
    from .._worker.tasks.reduce_task import ReduceTask
    from ..read._source import Batch


class OpenCode:
    """The part of a map or reduce that belongs to one task."""

    call: Callable[..., Any]  # in place of the job's function

    def finish(self) -> None:
        """Emit whatever has been held back. A map's is called at the end of each input."""

    def notes(self) -> Any:
        """Return what the reduces or the caller should learn from the finished task, as plain JSON values."""

    def culprit(self, error: BaseException) -> str | None:
        """Return the words for the part of the code that raised an error, if that is known."""
        return None

    def advice(self, error: BaseException) -> str:
        """Return what to add to the message of an error that has a culprit."""
        return ""

    def release(self) -> None:
        """Break any reference cycles, so that the task's buffers are freed as soon as it ends."""


class OpenMap(OpenCode):
    """A task's map of one input."""

    call_on_all: Callable[[Iterator[Any]], None] | None = None  # if set, it takes the place of a loop around `call`
    # If set, the source is asked for columns, and this gets each batch whose records are `ColumnRows`.
    call_on_columns: "Callable[[Batch], None] | None" = None


class OpenReduce(OpenCode):
    """A task's reduce. With aggregates, `call` gets each key and its result, and emits the job's pairs."""

    sort_values_by: Callable[[Any], Any] | None = None  # in a job with `sort_values`
    read_all: "Callable[[loops.Merger], None] | None" = None  # if set, it reads the merger itself, in place of `call`
    passes_results = False  # whether the aggregates' own pairs are the job's, so that `call` is not needed

    def where(self) -> str | None:
        """Describe what is being reduced, if the merger's current key does not."""
        return None


class TaskCode:
    """What a `MapCode` and a `ReduceCode` have in common."""

    def joined_tables(self) -> Sequence[tuple[str, object]]:
        """Return the tables that travel with the code, each after the words that messages about the cache use."""
        return ()


class MapCode(TaskCode, ABC):
    """Stands for the map of one input."""

    fields: frozenset[str] | None = None  # the only ones of its records that it uses, if that is known
    takes_columns = False  # whether it opens with `call_on_columns`

    @property
    @abstractmethod
    def label(self) -> str:
        """What messages about the cache call the job. It should outlast an edit of the code."""

    @abstractmethod
    def open(self, task: "MapTask", input_index: int) -> OpenMap: ...


class ReduceCode(TaskCode, ABC):
    """Stands for a reduce. Its job has range partitioning, so that its tasks' pairs follow one another in order."""

    aggregates: "Aggregates | None" = None

    @abstractmethod
    def open(self, task: "ReduceTask", map_notes: Sequence[Any]) -> OpenReduce:
        """`map_notes` has the notes of all accepted maps, in input order."""
