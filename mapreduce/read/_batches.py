"""Lists of another source's records."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import Any

from .._fs.base import FileVersion
from ._location import RecordLocation
from ._source import (
    Batch,
    Batched,
    InputSplit,
    Planning,
    Reject,
    SchemaCapability,
    SliceCapability,
    Source,
    SplitCapability,
)


def in_lists(records: Iterable[Any], size: int) -> Iterator[list[Any]]:
    rest = iter(records)
    return iter(lambda: list(islice(rest, size)), [])


class Wrapper(Batched):
    """A source that reads another."""

    def __init__(self, source: Source) -> None:
        self._source, self._escapes_bytes = source, source._escapes_bytes
        self._has_paths, self._runs_user_code = source._has_paths, source._runs_user_code

    def fingerprint(self) -> Any:
        return self._source.fingerprint()

    def _list_input_files(self, index: int, planning: Planning) -> list[InputSplit]:
        return self._source._list_input_files(index, planning)

    @property
    def _split_capability(self) -> SplitCapability | None:
        return self._source._split_capability

    @property
    def _slice_capability(self) -> SliceCapability | None:
        return self._source._slice_capability

    @property
    def _schema_capability(self) -> SchemaCapability | None:
        return self._source._schema_capability

    def _split_identity(self, piece: InputSplit) -> Any:
        return self._source._split_identity(piece)

    def _input_file_version(self, piece: InputSplit) -> tuple[str, FileVersion] | None:
        return self._source._input_file_version(piece)

    def _source_identity(self) -> Any:
        return type(self), vars(self) | {"_source": self._source._source_identity()}


class Batches(Wrapper):
    def __init__(self, source: Source, size: int) -> None:
        if isinstance(size, bool) or not isinstance(size, int) or size < 1:
            raise ValueError(f"the size of a batch must be a positive int, not {size!r}")
        super().__init__(source)
        self._size = size

    def shards(self) -> Iterable[Any]:
        return self._source.shards()

    def records(self, shard: Any) -> Iterable[Any]:
        return in_lists(self._source.records(shard), self._size)

    def _limited_to(self, count: int) -> Source:
        return Batches(self._source._limited_to(count * self._size), self._size)

    def _read(self, piece: InputSplit, reject: Reject) -> Iterator[Batch]:
        return (batch for _, batch in self._read_all([piece], reject))

    def _read_all(self, pieces: Iterable[InputSplit], reject: Reject) -> Iterator[tuple[InputSplit, Batch]]:
        pending: list[Any] = []
        for piece, batch in self._source._read_all(pieces, reject):
            taken = 0
            while taken < len(batch.records):
                if not pending:
                    first, is_mixed = piece, False
                    place = partial(locate_first, batch.locate(taken)), partial(mark_of_first, batch.marks, taken)
                more = batch.records[taken : taken + self._size - len(pending)]
                pending += more
                taken, is_mixed = taken + len(more), is_mixed or batch.is_mixed or piece.path != first.path
                if len(pending) == self._size:
                    yield first, Batch([pending], *place, batch.done, is_mixed=is_mixed)
                    pending = []
        if pending:
            yield first, Batch([pending], *place, 1.0, is_mixed=is_mixed)


def locate_first(first: RecordLocation, index: int) -> RecordLocation:
    return first._replace(note=f"{first.note} or later in its batch".strip())


def mark_of_first(marks: Callable[[], Sequence[Any]], index: int) -> list[Any]:
    return [marks()[index]]
