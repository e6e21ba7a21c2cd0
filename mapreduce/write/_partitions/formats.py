"""Read the schema of a part, in whichever format its table has."""

from ..._fs import files
from ...errors import MapReduceError, StorageError
from .._table.sinks import Table
from .kept_schema import KeptSchema


def read_schema(location: str, table: Table) -> KeptSchema:
    """Return what a part says about its table's columns. Raise StorageError if it is not of the table's format."""
    try:
        if table._format == "parquet":
            from .parquet_schema import read_footer

            return read_footer(location, table)
        from .text_schema import read_head

        return read_head(location, table)
    except MapReduceError:
        raise
    except Exception as error:  # each decompressor and parser has its own
        raise StorageError(
            f"cannot replace partitions of {table.directory}: its part {location} cannot be read as "
            f"{table._format}: {files.describe(error).rstrip('.')}. Repair that file, or move it away"
        ) from None
