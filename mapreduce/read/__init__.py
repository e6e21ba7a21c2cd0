r"""Sources, which say what a job reads and what one record is.

    lines       A line of text.
    csv         A row of a CSV or TSV file, as a dict.
    jsonl       The JSON value on a line.
    parquet     A row of a Parquet file, as a dict.
    items       An item of a list or generator, or a row of a data frame.
    files       The content of a whole file.
    paths       The path of a file.
    chunks      A block of whole lines.
    batches     A list of another source's records.
    columns     A pyarrow RecordBatch of another source's rows.
    head        One of the first records of another source.
    Source      The base class of your own sources.

Each function returns a `Source`. Pass it to `run` as `inputs`, or to `Dataset`. You can also iterate over it, which
reads the records in this process.

The argument `paths` is a file, directory, glob or URL, "-" for standard input, or a list of these. A directory means
all the files below it, except hidden ones such as `.git` and `_SUCCESS`. A .tar or .zip file is read as a directory.
Files that are compressed with gzip, bz2, xz or zstd are decompressed as they are read.

Example:
    >>> from pathlib import Path
    >>> from mapreduce import emit, read, run
    >>> _ = Path("sales.csv").write_text("item,units\npen,2\npen,4\n")
    >>> sales = read.csv("*.csv", types="infer")
    >>> dict(run(lambda row: emit(row["item"], row["units"]), sum, inputs=sales))
    {'pen': 6}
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
    r"""Return a source whose records are the lines of text files, without their line ends.

    Args:
        paths: A file, directory, glob, archive or URL, "-" for standard input, or a list of these.
        encoding: The text encoding, as for `open`. None gives bytes.
        errors: What to do with bytes that do not decode, as for `open`: for example "strict" or "replace".
        newline: By default, "\n", "\r\n" and "\r" all end a line. With "\n", nothing else does.

    Example:
        >>> from pathlib import Path
        >>> from mapreduce import read
        >>> _ = Path("poem.txt").write_text("to be\nor not\n")
        >>> list(read.lines("poem.txt"))
        ['to be', 'or not']
    """
    return LinesSource(paths, encoding, errors, newline)


def chunks(paths: Paths, encoding: str | None = "utf-8", errors: str = "strict", newline: str | None = None) -> Source:
    r"""Return a source whose records are blocks of whole lines, each one string of about 48 KB.

    This is faster than `lines` for a map that can treat many lines at once. Where a block ends depends on the shard
    size, so the job's answer must not depend on it.

    Args:
        paths: A file, directory, glob, archive or URL, "-" for standard input, or a list of these.
        encoding: The text encoding, as for `open`. None gives bytes.
        errors: What to do with bytes that do not decode, as for `open`: for example "strict" or "replace".
        newline: By default, "\r\n" and "\r" become "\n". With "\n", carriage returns stay as they are.

    Example:
        >>> from pathlib import Path
        >>> from mapreduce import read
        >>> _ = Path("poem.txt").write_text("to be\nor not\n")
        >>> list(read.chunks("poem.txt"))
        ['to be\nor not\n']
    """
    return Chunks(paths, encoding, errors, newline)


def files(paths: Paths, encoding: str | None = "utf-8", errors: str = "strict") -> Source:
    r"""Return a source with one record for each file: its whole content, which may take up to 500 MB.

    In text, every line end becomes "\n". To know a record's file, write the map as `map(path, text)`.

    Args:
        paths: A file, directory, glob, archive or URL, "-" for standard input, or a list of these.
        encoding: The text encoding, as for `open`. None gives the file's exact bytes.
        errors: What to do with bytes that do not decode, as for `open`: for example "strict" or "replace".

    Example:
        >>> from pathlib import Path
        >>> from mapreduce import read
        >>> _ = Path("poem.txt").write_text("to be\nor not\n")
        >>> list(read.files("*.txt"))
        ['to be\nor not\n']
    """
    return WholeFiles(paths, encoding, errors)


def paths(paths: Paths) -> Source:
    """Return a source whose records are the paths of files, for a map that opens each file itself.

    Args:
        paths: A file, directory, glob or URL, or a list of these. An archive gives its own path, and not its members.

    Example:
        >>> from pathlib import Path
        >>> from mapreduce import read
        >>> Path("b.jpg").touch()
        >>> Path("a.jpg").touch()
        >>> list(read.paths("*.jpg"))
        ['a.jpg', 'b.jpg']
    """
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
    r"""Return a source whose records are the rows of CSV or TSV files, as dicts.

    Cells are text unless `types` says otherwise. In a typed column, an empty cell is None, and a cell that does not
    convert makes a bad record. A folder such as `year=2024/` adds a column to the rows of its files.

    Args:
        paths: A file, directory, glob, archive or URL, "-" for standard input, or a list of these.
        delimiter: The character between cells. By default, each file's is detected: a comma, semicolon, tab or "|".
        header: Whether the first row names the columns. With False and no `names`, each row is a list, and the other
            options refer to columns by their index from 0.
        skip_rows: How many lines to drop from the top of each file, such as a title above the header.
        encoding: The text encoding, as for `open`.
        errors: What to do with bytes that do not decode, as for `open`: for example "strict" or "replace".
        columns: The columns to keep, in this order. By default, all are kept.
        types: "infer", or a dict of columns and converters, such as `int`, `Decimal`, `date` or any function of the
            text. "infer" reads the whole input first, and gives a column the narrowest type that changes none of its
            values. The key `...` stands for all other columns, as in `{"amount": Decimal, ...: "infer"}`. With the
            converter `str`, an empty cell in quotes is empty text.
        names: The names of the columns, for files that have no header.
        null: The text, or a list of texts, that means a missing value in a typed column, such as "NA".
        decimal: The decimal mark in typed columns, "." or ",". By default it is a point, but `1.250` is not read as
            1.25 in a file that may have decimal commas.
        thousands: The thousands separator in typed columns, such as ",".
        formats: A dict with the `strptime` format of each column of dates or times that is not in ISO 8601.
        quote: The character that encloses a cell. None is for files in which quotes are plain text.
        escape: A character, such as a backslash, that makes the next character plain text.
        comment: Rows that start with this text are skipped.

    Example:
        >>> from pathlib import Path
        >>> from mapreduce import read
        >>> _ = Path("sales.csv").write_text("item,units\npen,2\nink,NA\n")
        >>> list(read.csv("sales.csv"))
        [{'item': 'pen', 'units': '2'}, {'item': 'ink', 'units': 'NA'}]
        >>> list(read.csv("sales.csv", types={"units": int}, null="NA"))
        [{'item': 'pen', 'units': 2}, {'item': 'ink', 'units': None}]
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
    r"""Return a source whose records are the JSON values on the lines of JSON Lines (NDJSON) files.

    Blank lines are skipped. A folder such as `year=2024/` adds a field to the rows of its files.

    Args:
        paths: A file, directory, glob, archive or URL, "-" for standard input, or a list of these.
        encoding: The text encoding, as for `open`.
        errors: What to do with bytes that do not decode, as for `open`: for example "strict" or "replace".

    Example:
        >>> from pathlib import Path
        >>> from mapreduce import read
        >>> _ = Path("events.jsonl").write_text('{"id": 1}\n{"id": 2, "tags": ["new"]}\n')
        >>> list(read.jsonl("events.jsonl"))
        [{'id': 1}, {'id': 2, 'tags': ['new']}]
    """
    return JsonLinesSource(paths, encoding, errors)


def parquet(paths: Paths, columns: Sequence[str] | None = None) -> Source:
    """Return a source whose records are the rows of Parquet files, as dicts. Needs the `parquet` extra.

    A folder such as `year=2024/` adds a column to the rows of its files.

    Args:
        paths: A file, directory, glob or URL, or a list of these.
        columns: The names of the columns to read, where "a.b" is a nested column. By default, all are read.

    Example:
        >>> from mapreduce import Dataset, read
        >>> result = Dataset(read.items([{"item": "pen", "units": 2}])).write("sales.parquet")
        >>> list(read.parquet("sales.parquet", columns=["units"]))
        [{'units': 2}]
    """
    from ._parquet.source import Parquet

    return Parquet(paths, columns)


def items(iterable: Any) -> Source:
    """Return a source whose records are Python objects that you already have.

    Args:
        iterable: A list, a generator or any other iterable of items that can be pickled. Items are copied to scratch
            space as they come, so they need not fit in memory. A pandas or Polars data frame, or an Arrow table, gives
            each of its rows as a dict.

    Example:
        >>> from mapreduce import emit, read, run
        >>> dict(run(lambda n: emit("total", n), sum, inputs=read.items(range(5))))
        {'total': 10}
    """
    if is_frame(iterable):
        from ._frame_columns import frame_source

        return frame_source(iterable)
    return Items(iterable)


def batches(source: Any, n: int) -> Source:
    """Return a source whose records are lists of another source's records, for a map that works on many at once.

    Where a batch ends may depend on the shard size, so the job's answer must not depend on it.

    Args:
        source: A source or a `Result`. A path is read as lines.
        n: The most records in a batch.

    Example:
        >>> from mapreduce import read
        >>> list(read.batches(read.items(range(5)), 2))
        [[0, 1], [2, 3], [4]]
    """
    return Batches(as_source(source), n)


def head(source: Any, n: int) -> Source:
    """Return a source with only the first records of another source, for a trial run.

    Args:
        source: A source or a `Result`. A path is read as lines.
        n: The most records to read.

    Example:
        >>> from mapreduce import read
        >>> list(read.head(read.items(range(100)), 3))
        [0, 1, 2]
    """
    from ._head import Head

    return Head(as_source(source), n)


def columns(source: Source, schema: Any = None) -> Source:
    """Return a source whose records are pyarrow RecordBatches of another source's rows. Needs the `parquet` extra.

    All batches have the same schema. Together with `emit_many`, this runs a job with no Python call for each row.

    Args:
        source: A source of rows, such as `read.csv`, `read.parquet` or `read.jsonl`.
        schema: The columns to keep and their types, as a dict such as `{"id": int}` or a pyarrow schema. By default,
            the types come from the source, which may take an extra pass over the input.

    Example:
        >>> from mapreduce import emit_many, read, run
        >>> sales = read.columns(read.items([{"item": "pen", "units": 2}, {"item": "pen", "units": 4}]))
        >>> dict(run(lambda batch: emit_many(batch["item"], batch["units"]), sum, inputs=sales))
        {'pen': 6}
    """
    from ._columnar import columnar

    if not isinstance(source, Source):
        raise TypeError(f"read.columns takes a source of rows, such as read.csv(path), not a {type(source).__name__}")
    return columnar(source, schema)
