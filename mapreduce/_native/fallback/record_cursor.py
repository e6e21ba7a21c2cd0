"""Step through a batch's records, and do what must be done between one record and the next."""

from collections.abc import Iterable, Sequence
from itertools import accumulate
from typing import TYPE_CHECKING, Any, Self

from .pending_effects import PendingEffects

if TYPE_CHECKING:
    from ..._worker.tasks.prints import Prints


class RecordGuard:
    """Notes what is needed to undo a record before it is mapped, and releases its `effects` afterwards.

    `marker[0]` is the record's number plus one while it is being mapped, and otherwise 0. `attributes` are those that
    user code has set on `context()`, and `callbacks` those that it has passed to `on_finish`.
    """

    is_mapping = False  # an error that is raised now is the map's
    printed_before = 0
    is_estimate = False  # with `may_estimate`, the compiled version can take `printed_before` for 0 without looking
    callbacks_before = 0
    attributes_before: dict[str, Any] | None = None  # None if there were none

    def __init__(
        self,
        effects: PendingEffects,
        marker: memoryview,
        prints: "Prints",
        attributes: dict[str, Any],
        callbacks: list[Any],
        may_estimate: bool,
    ) -> None:
        self._effects = effects
        self._marker = marker
        self._prints = prints
        self._attributes = attributes
        self._callbacks = callbacks

    def begin(self, number: int) -> None:
        """Start the task's record with this number."""
        self.printed_before = self._prints.size()
        self.callbacks_before = len(self._callbacks)
        self.attributes_before = self._attributes.copy() or None
        self.is_mapping = True
        self._marker[0] = number + 1

    def end(self) -> None:
        """End the current record, if there is one, and release whatever effects it still has."""
        if self.is_mapping:
            self._marker[0] = 0
            self.is_mapping = False
            self._effects.release()


class RecordCursor:
    """Iterates over a batch's records. With a `guard`, asking for a record ends the last one and begins the new one.

    `first_number` is the number, in its task, of the batch's first record.
    """

    index = -1  # of the current record
    positions: tuple[int, int, Sequence[Any]] | None = None  # kept here by `TaskView.position`

    def __init__(self, records: Iterable[Any], first_number: int, guard: RecordGuard | None) -> None:
        self._records = iter(records)
        self._first_number = first_number
        self._guard = guard

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        if self._guard is not None:
            self._guard.end()
        record = next(self._records)
        self.index += 1
        if self._guard is not None:
            self._guard.begin(self._first_number + self.index)
        return record


def offsets_after_line_feeds(data: bytes, start: int) -> list[int]:
    """Return the offset of the byte after each line feed, for data that begins at the offset `start`."""
    return list(accumulate((len(line) + 1 for line in data.split(b"\n")[:-1]), initial=start))[1:]
