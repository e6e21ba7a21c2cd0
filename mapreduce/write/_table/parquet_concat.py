"""Join Parquet files of one schema into one, without decoding their pages.

A file is `PAR1`, its row groups, a footer, the footer's length in four bytes, and `PAR1` again. Row groups do not say
where they are, so they can be copied as they stand. The new footer lists them all, with their offsets moved. pyarrow
can merge footers, but cannot change an offset.
"""

from collections.abc import Sequence

from ..._encoding import thrift
from ..._fs import files

_MAGIC = b"PAR1"
_TAIL_BYTES = 8
_COPY_BYTES = 4 << 20

# The numbers of fields in parquet.thrift, by struct.
_FILE_ROWS, _FILE_ROW_GROUPS = 3, 4
_GROUP_CHUNKS, _GROUP_OFFSETS, _GROUP_ORDINAL = 1, (5,), 7
_CHUNK_OFFSETS, _CHUNK_METADATA = (2,), 3
_METADATA_OFFSETS = 9, 10, 11  # of the first data page, index page and dictionary page


def concatenate_files(sources: Sequence[tuple[str, int]], file: files.NewFile) -> None:
    """Write one file with the rows of some others, given their paths and sizes. They may have no page index."""
    row_groups = []
    rows = 0
    file.write(_MAGIC)
    for path, size in sources:
        footer_end = size - _TAIL_BYTES
        footer_start = footer_end - int.from_bytes(files.read_range(path, footer_end, footer_end + 4), "little")
        footer = thrift.Reader(files.read_range(path, footer_start, footer_end)).struct()
        rows += footer[_FILE_ROWS][1]
        for row_group in _items(footer, _FILE_ROW_GROUPS):
            _move_row_group(row_group, file.size - len(_MAGIC))
            row_groups.append(thrift.encode(row_group))
        for start in range(len(_MAGIC), footer_start, _COPY_BYTES):
            file.write(files.read_range(path, start, min(start + _COPY_BYTES, footer_start)))
    footer[_FILE_ROWS] = thrift.I64, rows
    footer[_FILE_ROW_GROUPS] = thrift.LIST, (thrift.STRUCT, row_groups)
    encoded = thrift.encode(footer)
    file.write(encoded + len(encoded).to_bytes(4, "little") + _MAGIC)


def _items(struct: thrift.Struct, field: int) -> list[thrift.Struct]:
    _, (_, items) = struct[field]
    return list(items)


def _move_row_group(row_group: thrift.Struct, distance: int) -> None:
    row_group.pop(_GROUP_ORDINAL, None)  # only an encrypted file needs it
    _move(row_group, _GROUP_OFFSETS, distance)
    for chunk in _items(row_group, _GROUP_CHUNKS):
        _move(chunk, _CHUNK_OFFSETS, distance)
        _move(chunk[_CHUNK_METADATA][1], _METADATA_OFFSETS, distance)


def _move(struct: thrift.Struct, fields: Sequence[int], distance: int) -> None:
    """Add a distance to the offsets in these fields. One that is absent or 0 points nowhere, and stays so."""
    for field in fields:
        wire_type, offset = struct.get(field, (thrift.I64, 0))
        if offset:
            struct[field] = wire_type, offset + distance
