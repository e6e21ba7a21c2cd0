"""Give records that lack some fields the text of the whole records, for the report of those that are skipped."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial

from ._splits import Batch


def with_whole_text(batches: Iterable[Batch], read_whole: Callable[[], Iterator[Batch]]) -> Iterator[Batch]:
    """Yield batches whose `text_of` looks in a second read of the same records, which starts only if it is called."""
    texts = _WholeTexts(read_whole)
    first = 0
    for batch in batches:
        yield batch._replace(source_text=partial(texts.text_of, first))
        first += len(batch.records)


class _WholeTexts:
    """Reads on to each record that is asked for. They mostly come in order, so that all of them cost one read."""

    def __init__(self, read_whole: Callable[[], Iterator[Batch]]) -> None:
        self._read_whole = read_whole
        self._unread: Iterator[Batch] | None = None
        self._current: Batch | None = None
        self._numbers = range(0)  # of the current batch's records

    def text_of(self, first: int, index: int) -> str:
        number = first + index
        if self._unread is None or number < self._numbers.start:
            self._unread, self._numbers = self._read_whole(), range(0)
        while self._current is None or number not in self._numbers:
            self._current = next(self._unread)
            self._numbers = range(self._numbers.stop, self._numbers.stop + len(self._current.records))
        return self._current.text_of(number - self._numbers.start)
