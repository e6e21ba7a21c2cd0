"""Collect a job's skipped records, of which there may be more than would fit in memory as objects."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, starmap
from typing import TYPE_CHECKING, Any, BinaryIO, cast

from .._fs import files, names
from .._plan.messages import BadFile
from .._plan.outcomes import Outcome, Part, Skipped
from .._plan.packed_rows import PackedRows
from ..errors import redact
from ..read._location import RecordLocation

if TYPE_CHECKING:
    from ..write._sink import Sink
    from ..write._table.sinks import Table

_LONGEST_LIST = 10_000


class _SkippedRecords(Sequence[Skipped]):
    """A sequence that unpacks one chunk of its records at a time."""

    def __init__(self, rows: PackedRows) -> None:
        self.rows = rows
        self._starts = list(accumulate((count for count, _ in rows.chunks), initial=0))
        self._unpacked: tuple[int, list[Any]] = -1, []

    def __len__(self) -> int:
        return len(self.rows)

    def __iter__(self) -> Iterator[Skipped]:
        return starmap(Skipped, self.rows)

    def __getitem__(self, index: Any) -> Any:
        position = range(len(self))[index]
        if isinstance(position, range):
            return [self[one] for one in position]
        chunk = bisect_right(self._starts, position) - 1
        if chunk != self._unpacked[0]:
            self._unpacked = chunk, list(PackedRows.of_chunks([self.rows.chunks[chunk]]))
        return Skipped(*self._unpacked[1][position - self._starts[chunk]])

    def __repr__(self) -> str:
        return f"<{len(self):,} skipped records>"


def collect(bad_files: Iterable[BadFile], outcomes: Iterable[Outcome]) -> Sequence[Skipped]:
    """Return the value of `Result.skipped`: the bad files, and then each task's records. A short one is a list."""
    of_files = PackedRows(
        Skipped(redact(file.path), None, str(RecordLocation(file.path)), file.reason) for file in sorted(bad_files)
    )
    chunks = list(of_files.packed().chunks)
    for outcome in outcomes:
        chunks += outcome.skipped.chunks
    return _of_chunks(chunks)


def concatenate(sequences: Iterable[Sequence[Skipped]]) -> Sequence[Skipped]:
    """Return the skipped records of several jobs, one job after another."""
    chunks: list[tuple[int, bytes]] = []
    for records in sequences:
        rows = records.rows if isinstance(records, _SkippedRecords) else PackedRows(records).packed()
        chunks += rows.chunks
    return _of_chunks(chunks)


def write_table(records: Iterable[Skipped], table: "Sink", directory: str) -> Part:
    """Write skipped records as the one part of `skipped_output`, in its staging directory."""
    from ..write._table.assembly import SingleFileWriter

    with files.creating(names.skipped_part(directory), "skipped_output", sync=True) as file:
        writer = SingleFileWriter(cast("Table", table), cast(BinaryIO, file))
        for record in records:
            writer.write(None, {name: _writable(cell) for name, cell in record._asdict().items()})
        writer.close()
    return file.location, file.size, ""


def _writable(cell: object) -> object:
    """Escape the lone surrogates that stand for undecodable bytes, since no table could hold them."""
    return cell.encode("utf-8", "backslashreplace").decode() if isinstance(cell, str) else cell


def all_skipped_warning(input_names: Sequence[str | int], maps: Iterable[Outcome]) -> str | None:
    """Return a warning if a job has skipped every record of its input, or of one of its named inputs."""
    first_skipped: dict[str | None, tuple[str, str]] = {}
    with_good_records: set[str | None] = set()
    for outcome in maps:
        if outcome.records and not outcome.notes:  # it was cached by a job that skipped nothing
            return None
        for index, note in outcome.notes:
            label = input_names[index]
            name = label if isinstance(label, str) else None
            if note.get("has_good_record", True):
                with_good_records.add(name)
            elif note["first_skipped"]:
                first_skipped.setdefault(name, note["first_skipped"])
    for name, (place, reason) in first_skipped.items():
        if name not in with_good_records:
            which = "the input" if name is None else f"the input {name!r}"
            return f"every record of {which} was skipped. The first was {place}: {' '.join(reason.split())}"
    return None


def _of_chunks(chunks: list[tuple[int, bytes]]) -> Sequence[Skipped]:
    records = _SkippedRecords(PackedRows.of_chunks(chunks))
    return records if len(records) > _LONGEST_LIST else list(records)
