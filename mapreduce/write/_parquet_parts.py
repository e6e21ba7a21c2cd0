"""Parquet parts that all have one schema.

Types are inferred from values, and a later value can widen them: None, then an int, then a float.
So a part's batches wait in a temporary file until its schema is known, and a part that is narrower
than the others, such as an empty one, is written again before it is published.
"""

import copy
import dataclasses
import datetime
import enum
import pickle
from collections.abc import Iterable, Sequence
from typing import Any, BinaryIO

from .._store import files, streams
from ..errors import StorageError

_BATCH_BYTES, _BATCH_ROWS, _GROUP_BYTES = 1 << 20, 4096, 16 << 20
_SCALARS = frozenset((str, int, float, bool, bytes, type(None)))


def reconcile(parts: Sequence[str], codec: str) -> None:
    import pyarrow
    from pyarrow.parquet import ParquetFile

    schemas = []
    for part in parts:
        with streams.open_planned(part, files.stamp(part), end=0) as file:
            schemas.append(ParquetFile(file).schema_arrow)
    try:
        widest = _widest(schemas)
        for part in (part for part, schema in zip(parts, schemas, strict=True) if schema != widest):
            wider = files.NewFile(part + ".wider", "output", sync=True)
            with streams.open_planned(part, files.stamp(part)) as file:
                _write(wider, widest, codec, ParquetFile(file).iter_batches(_BATCH_ROWS))
            wider.finish()
            files.store_of(part).move(wider.location, part)
    except pyarrow.ArrowException as error:
        raise StorageError(f"the pairs do not fit one Parquet schema: {error}") from None


def _widest(schemas: list[Any]) -> Any:
    import pyarrow

    empty = pyarrow.schema([("key", pyarrow.null()), ("value", pyarrow.null())])
    unified = pyarrow.unify_schemas([empty, *schemas], promote_options="permissive")
    return pyarrow.schema([field.with_type(_with_wide_decimals(field.type)) for field in unified])


def _with_wide_decimals(kind: Any) -> Any:
    """Arrow casts an integer only to a decimal that has room for any."""
    import pyarrow

    if pyarrow.types.is_decimal128(kind):
        return pyarrow.decimal128(38, kind.scale)
    if pyarrow.types.is_struct(kind):
        return pyarrow.struct([field.with_type(_with_wide_decimals(field.type)) for field in kind])
    if pyarrow.types.is_list(kind):
        return pyarrow.list_(kind.value_field.with_type(_with_wide_decimals(kind.value_type)))
    return kind


def _write(file: Any, schema: Any, codec: str, batches: Iterable[Any]) -> None:
    import pyarrow
    from pyarrow.parquet import ParquetWriter

    with ParquetWriter(file, schema, compression=codec) as writer:
        group: list[Any] = []
        size = 0
        for batch in batches:
            group.append(pyarrow.Table.from_batches([batch]).cast(schema))
            size += batch.nbytes
            if size >= _GROUP_BYTES:
                writer.write_table(pyarrow.concat_tables(group))
                group, size = [], 0
        if group:
            writer.write_table(pyarrow.concat_tables(group))


def _captured(value: Any) -> Any:
    """A copy that Arrow can convert."""
    if type(value) in _SCALARS:
        return value
    if isinstance(value, enum.Enum):
        return _captured(value.value)
    if isinstance(value, dict):
        return {name: _captured(item) for name, item in value.items()} or None  # Parquet has no empty struct
    if isinstance(value, datetime.datetime) and value.tzinfo:
        return value.astimezone(datetime.UTC)  # a column has one zone
    if hasattr(value, "_asdict"):
        return _captured(value._asdict())
    if isinstance(value, list | tuple):
        return [_captured(item) for item in value]
    if dataclasses.is_dataclass(value):
        return {field.name: _captured(getattr(value, field.name)) for field in dataclasses.fields(value)}
    return copy.copy(value)


class Part:
    def __init__(self, file: BinaryIO, codec: str) -> None:
        import tempfile

        from .._os.cleanup.scratch import default_parent

        self._file, self._codec = file, codec
        self._waiting = tempfile.TemporaryFile(dir=default_parent())
        self._batches = 0
        self._schema = _widest([])
        self._keys: list[Any] = []
        self._values: list[Any] = []
        self._rows_in_batch = 1

    def write(self, key: Any, value: Any) -> None:
        key, value = _captured(key), _captured(value)
        self._keys.append(key)
        self._values.append(value)
        if len(self._keys) >= self._rows_in_batch:
            self._set_aside()

    def _set_aside(self) -> None:
        import pyarrow

        try:
            batch = pyarrow.record_batch({"key": self._keys, "value": self._values})
            self._schema = _widest([self._schema, batch.schema])
        except (pyarrow.ArrowException, OverflowError) as error:
            raise TypeError(
                f"the pairs do not fit one Parquet schema: {error}. For mixed fields, use a dict or named tuple"
            ) from None
        pickle.dump(batch, self._waiting)
        self._batches += 1
        self._rows_in_batch = min(_BATCH_ROWS, 4 * len(batch), 1 + _BATCH_BYTES * len(batch) // (1 + batch.nbytes))
        self._keys, self._values = [], []

    def close(self) -> None:
        with self._waiting:
            if self._keys:
                self._set_aside()
            self._waiting.seek(0)
            _write(
                self._file,
                self._schema,
                self._codec,
                (pickle.load(self._waiting) for _ in range(self._batches)),
            )
