"""Parquet parts that all have one schema.

Types are inferred from values, and a later value can widen them: None, then an int, then a float.
So a part's batches wait in a temporary file until its schema is known, and a part that is narrower
than the others, such as an empty one, is written again before it is published.
"""

import json
import pickle
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import reduce
from typing import Any, BinaryIO

import pyarrow
from pyarrow.parquet import ParquetFile, ParquetWriter

from .._os.overflow import Overflow
from .._store import files, streams
from .._values import arrow, kinds
from .._values.kinds import Kind
from ..errors import StorageError
from ._sink import unwritable

_BATCH_BYTES, _BATCH_ROWS, _GROUP_BYTES = 1 << 20, 4096, 16 << 20
_NO_ROWS = Kind("dict", parts={"key": kinds.NULL, "value": kinds.NULL})
_NOTE = b"mapreduce.kind"  # in a part's metadata: what its values were, which its schema does not fully say
_ADVICE = "Give each column one type, or use write.jsonl"


class Part:
    def __init__(self, file: BinaryIO, codec: str) -> None:
        self._file, self._codec = file, codec
        self._waiting = Overflow()
        self._kind = _NO_ROWS
        self._rows: list[dict[str, Any]] = []
        self._rows_in_batch = 1

    def write(self, key: Any, value: Any) -> None:
        try:
            self._rows.append({"key": kinds.captured(key), "value": kinds.captured(value)})
        except (TypeError, ValueError, OverflowError, RecursionError) as error:
            raise unwritable("write.parquet", key, error) from None
        if len(self._rows) >= self._rows_in_batch:
            self._set_aside()

    def _set_aside(self) -> None:
        rows = self._rows
        try:
            self._kind = kinds.merged(self._kind, kinds.kind_of(rows))
        except kinds.Misfit:
            self._blame_a_row()
            raise
        self._waiting.add(data := pickle.dumps(rows, 5))
        self._rows, self._rows_in_batch = [], min(_BATCH_ROWS, 4 * len(rows), 1 + _BATCH_BYTES * len(rows) // len(data))

    def _blame_a_row(self) -> None:
        kind = self._kind
        for row in self._rows:
            try:
                kind = kinds.merged(kind, kinds.kind_of([row]))
            except kinds.Misfit as misfit:
                why = f"the pairs do not fit one Parquet schema: {misfit}. {_ADVICE}"
                raise unwritable("write.parquet", row["key"], why, is_in_hand=False) from None

    def close(self) -> None:
        with self._waiting:
            if self._rows:
                self._set_aside()
            kind = arrow.settled(self._kind)
            _write(self._file, self._kind, self._codec, (_batch(pickle.loads(data), kind) for data in self._waiting))


def _batch(rows: list[Any], kind: Kind) -> Any:
    return pyarrow.RecordBatch.from_struct_array(arrow.to_array(rows, kind))


def _write(file: Any, kind: Kind, codec: str, batches: Iterable[Any]) -> None:
    schema = pyarrow.schema(list(arrow.type_of(arrow.settled(kind))))
    with ParquetWriter(file, schema, compression=codec, write_page_checksum=True) as writer:
        group: list[Any] = []
        size = 0
        for batch in batches:
            group.append(batch)
            size += batch.nbytes
            if size >= _GROUP_BYTES:
                writer.write_table(pyarrow.Table.from_batches(group, schema))
                group, size = [], 0
        if group:
            writer.write_table(pyarrow.Table.from_batches(group, schema))
        writer.add_key_value_metadata({_NOTE: json.dumps(kind)})


def reconcile(parts: Sequence[str], codec: str) -> None:
    found = []
    for part in parts:
        with streams.open_planned(part, files.stamp(part), end=0) as file:
            found.append(Kind.from_json(json.loads(ParquetFile(file).metadata.metadata[_NOTE])))
    try:
        widest = reduce(kinds.merged, found, _NO_ROWS)
    except kinds.Misfit as misfit:
        raise StorageError(f"the pairs do not fit one Parquet schema: {misfit}. {_ADVICE}") from None
    wanted = arrow.settled(widest)
    for part, kind in zip(parts, map(arrow.settled, found), strict=True):
        if arrow.type_of(kind) != arrow.type_of(wanted):
            with (
                streams.open_planned(part, files.stamp(part)) as file,
                files.creating(part + ".wider", "output", sync=True) as wider,
            ):
                _write(wider, widest, codec, _widened(ParquetFile(file), kind, wanted))
            files.store_of(part).move(wider.location, part)


def _widened(part: Any, kind: Kind, wanted: Kind) -> Iterator[Any]:
    for batch in part.iter_batches(_BATCH_ROWS):
        rows = batch.to_struct_array()
        if _has_same_shape(kind, wanted):
            with suppress(pyarrow.ArrowException):  # Arrow is quick, but lacks some casts
                rows = rows.cast(arrow.type_of(wanted))
        if rows.type != arrow.type_of(wanted):
            rows = arrow.to_array([arrow.recaptured(row, kind) for row in arrow.values_of(rows)], wanted)
        yield pyarrow.RecordBatch.from_struct_array(rows)


def _has_same_shape(kind: Kind, wanted: Kind) -> bool:
    if not kind.parts and not wanted.parts:
        return True
    alike = kind.name == wanted.name != "map" and list(kind.parts) == list(wanted.parts)
    return alike and all(map(_has_same_shape, kind.parts.values(), wanted.parts.values()))
