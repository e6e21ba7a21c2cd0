"""Sources: what a job reads, and what a record is.

`paths` is a file, directory, glob or URL, `"-"` for standard input, or a list of these. Compressed
files are decompressed as they are read, and a .tar or .zip file is read as a directory.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

from ._batches import Batches
from ._csv.dialect import DEFAULT_QUOTE, Dialect
from ._files import FileNames, Paths
from ._frames import is_frame
from ._lines import Chunks, JsonLinesSource, LinesSource, WholeFiles
from ._source import Source
from ._stored import Items, as_source

ACTIVITY = "reading"  # for the report

__all__ = [
    "Source",
    "batches",
    "chunks",
    "columns",
    "csv",
    "files",
    "head",
    "items",
    "jsonl",
    "lines",
    "parquet",
    "paths",
]


def lines(paths: Paths, encoding: str | None = "utf-8", errors: str = "strict", newline: str | None = None) -> Source:
    r"""A record is a line without its end; bytes if `encoding` is None. With `newline="\n"`, nothing else ends one."""
    return LinesSource(paths, encoding, errors, newline)


def chunks(paths: Paths, encoding: str | None = "utf-8", errors: str = "strict", newline: str | None = None) -> Source:
    r"""A record is a block of whole lines, as one string, with every line end made `\n`.

    With `newline="\n"`, nothing else ends a line, and carriage returns stay as they are.
    """
    return Chunks(paths, encoding, errors, newline)


def files(paths: Paths, encoding: str | None = "utf-8", errors: str = "strict") -> Source:
    """A record is a whole file, held in memory."""
    return WholeFiles(paths, encoding, errors)


def paths(paths: Paths) -> Source:
    """A record is a file's path, for a map that opens the file itself."""
    return FileNames(paths)


def csv(
    paths: Paths,
    delimiter: str | None = None,
    header: bool = True,
    skip_rows: int = 0,
    encoding: str = "utf-8",
    errors: str = "strict",
    *,
    columns: Sequence[str | int] | None = None,
    types: Mapping[Any, Callable[[str], Any] | Literal["infer"]] | Literal["infer"] | None = None,
    names: Sequence[str] | None = None,
    null: str | Sequence[str] = (),
    decimal: str | None = None,
    thousands: str | None = None,
    formats: Mapping[Any, str] | None = None,
    quote: str | None = DEFAULT_QUOTE,
    escape: str | None = None,
    comment: str | None = None,
) -> Source:
    """A record is a row: a dict or, with `header=False`, a list.

    `columns` chooses some. Cells are text, unless `types` gives a column a converter, such as `int`, `Decimal`,
    `date` or any function; an empty cell is then None, though with `str` a quoted one is empty text.
    `types="infer"` gives each column the narrowest type that holds all of its values unchanged, and the key `...`
    stands for all other columns. `names` are for a file with no header; without them, columns go by index.

    In typed columns, the texts in `null` are None, numbers have the `decimal` and `thousands` marks, and `formats` has
    the `strptime` format of each column of dates or times that is not in ISO 8601. Without `decimal` the mark is a
    point, but `1.250` is not inferred to be a float in a file that may have decimal commas.

    Each file's delimiter is worked out unless it is given. `skip_rows` lines are dropped from the top.
    `quote=None` is for files with no quoting. `escape` takes the character after it as it is. A row that
    starts with `comment` is skipped.
    """
    from ._csv.source import Csv  # imported late, since every worker imports this module
    from ._spelling import checked_spelling

    if not isinstance(delimiter, str | None):
        raise TypeError(f"delimiter must be one character, or None to have it worked out; got {delimiter!r}")
    dialect = Dialect(delimiter or "", quote, escape, comment)
    return Csv(
        paths,
        dialect,
        header=header,
        skip_rows=skip_rows,
        encoding=encoding,
        errors=errors,
        columns=columns,
        types=types,
        names=names,
        spelling=checked_spelling(null, decimal, thousands),
        decimal_was_given=decimal is not None,
        formats=formats,
    )


def jsonl(paths: Paths, encoding: str = "utf-8", errors: str = "strict") -> Source:
    """A record is the JSON value on a line. Blank lines are skipped."""
    return JsonLinesSource(paths, encoding, errors)


def parquet(paths: Paths, columns: Sequence[str] | None = None) -> Source:
    """A record is a row, as a dict. Needs the `parquet` extra."""
    from ._parquet.source import Parquet

    return Parquet(paths, columns)


def items(iterable: Any) -> Source:
    """A record is an item, or a row of a data frame or Arrow table as a dict.

    Items are copied to scratch space as they come, so a generator may be long.
    """
    if is_frame(iterable):
        from ._frame_columns import frame_source

        return frame_source(iterable)
    return Items(iterable)


def batches(source: Any, n: int) -> Source:
    """A record is a list of up to `n` records of `source`."""
    return Batches(as_source(source), n)


def head(source: Any, n: int) -> Source:
    """Read only the first `n` records of `source`, for a trial run."""
    from ._head import Head

    return Head(as_source(source), n)


def columns(source: Source, schema: Any = None) -> Source:
    """A record is a pyarrow RecordBatch of some of the rows of `source`, with the same types in every shard.

    `schema`, as for `write.table`, chooses columns and their types. Needs the `parquet` extra.
    """
    from ._columnar import columnar

    if not isinstance(source, Source):
        raise TypeError(f"read.columns takes a source of rows, such as read.csv(path), not a {type(source).__name__}")
    return columnar(source, schema)
