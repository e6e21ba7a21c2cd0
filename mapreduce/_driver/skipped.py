"""A job's skipped records, of which there may be more than would fit in memory as objects."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, starmap
from typing import Any

from .._plan.messages import BadFile
from .._plan.outcomes import Outcome, Skipped
from .._plan.packed_rows import PackedRows
from ..errors import redact
from ..read._location import RecordLocation

_LONGEST_LIST = 10_000


class _Packed(Sequence[Skipped]):
    def __init__(self, rows: PackedRows) -> None:
        self._rows = rows
        self._starts = list(accumulate((count for count, _ in rows.chunks), initial=0))
        self._open: tuple[int, list[Any]] = -1, []

    def __len__(self) -> int:
        return len(self._rows)

    def __iter__(self) -> Iterator[Skipped]:
        return starmap(Skipped, self._rows)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(at := range(len(self))[index], range):
            return [self[one] for one in at]
        if (chunk := bisect_right(self._starts, at) - 1) != self._open[0]:
            self._open = chunk, list(PackedRows.of_chunks([self._rows.chunks[chunk]]))
        return Skipped(*self._open[1][at - self._starts[chunk]])

    def __repr__(self) -> str:
        return f"<{len(self):,} skipped records>"


def collect(bad_files: Iterable[BadFile], outcomes: Iterable[Outcome]) -> Sequence[Skipped]:
    files = PackedRows(
        Skipped(redact(it.path), None, str(RecordLocation(it.path)), it.reason) for it in sorted(bad_files)
    ).packed()
    records = _Packed(
        PackedRows.of_chunks(chunk for rows in (files, *(o.skipped for o in outcomes)) for chunk in rows.chunks)
    )
    return records if len(records) > _LONGEST_LIST else list(records)
