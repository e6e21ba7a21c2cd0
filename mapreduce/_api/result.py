"""What a finished job leaves."""

import weakref
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from importlib.util import find_spec
from itertools import islice
from typing import Any

from .._checks import required_count
from .._driver.results import JobResults
from .._encoding.misuse import short_repr
from .._os.cleanup import exits, janitor
from .._shuffle.stored_pairs import StoredPairs, read_pairs
from ..errors import MapReduceError, how_to_install
from ..read._source import Source
from ..read._stored import EarlierResult, SourceProvider


def _free(dispose: Callable[[], None]) -> None:
    dispose()
    exits.unregister(dispose)


class Result(SourceProvider):
    """A job's `(key, value)` pairs, streamed from disk as often as they are iterated.

    The files go when the result is closed or collected. A job with an `output` has `paths` instead.
    """

    def __init__(self, results: JobResults) -> None:
        self.paths = results.paths
        self.counters = results.counters
        self.skipped = results.skipped
        self.stats = results.stats
        self._count = results.pair_count
        self._stored: StoredPairs | None = None
        if results.stored is not None:
            self._stored, scratch = results.stored
            dispose = partial(janitor.dispose, scratch)
            exits.register(dispose)
            self._finalizer = weakref.finalize(self, _free, dispose)
            self._finalizer.atexit = False  # `exits` does it, after the jobs that may be reading it

    def _pairs(self) -> StoredPairs:
        if self._stored is None:
            where = f"files such as {self.paths[0]}" if self.paths else "its output"
            raise MapReduceError(f"this job wrote its pairs to {where}; read those (see `.paths`)")
        if not self._finalizer.alive:
            raise MapReduceError("this Result is closed")
        return self._stored

    def __iter__(self) -> Iterator[tuple[Any, Any]]:
        return self._stream(self._pairs())

    def _stream(self, stored: StoredPairs) -> Iterator[tuple[Any, Any]]:
        for runs in stored.groups():
            for pairs, _ in read_pairs(runs, stored.classes):
                yield from pairs
                self._pairs()

    def __len__(self) -> int:
        """The number of pairs, also of those that went to an `output`."""
        return self._count

    def head(self, n: int = 5) -> list[tuple[Any, Any]]:
        """The first `n` pairs."""
        return list(islice(self, required_count("n", n, 0)))

    def to_arrow(self, key: Any = ..., value: str | Sequence[str] = "value") -> Any:
        """A pyarrow Table, in memory, of the rows that `write.table` would write with these names."""
        if find_spec("pyarrow") is None:
            raise ImportError(f"Result.to_arrow needs pyarrow; {how_to_install('parquet')}")
        from ..write._table.in_memory import to_arrow_table

        return to_arrow_table(self, key, value)

    def _as_source(self) -> Source:
        return EarlierResult(self._pairs(), self)

    def close(self) -> None:
        """Remove the files that hold the pairs. Files in an `output` stay."""
        if self._stored is not None:
            self._finalizer()

    def __enter__(self) -> "Result":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> Any:
        raise TypeError("a Result cannot be sent to workers; pass it in `inputs`, or use dict(result)")

    def _glimpse(self) -> tuple[str, list[tuple[str, str]]]:
        """A line about it, and its first pairs as short texts."""
        about = f"{len(self):,} {'pair' if len(self) == 1 else 'pairs'}"
        if self._stored is None:
            about += f" in {len(self.paths):,} {'file' if len(self.paths) == 1 else 'files'}"
        about += f", from {self.stats.records:,} records in {self.stats.seconds:.1f} s"
        if self._stored is None or not self._finalizer.alive:
            return about if self._stored is None else f"{about}; closed", []
        return about, [(short_repr(key), short_repr(value)) for key, value in self.head()]

    def __repr__(self) -> str:
        about, pairs = self._glimpse()
        lines = [f"({key}, {value})" for key, value in pairs] + (["..."] if 0 < len(pairs) < len(self) else [])
        return "\n  ".join([f"<Result: {about}", *lines]) + ">"

    def _repr_html_(self) -> str:
        from html import escape

        about, pairs = self._glimpse()
        rows = "".join(f"<tr><td>{escape(key)}</td><td>{escape(value)}</td></tr>" for key, value in pairs)
        table = f"<table><thead><tr><th>key</th><th>value</th></tr></thead><tbody>{rows}</tbody></table>"
        return f"{table if pairs else ''}<p>{about}</p>"
