"""The source behind `read.head`, which has the first records of another source."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING

from .._checks import required_count
from .._fs.base import FileVersion
from ..errors import BadFileError, CallbackError, FetchError, MapReduceError
from ._location import RecordLocation
from ._source import ArrowCapability, SchemaCapability, Source, WrapperSource
from ._splits import Batch, InputSplit, ListingContext, Reject, ignore_bad_record

if TYPE_CHECKING:
    from .._types.schema import DeclaredType
    from .._types.stated_columns import StatedColumns


class Head(WrapperSource):
    """Reads the first records of another source.

    The caller counts records, to find the files that are needed. A split's `detail` is a pair: one of the inner
    source's input files, and the most records to read from it. A file is neither split nor sliced.
    """

    def __init__(self, source: Source, count: int) -> None:
        self._count = required_count("the number of records", count, 0)
        super().__init__(source._limited_to(self._count))
        self._gives_pairs = source._gives_pairs

    def _list_input_files(self, index: int, planning: ListingContext) -> list[InputSplit]:
        input_files = self._source._list_input_files(index, planning)
        splits = self._first_files(input_files)
        if self._needs_all_files:  # a file past the last record stays as an empty split, for schema inference
            splits += [later._replace(weight=0, detail=(later, 0)) for later in input_files[len(splits) :]]
        return splits

    @property
    def _needs_all_files(self) -> bool:
        inference = self._source._schema_capability
        return inference is not None and inference.needs_all_files

    def _first_files(self, input_files: list[InputSplit]) -> list[InputSplit]:
        """Return a split for each of the inner source's files, up to the one that has the last record."""
        splits = []
        remaining = self._count
        for input_file in input_files:
            if not remaining:
                break
            split = input_file._replace(detail=(input_file, remaining))
            splits.append(split)
            try:
                remaining -= sum(map(self._count_in, self._read(split, ignore_bad_record)))
            except BadFileError:  # its task will fail on it, or skip it
                continue
            except FetchError:  # its task might succeed, and the later files would then be missing
                raise
            except (MapReduceError, CallbackError):  # its task will fail too, with a better message
                break
        return splits

    def _read(self, split: InputSplit, reject: Reject) -> Iterator[Batch]:
        input_file, remaining = split.detail
        if not remaining:
            return
        # Bad records wait here until it is known that they do not lie beyond the last record that is wanted.
        rejected: list[tuple[RecordLocation, str, str | None]] = []
        for batch in self._read_inner(input_file._replace(types=split.types), lambda *bad: rejected.append(bad)):
            last_line = None
            if self._count_in(batch) >= remaining:
                last_line = batch.locate(remaining - 1).line
            for location, reason, text in rejected:
                if last_line is None or (location.line or 0) < last_line:
                    reject(location, reason, text)
            rejected.clear()
            yield self._truncated(batch, remaining)
            remaining -= self._count_in(batch)
            if remaining <= 0:
                return
        for location, reason, text in rejected:
            reject(location, reason, text)

    def _read_inner(self, input_file: InputSplit, reject: Reject) -> Iterator[Batch]:
        return self._source._read(input_file, reject)

    def _count_in(self, batch: Batch) -> int:
        """Return how much of the head's count a batch uses up."""
        return len(batch.records)

    def _truncated(self, batch: Batch, count: int) -> Batch:
        return batch._replace(records=batch.records[:count], marks=partial(_first_marks, batch, count))

    def _map_error_hint(self, split: InputSplit) -> str:
        return self._source._map_error_hint(_inner_file(split))

    def _split_identity(self, split: InputSplit) -> object:
        input_file, count = split.detail
        return self._source._split_identity(input_file), count

    def _input_file_version(self, split: InputSplit) -> tuple[str, FileVersion] | None:
        return self._source._input_file_version(_inner_file(split))

    def _columns_at_hand(self) -> "StatedColumns | None":
        return self._source._columns_at_hand()

    def _building_only(self, fields: frozenset[str]) -> Source:
        return self._around(self._source._building_only(fields))

    def _with_schema(self, declared: Mapping[str, "DeclaredType"]) -> Source:
        return self._around(self._source._with_schema(declared))

    @property
    def _split_capability(self) -> None:
        return None

    @property
    def _slice_capability(self) -> None:
        return None

    @property
    def _schema_capability(self) -> SchemaCapability | None:
        return _over_inner_files(self._source._schema_capability)

    @property
    def _arrow_capability(self) -> ArrowCapability | None:
        inner = self._source._arrow_capability
        if inner is None:
            return None
        return ArrowCapability(
            schema=lambda split: inner.schema(_inner_file(split)),
            read=self._read_arrow,
            inference=_over_inner_files(inner.inference),
            follows_schema=inner.follows_schema,
        )

    def _read_arrow(self, split: InputSplit, reject: Reject) -> Iterator[Batch]:
        return counting_arrow_rows(self)._read(split, reject)


class _ArrowHead(Head):
    """Reads the first rows of a source's Arrow batches, with the schema that all of the source's files have."""

    @property
    def _needs_all_files(self) -> bool:
        return True

    def _read_inner(self, input_file: InputSplit, reject: Reject) -> Iterator[Batch]:
        arrow = self._source._arrow_capability
        assert arrow is not None
        return arrow.read(input_file, reject)

    def _count_in(self, batch: Batch) -> int:
        return len(batch.records[0])

    def _truncated(self, batch: Batch, count: int) -> Batch:
        return batch._replace(records=[batch.records[0].slice(0, count)])


def counting_arrow_rows(source: Source) -> Source:
    """Prepare a source to be read through its Arrow capability. A head must then count the rows of Arrow batches."""
    if isinstance(source, Head):
        return _ArrowHead(counting_arrow_rows(source._source), source._count)
    return source


def _over_inner_files(inner: SchemaCapability | None) -> SchemaCapability | None:
    """Return the inner source's schema inference, for the splits of a head."""
    if inner is None:
        return None
    return SchemaCapability(
        is_needed=inner.is_needed,
        infer=lambda split: inner.infer(_inner_file(split)),
        merge=inner.merge,
        identity=inner.identity,
        reads_records=inner.reads_records,
        needs_all_files=inner.needs_all_files,
        remarks=inner.remarks,
    )


def _inner_file(split: InputSplit) -> InputSplit:
    """Return the inner source's input file that a head's split stands for."""
    input_file: InputSplit = split.detail[0]
    return input_file


def _first_marks(batch: Batch, count: int) -> Sequence[object]:
    return batch.marks()[:count]
