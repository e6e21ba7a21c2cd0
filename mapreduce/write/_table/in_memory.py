"""Hand a Result's pairs to other libraries, as the Arrow table that `write.table` would write as Parquet."""

import weakref
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, starmap
from typing import Any

import pyarrow

from ..._encoding.class_table import ClassTable
from ..._native import loops
from ..._os.overflow import OverflowFile
from ..._threads import in_threads
from ..._types.stated_columns import StatedColumns
from ..._types.tables import TableBuilder
from .._sink import CONVERSION_ERRORS
from .arrays import array_of_packed
from .column_batch import ColumnBatch
from .final_columns import resolve_columns
from .sinks import Table
from .staging import RowStager

_DECODING_THREADS = 1  # more would only wait for the one that reads


def _sink(key: object, value: str | Sequence[str]) -> Table:
    sink = Table("the table", "parquet", key=key, value=value)
    sink._label = "Result.to_arrow"
    return sink


def _add_pairs(stager: RowStager, merger: loops.Merger) -> None:
    """Stage all of a merger's pairs. Chunks of pairs that are alike are decoded as columns, on another thread."""
    if loops.PairColumns is None:
        _add_each(stager, chain.from_iterable(iter(merger.next_batch, [])))
        return
    chunks = iter(partial(loops.next_pair_chunk, merger, are_pairs=True), (b"", 0))
    for decoded in in_threads(lambda chunk: loops.PairColumns(*chunk), chunks, _DECODING_THREADS):
        columns = decoded.columns(merger.codec, array_of_packed)
        if columns is None or not _try_columns(stager, columns, decoded.count):
            _add_each(stager, loops.pairs_of_chunk(decoded.encoded, merger.codec))


def _try_columns(stager: RowStager, columns: tuple[Any, Any], count: int) -> bool:
    try:
        return stager.write_columns(*columns, count)
    except CONVERSION_ERRORS:  # Arrow refuses text with half a surrogate pair, and a row's error will explain it
        return False


def _add_each(stager: RowStager, pairs: Iterable[tuple[Any, Any]]) -> None:
    deque(starmap(stager.collector.add, pairs), maxlen=0)  # a loop over the pairs that runs in C


def _stage(
    mergers: Iterable[loops.Merger], store: Callable[[Any], object], sink: Table, stated: StatedColumns | None
) -> TableBuilder:
    """Give each staged batch to `store`, and return the builder that gives the batches their final types."""
    stager = RowStager(sink, loops.Codec(ClassTable()), lambda batch, labels: store(batch))
    for merger in mergers:
        _add_pairs(stager, merger)
    stager.collector.finish()
    columns = resolve_columns(sink, [stager.summary()], row_count=0, stated=stated)  # Arrow has no limit on rows
    return TableBuilder(columns, {})


def to_arrow_table(
    mergers: Iterable[loops.Merger], key: object, value: str | Sequence[str], stated: StatedColumns | None = None
) -> Any:
    """Return the mergers' pairs as a pyarrow Table, given the `key` and `value` options of `write.table`."""
    batches: list[ColumnBatch] = []
    builder = _stage(mergers, batches.append, _sink(key, value), stated)
    if not batches:
        batches.append(ColumnBatch({}, 0))  # which carries the schema
    return pyarrow.concat_tables([builder.table_of_columns(batch.columns, len(batch)) for batch in batches])


def to_data_frame(table: Any) -> Any:
    """Return a pyarrow Table as a pandas DataFrame. Ints among nulls stay ints, where pyarrow would make floats."""
    import pandas  # type: ignore[import-untyped]

    frame = table.to_pandas(integer_object_nulls=True)
    for name, column in zip(table.schema.names, table.columns, strict=True):
        if pyarrow.types.is_integer(column.type) and column.null_count:
            dtype = pandas.api.types.pandas_dtype(str(column.type).replace("u", "U").replace("i", "I"))
            frame[name] = dtype.__from_arrow__(column)
    return frame


class StagedTable:
    """Keeps a table's batches in a temporary file, from which it can be streamed in little memory."""

    def __init__(self, mergers: Iterable[loops.Merger], key: object = ..., stated: StatedColumns | None = None) -> None:
        batches = self._batches = OverflowFile()
        weakref.finalize(self, batches.clear)
        self._builder = _stage(mergers, lambda batch: batches.add(batch.to_bytes()), _sink(key, "value"), stated)

    def reader(self) -> Any:
        """Return a new pyarrow RecordBatchReader of all rows."""
        return pyarrow.RecordBatchReader.from_batches(self._builder.schema, self._record_batches())

    def _record_batches(self) -> Iterator[Any]:
        for batch in map(ColumnBatch.from_bytes, self._batches):
            yield from self._builder.table_of_columns(batch.columns, len(batch)).to_batches()
