"""Keep the rows that a job gave, for the caller and for later jobs."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING, Any, NamedTuple

from .._encoding.runfile import Run
from .._native import loops
from .._os import user_code
from .._shuffle.ranges import KeyRange
from .._shuffle.stored_pairs import StoredPairs, open_pairs
from ..errors import DamagedRunError, InputError
from ..read._column_rows import ColumnRows
from ..read._location import RecordLocation
from ..read._source import Batch, InputSplit, ListingContext, Reject, Source, SplitCapability
from ..read._stored import EarlierResult
from .blocks import can_decode_columns, decode_columns
from .positions import NUMBER, ROW, can_add_positions

if TYPE_CHECKING:
    from .._api.result import Result
    from .._types.stated_columns import StatedColumns

_POSITION_BYTES = 6  # a stored pair's key is its position in its run


class StoredRows(NamedTuple):
    """The rows of a finished job, or the first of them. Each is the value of a pair of its Result."""

    result: "Result"
    pairs: StoredPairs
    counts: tuple[int, ...]  # of the rows that are wanted of each of those runs
    origin: str  # the words for the step that made them
    columns: "StatedColumns"

    @property
    def length(self) -> int:
        return sum(self.counts)

    def first(self, limit: int | None) -> "StoredRows":
        """Return at most so many of the rows."""
        if limit is None:
            return self
        counts = []
        for count in self.counts:
            counts.append(min(count, limit))
            limit -= counts[-1]
        return self._replace(counts=tuple(counts))

    def mergers(self) -> Iterator[loops.Merger]:
        """Yield the mergers whose values are the pairs, in order."""
        for run, count in zip(self.pairs.parts, self.counts, strict=True):
            if count:
                yield open_pairs((run,), self.pairs.classes, _key_range(0, count))

    def read_pairs(self) -> Iterator[tuple[Any, Any]]:
        """Yield the pairs. The generator refers to the Result, and so keeps its files from being removed."""
        for merger in self.mergers():
            while pairs := merger.next_batch():
                yield from pairs


def _key_range(first: int, stop: int) -> KeyRange:
    return first.to_bytes(_POSITION_BYTES), stop.to_bytes(_POSITION_BYTES)


def _positions_of(split: InputSplit) -> range:
    low, high = split.detail[1]
    return range(int.from_bytes(low), int.from_bytes(high))


class StoredSource(EarlierResult):
    """Reads stored rows. A split's `start` is the index, among all rows, of the first in its run."""

    _gives_pairs = False

    def __init__(self, rows: StoredRows, *, is_numbered: bool = False) -> None:
        """If it `is_numbered`, each row comes with its index, as `positions.py` describes."""
        super().__init__(rows.pairs, rows.result)
        self.rows = rows
        self._origin = rows.origin
        self._is_numbered = is_numbered

    def __getstate__(self) -> dict[str, object]:
        return super().__getstate__() | {"_origin": self._origin, "_is_numbered": self._is_numbered}

    def __repr__(self) -> str:
        return f"<the stored rows of {self._origin}>"

    def _source_identity(self) -> object:
        return super()._source_identity(), self._is_numbered

    def _split_identity(self, split: InputSplit) -> object:
        return f"{super()._split_identity(split)} {split.start if self._is_numbered else ''}"

    def _list_input_files(self, index: int, planning: ListingContext) -> list[InputSplit]:
        splits = []
        start = 0
        for run, count in zip(self.rows.pairs.parts, self.rows.counts, strict=True):
            if count:
                splits.append(_split_of(index, run, start, count))
            start += count
        return splits

    @property
    def _split_capability(self) -> SplitCapability:
        return SplitCapability(_split_by_rows)

    def _columns_at_hand(self) -> "StatedColumns":
        return self.rows.columns

    def _giving_columns(self) -> Source:
        columnar = object.__new__(type(self))  # since a copy would have only what a pickle does
        vars(columnar).update(vars(self), _gives_columns=True)
        return columnar

    def _read(self, split: InputSplit, reject: Reject) -> Iterator[Batch]:
        positions = _positions_of(split)
        first = positions.start
        for rows in user_code.iterate(self._read_rows(split), is_user=True):  # unpickling runs the user's classes
            marks, index = range(first, first + len(rows)), split.start + first
            records = _numbered(rows, index) if self._is_numbered else rows
            first = marks.stop
            done = (first - positions.start) / len(positions)
            yield Batch(records, partial(self._locate, index), partial(list, marks), done)

    def _read_rows(self, split: InputSplit) -> Iterator[Sequence[Any]]:
        runs, keys = split.detail
        codec = loops.Codec(self._classes)
        try:
            merger = open_pairs(runs, self._classes, keys)
            if not (self._gives_columns and can_decode_columns(split.weight)):
                while pairs := merger.next_batch():
                    yield [row for _, row in pairs]
                return
            while True:
                chunk, count = loops.next_pair_chunk(merger, True)
                if not count:
                    return
                _, columns = decode_columns(chunk, count, codec)
                if columns is None:
                    yield [row for _, row in loops.pairs_of_chunk(chunk, codec)]
                else:
                    yield ColumnRows(columns, count)
        except DamagedRunError as error:
            raise InputError(f"rows that were kept in scratch space are lost: {error}") from None

    def _locate(self, first: int, index: int) -> RecordLocation:
        return RecordLocation(None, note=f"row {first + index + 1} from {self._origin}")


def _numbered(rows: Sequence[Any], first: int) -> Sequence[Any]:
    numbers = range(first, first + len(rows))
    if isinstance(rows, ColumnRows) and can_add_positions(rows.columns):
        return ColumnRows({NUMBER: list(numbers)} | rows.columns, len(rows))
    return [{NUMBER: number, ROW: row} for number, row in zip(numbers, rows, strict=True)]


def _split_of(index: int, run: Run, start: int, count: int) -> InputSplit:
    detail = (run,), _key_range(0, count)
    return InputSplit(index, path=None, location="", start=start, end=0, weight=run.index_offset, detail=detail)


def _split_by_rows(whole: InputSplit, fractions: Sequence[float]) -> list[InputSplit]:
    count = len(_positions_of(whole))
    points = sorted({0, count, *(round(fraction * count) for fraction in fractions)})
    return [
        whole._replace(weight=whole.weight * (stop - first) // count, detail=(whole.detail[0], _key_range(first, stop)))
        for first, stop in pairwise(points)
    ]
