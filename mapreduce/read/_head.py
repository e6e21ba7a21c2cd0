"""The first records of another source."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from .._checks import required_count
from .._fs.base import FileVersion
from ..errors import BadFileError, CallbackError, FetchError, MapReduceError
from ._batches import Wrapper
from ._location import RecordLocation
from ._source import (
    ArrowCapability,
    Batch,
    InputSplit,
    Planning,
    Reject,
    SchemaCapability,
    SliceCapability,
    Source,
    SplitCapability,
)


class Head(Wrapper):
    """The caller counts records, to find the files that it takes. A piece's `detail` is one, and the most to read."""

    def __init__(self, source: Source, count: int) -> None:
        self._count = required_count("the number of records", count, 0)
        super().__init__(source._limited_to(self._count))
        self._gives_pairs = source._gives_pairs

    def _list_input_files(self, index: int, planning: Planning) -> list[InputSplit]:
        return self._first_pieces(self._source._list_input_files(index, planning))

    def _first_pieces(self, wholes: list[InputSplit]) -> list[InputSplit]:
        pieces, left = [], self._count
        for whole in wholes:
            if not left:
                break
            pieces.append(piece := whole._replace(detail=(whole, left)))
            try:
                left -= sum(map(self._length, self._read(piece, lambda *bad: None)))
            except BadFileError:  # its task fails on it, or passes over it
                continue
            except FetchError:  # its task might succeed, and the later files would then be missing
                raise
            except (MapReduceError, CallbackError):  # its task says more
                break
        return pieces

    @property
    def _split_capability(self) -> SplitCapability | None:
        return None

    @property
    def _slice_capability(self) -> SliceCapability | None:
        return None

    @property
    def _schema_capability(self) -> SchemaCapability | None:
        inner = self._source._schema_capability
        if inner is None:
            return None
        return SchemaCapability(
            is_needed=inner.is_needed,
            infer=lambda piece: inner.infer(piece.detail[0]),
            merge=inner.merge,
            identity=inner.identity,
            reads_records=inner.reads_records,
        )

    def _split_identity(self, piece: InputSplit) -> Any:
        return self._source._split_identity(piece.detail[0]), piece.detail[1]

    def _input_file_version(self, piece: InputSplit) -> tuple[str, FileVersion] | None:
        return self._source._input_file_version(piece.detail[0])

    def _map_error_hint(self, piece: InputSplit) -> str:
        return self._source._map_error_hint(piece.detail[0])

    def _with_text_columns(self, columns: Sequence[str]) -> Source:
        return Head(self._source._with_text_columns(columns), self._count)

    @property
    def _arrow_capability(self) -> ArrowCapability | None:
        inner = self._source._arrow_capability
        if inner is None:
            return None
        return ArrowCapability(lambda piece: inner.schema(piece.detail[0]), self._read_arrow)

    def _read_arrow(self, piece: InputSplit, reject: Reject) -> Iterator[Batch]:
        return in_record_batches(self)._read(piece, reject) if piece.detail[1] else iter(())

    def _source_batches(self, whole: InputSplit, reject: Reject) -> Iterator[Batch]:
        return self._source._read(whole, reject)

    def _length(self, batch: Batch) -> int:
        return len(batch.records)

    def _shortened(self, batch: Batch, count: int) -> Batch:
        return batch._replace(records=batch.records[:count], marks=partial(_first_marks, batch, count))

    def _read(self, piece: InputSplit, reject: Reject) -> Iterator[Batch]:
        whole, left = piece.detail
        rejected: list[tuple[RecordLocation, str, str | None]] = []  # which may lie beyond the last record
        for batch in self._source_batches(whole._replace(types=piece.types), lambda *bad: rejected.append(bad)):
            last = batch.locate(left - 1).line if self._length(batch) >= left else None
            for bad in rejected:
                if last is None or (bad[0].line or 0) < last:
                    reject(*bad)
            rejected.clear()
            yield self._shortened(batch, left)
            if (left := left - self._length(batch)) <= 0:
                return
        for bad in rejected:
            reject(*bad)


class _HeadOfRecordBatches(Head):
    """The first rows of a source that makes its own Arrow batches, with the schema that all of its files have.

    A file past the last row stays as an empty piece, so that the survey of schemas still sees it.
    """

    def _first_pieces(self, wholes: list[InputSplit]) -> list[InputSplit]:
        pieces = super()._first_pieces(wholes)
        unread = (whole._replace(end=whole.start, weight=0) for whole in wholes[len(pieces) :])
        return pieces + [whole._replace(detail=(whole, 0)) for whole in unread]

    def _source_batches(self, whole: InputSplit, reject: Reject) -> Iterator[Batch]:
        arrow = self._source._arrow_capability
        assert arrow is not None
        return arrow.read(whole, reject)

    def _length(self, batch: Batch) -> int:
        return len(batch.records[0])

    def _shortened(self, batch: Batch, count: int) -> Batch:
        return batch._replace(records=[batch.records[0].slice(0, count)])


def in_record_batches(source: Source) -> Source:
    """Prepare a source that has its own schema for `_record_batches`: a head must count the rows of those."""
    if isinstance(source, Head):
        return _HeadOfRecordBatches(in_record_batches(source._source), source._count)
    return source


def _first_marks(batch: Batch, count: int) -> Any:
    return batch.marks()[:count]
