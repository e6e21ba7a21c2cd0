"""Sources: what a job reads, and what a record is.

`paths` is a file, directory, glob or URL, `"-"` for standard input, or a list of these. Files that
end in .gz, .bz2, .xz or .zst are decompressed as they are read.
"""

from collections.abc import Iterable, Sequence
from typing import Any

from ._batches import Batches
from ._csv import Csv
from ._files import FileNames, Paths
from ._lines import Chunks, JsonLines, Lines, WholeFiles
from ._parquet import Parquet
from ._source import Source
from ._stored import Items, as_source

__all__ = ["Source", "batches", "chunks", "csv", "files", "items", "jsonl", "lines", "parquet", "paths"]


def lines(paths: Paths, encoding: str | None = "utf-8", errors: str = "strict") -> Source:
    """A record is a line without its end; bytes if `encoding` is None."""
    return Lines(paths, encoding, errors)


def chunks(paths: Paths, encoding: str | None = "utf-8", errors: str = "strict") -> Source:
    """A record is a block of whole lines, as one string, with every line end made `\\n`."""
    return Chunks(paths, encoding, errors)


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
) -> Source:
    """A record is a row: a dict of strings or, with `header=False`, a list.

    Each file's delimiter is worked out unless it is given. `skip_rows` lines are dropped from the top.
    """
    return Csv(paths, delimiter, header, skip_rows, encoding, errors)


def jsonl(paths: Paths, encoding: str = "utf-8", errors: str = "strict") -> Source:
    """A record is the JSON value on a line. Blank lines are passed over."""
    return JsonLines(paths, encoding, errors)


def parquet(paths: Paths, columns: Sequence[str] | None = None) -> Source:
    """A record is a row, as a dict. Needs the `parquet` extra."""
    return Parquet(paths, columns)


def items(iterable: Iterable[Any]) -> Source:
    """A record is an item. Items are copied to scratch space as they come, so a generator may be long."""
    return Items(iterable)


def batches(source: Any, n: int) -> Source:
    """A record is a list of up to `n` records of `source`, all from one file."""
    return Batches(as_source(source), n)
