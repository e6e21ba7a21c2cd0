"""The public `Result` class, which gives access to what a finished job has produced."""

import weakref
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from importlib.util import find_spec
from itertools import islice
from typing import TYPE_CHECKING, Any

from .._checks import required_count
from .._driver.results import JobResults
from .._encoding.misuse import short_repr
from .._native import loops
from .._os import user_code
from .._os.cleanup import exits, janitor
from .._shuffle.stored_pairs import StoredPairs, open_pairs, read_pairs
from ..errors import MapReduceError, how_to_install
from ..read._source import Source
from ..read._stored import EarlierResult, SourceProvider

if TYPE_CHECKING:
    from ..write._table.in_memory import StagedTable


def _dispose_now(dispose: Callable[[], None]) -> None:
    """Remove a Result's files, and cancel their removal at exit."""
    user_code.call_from_finalizer(dispose)  # the garbage collector may call this in the middle of a cached inline job
    exits.unregister(dispose)


def _require(package: str, method: str, advice: str) -> None:
    if find_spec(package) is None:
        raise ImportError(f"Result.{method} needs {package}; {advice}")


class Result(SourceProvider):
    """What a finished job has produced. `run`, `JobHandle.result`, `Dataset.write` and `write_all` return one.

    Iterate over it to get the `(key, value)` pairs. They are streamed from disk, as often as you like. A Result can
    also be one of the `inputs` of another job, and Polars, DuckDB and pyarrow take it directly as a table. Its files
    are removed by `close`, at the end of a `with` block, or when it is garbage-collected.

    A job with an `output` writes its pairs there instead, so its Result cannot be iterated. `len` works in both cases.

    Attributes:
        paths: A list of the files that the job wrote to its `output`.
        side_paths: A dict with the list of files of each side output, by its name.
        counters: A dict of the totals that `count` added up.
        skipped: The files and records that were skipped. Each has a `path`, `line`, `place`, `reason` and `record`.
        stats: A named tuple of figures, such as `records`, `seconds` and `cached_tasks`. `help(result.stats)` has all.

    Example:
        >>> from mapreduce import emit, read, run
        >>> result = run(lambda text: emit(text, int(text)), inputs=read.items(["1", "two", "3"]), skip_bad_records=1)
        >>> list(result), len(result)
        ([('1', 1), ('3', 3)], 2)
        >>> result.skipped[0].reason
        "ValueError: invalid literal for int() with base 10: 'two'"
    """

    def __init__(self, results: JobResults) -> None:
        self.paths = results.paths
        self.side_paths = results.side_paths
        self.counters = results.counters
        self.skipped = results.skipped
        self.stats = results.stats
        self._pair_count = results.pair_count
        self._stored: StoredPairs | None = None
        self._staged_table: StagedTable | None = None
        if results.stored is not None:
            self._stored, scratch = results.stored
            dispose = partial(janitor.dispose, scratch)
            exits.register(dispose)
            self._finalizer = weakref.finalize(self, _dispose_now, dispose)
            self._finalizer.atexit = False  # at exit, `exits` removes the files, after the jobs that may read them

    def _require_pairs(self) -> StoredPairs:
        """Return the stored pairs. Raises if they went to an `output`, or the result has been closed."""
        if self._stored is None:
            where = f"files such as {self.paths[0]}" if self.paths else "its output"
            raise MapReduceError(f"this job wrote its pairs to {where}; read those (see `.paths`)")
        if not self._finalizer.alive:
            raise MapReduceError("this Result is closed")
        return self._stored

    def __iter__(self) -> Iterator[tuple[Any, Any]]:
        """Return an iterator over the `(key, value)` pairs. Raises MapReduceError if they went to an `output`."""
        return self._stream(self._require_pairs())

    def _stream(self, stored: StoredPairs) -> Iterator[tuple[Any, Any]]:
        """Yield the pairs. The generator refers to the result, and so keeps its files from being removed."""
        for runs in stored.groups():
            for pairs, _ in read_pairs(runs, stored.classes):
                yield from pairs
                self._require_pairs()  # it may have been closed meanwhile

    def __len__(self) -> int:
        """Return the number of pairs, even if they went to an `output`."""
        return self._pair_count

    def head(self, n: int = 5) -> list[tuple[Any, Any]]:
        """Return a list of the first pairs.

        Args:
            n: The most pairs to return.

        Example:
            >>> from mapreduce import read, run
            >>> run(lambda n: [(n, n * n)], inputs=read.items(range(10))).head(3)
            [(0, 0), (1, 1), (2, 4)]
        """
        return list(islice(self, required_count("n", n, 0)))

    def to_arrow(self, key: Any = ..., value: str | Sequence[str] = "value") -> Any:
        """Return the pairs as a pyarrow Table in memory. Needs the `parquet` extra.

        Each pair becomes a row, as in `write.table`. A dict, dataclass or named tuple gives a column for each field.

        Args:
            key: The name of the key's column, or a tuple of names for a key that is a tuple. `()` leaves the key out.
                By default the column is named "key", and a key of None adds no column.
            value: The same for the value.

        Example:
            >>> from mapreduce import read, run
            >>> squares = run(lambda n: [(n, n * n)], inputs=read.items([2, 3]))
            >>> squares.to_arrow(key="n", value="square").to_pydict()
            {'n': [2, 3], 'square': [4, 9]}
        """
        _require("pyarrow", "to_arrow", how_to_install("parquet"))
        from ..write._table.in_memory import to_arrow_table

        return to_arrow_table(self._mergers(), key, value)

    def to_pandas(self, key: Any = ..., value: str | Sequence[str] = "value") -> Any:
        """Return the pairs as a pandas DataFrame. Needs pandas and the `parquet` extra.

        The rows are those of `to_arrow`. A column of ints that has None gets a nullable dtype, such as `Int64`.

        Args:
            key: The name of the key's column, or a tuple of names for a key that is a tuple. `()` leaves the key out.
            value: The same for the value.

        Example:
            >>> from mapreduce import read, run
            >>> run(lambda n: [(n, n * n)], inputs=read.items([2, 3])).to_pandas(key="n", value="square")
               n  square
            0  2       4
            1  3       9
        """
        _require("pandas", "to_pandas", "install it with `pip install pandas`")
        table = self.to_arrow(key, value)
        from ..write._table.in_memory import to_data_frame

        return to_data_frame(table)

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        """Stream the rows of `to_arrow` from disk, so that Polars, DuckDB and pyarrow take a Result directly."""
        _require("pyarrow", "__arrow_c_stream__", how_to_install("parquet"))
        from ..write._table.in_memory import StagedTable

        self._require_pairs()
        if self._staged_table is None:  # it is kept, since DuckDB asks several times for one query
            self._staged_table = StagedTable(self._mergers())
        return self._staged_table.reader().__arrow_c_stream__(requested_schema)

    def _mergers(self) -> Iterator[loops.Merger]:
        """Return the mergers whose values are the pairs, in order."""
        stored = self._require_pairs()
        return (open_pairs(runs, stored.classes) for runs in stored.groups())

    def _as_source(self) -> Source:
        """Return the source through which a later job reads this result."""
        return EarlierResult(self._require_pairs(), self)

    def close(self) -> None:
        """Remove the scratch files that hold the pairs, which can then no longer be read. Files in an `output` stay."""
        if self._stored is not None:
            self._staged_table = None
            self._finalizer()

    def __enter__(self) -> "Result":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> Any:
        raise TypeError("a Result cannot be sent to workers; pass it in `inputs`, or use dict(result)")

    def _summary(self) -> str:
        """Return a line that describes the result, for both reprs."""
        from .._report import units

        summary = units.counted(len(self), "pair")
        if self._stored is None:
            summary += f" in {units.counted(len(self.paths), 'file')}"
        summary += f", from {self.stats.records:,} records in {self.stats.seconds:.1f} s"
        if self._stored is not None and not self._finalizer.alive:
            summary += "; closed"
        return summary

    def _preview(self) -> list[tuple[str, str]]:
        """Return short reprs of the first keys and values, or none if the pairs cannot be read."""
        if self._stored is None or not self._finalizer.alive:
            return []
        return [(short_repr(key), short_repr(value)) for key, value in self.head()]

    def __repr__(self) -> str:
        lines = [f"<Result: {self._summary()}"]
        pairs = self._preview()
        lines += [f"({key}, {value})" for key, value in pairs]
        if 0 < len(pairs) < len(self):
            lines.append("...")
        return "\n  ".join(lines) + ">"

    def _repr_html_(self) -> str:
        from html import escape

        summary = f"<p>{self._summary()}</p>"
        pairs = self._preview()
        if not pairs:
            return summary
        rows = "".join(f"<tr><td>{escape(key)}</td><td>{escape(value)}</td></tr>" for key, value in pairs)
        return f"<table><thead><tr><th>key</th><th>value</th></tr></thead><tbody>{rows}</tbody></table>{summary}"
