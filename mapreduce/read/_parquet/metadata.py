"""Answer questions about a Parquet file from its footer. Each `parquet` is an open `pyarrow.parquet.ParquetFile`."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from typing import Any

from .._splits import InputSplit

# pyarrow can read a column as a dictionary only if its pages have these encodings. The last two are of its levels.
_DICTIONARY_READABLE = frozenset(("PLAIN", "PLAIN_DICTIONARY", "RLE_DICTIONARY", "RLE", "BIT_PACKED"))
_LEAST_PLAIN_BYTES = 4  # that a text takes outside a dictionary


def row_group_starts(parquet: Any) -> list[int]:
    """Return the index of each row group's first row, followed by the number of rows."""
    sizes = (parquet.metadata.row_group(number).num_rows for number in range(parquet.num_row_groups))
    return list(accumulate(sizes, initial=0))


def row_groups_of(split: InputSplit, starts: list[int]) -> range:
    """Return the numbers of the row groups that a split reads.

    The split's range of the file's bytes stands for the same fraction of the file's rows. It reads the groups whose
    middle row is in that fraction.
    """
    size = split.detail.size
    return range(_row_groups_before(starts, split.start, size), _row_groups_before(starts, split.end, size))


def _row_groups_before(starts: list[int], offset: int, size: int) -> int:
    """Count the groups whose middle row is before `offset / size` of all rows. Both sides are scaled to stay ints."""
    middles = [(start + end) * size for start, end in pairwise(starts)]
    if offset == size:
        return len(middles)
    return bisect_left(middles, 2 * offset * starts[-1])


def selectors(path: list[str]) -> Iterator[str]:
    """Yield the names by which `columns` selects a leaf. A dot within one field's name separates nothing."""
    return accumulate(path, lambda parent, name: f"{parent}.{name}")


def leaves_of(parquet: Any, columns: Sequence[str] | None) -> list[int]:
    """Return the indexes of the leaves that these names select. None selects all."""
    paths = parquet.reader.column_paths
    if columns is None:
        return list(range(len(paths)))
    chosen = set(columns)
    return [index for index, path in enumerate(paths) if not chosen.isdisjoint(selectors(path))]


def int96_roots(parquet: Any) -> set[str]:
    """Return the top-level columns that have INT96 times in them."""
    leaves = zip(parquet.reader.column_paths, parquet.schema, strict=True)
    return {path[0] for path, leaf in leaves if leaf.physical_type == "INT96"}


def range_indexes(parquet: Any) -> dict[str, range]:
    """Return the named columns that pandas kept in its metadata alone, which it does for an index that is a range."""
    indexes = (parquet.schema_arrow.pandas_metadata or {}).get("index_columns", ())
    ranges = {
        index["name"]: range(index["start"], index["stop"], index["step"])
        for index in indexes
        if isinstance(index, dict)
    }
    return {
        name: numbers
        for name, numbers in ranges.items()
        if len(numbers) == parquet.metadata.num_rows and name not in (None, *parquet.schema_arrow.names)
    }


def repetitive_text_columns(parquet: Any, group_numbers: range, leaves: list[int], batch_rows: int) -> list[str]:
    """Return which of these leaves to read as dictionaries in these row groups, so that each text is made only once."""
    if not group_numbers:
        return []
    groups = list(map(parquet.metadata.row_group, group_numbers))
    return [
        column.path
        for index, column in zip(leaves, map(parquet.schema.column, leaves), strict=True)
        if column.logical_type.type == "STRING"
        and column.path == column.name
        and _have_small_dictionaries([group.column(index) for group in groups], batch_rows)
    ]


def _have_small_dictionaries(chunks: list[Any], batch_rows: int) -> bool:
    """Return whether a column's chunks are stored as codes, with dictionaries that each batch can afford to copy."""
    stored_bytes = sum(chunk.total_uncompressed_size for chunk in chunks)
    if stored_bytes >= _LEAST_PLAIN_BYTES * sum(chunk.num_values for chunk in chunks):
        return False
    return all(
        _DICTIONARY_READABLE.issuperset(chunk.encodings) and _dictionary_bytes(chunk) < 2 * batch_rows
        for chunk in chunks
    )


def _dictionary_bytes(chunk: Any) -> int:
    """Return the compressed size of a chunk's dictionary, which is its first page."""
    return int(chunk.data_page_offset - chunk.dictionary_page_offset) if chunk.dictionary_page_offset else 0
