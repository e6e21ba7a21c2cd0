"""Sources whose records are in run files: an earlier job's pairs, and items copied from the caller."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, islice, pairwise
from typing import Any

from .._encoding.class_table import ClassTable
from .._encoding.misuse import short_repr
from .._encoding.runfile import BlockIndex, Run, RunWriter
from .._fs import files
from .._native import loops
from .._os import user_code
from .._shuffle.ranges import EVERYTHING
from .._shuffle.stored_pairs import StoredPairs, block_size, filing_of, read_pairs
from ..errors import DamagedRunError, InputError
from ._batches import in_lists
from ._frames import is_frame, rows_of
from ._lines import Lines
from ._location import RecordLocation
from ._positions import Marks
from ._source import Batch, Batched, InputSplit, Planning, Reject, Source, SplitCapability

_ITEMS_IN_A_SHARD = 1000
_KEYS_FOR_A_CUT = 32


class Readable(ABC):
    """What is not a source, but can give one: a `Result`."""

    @abstractmethod
    def _as_source(self) -> Source: ...


def as_source(given: Any) -> Source:
    if isinstance(given, Source):
        return given
    if isinstance(given, Readable):
        return given._as_source()
    try:
        return Lines(given, "utf-8", "strict")
    except TypeError:
        raise TypeError(
            f"an input must be a path, a source from `read` or a Result, not {short_repr(given)}; "
            "use read.items() for data in memory"
        ) from None


class _InRuns(Batched):
    """A piece's `detail` is the runs to merge, and the range of keys to take from them."""

    _has_paths = False
    _classes: ClassTable

    def __getstate__(self) -> dict[str, Any]:
        return {"_classes": self._classes}

    def _source_identity(self) -> Any:
        return type(self), self._classes

    def _split_identity(self, piece: InputSplit) -> Any:
        runs, keys = piece.detail
        return ascii(([files.digest(run.path, *BlockIndex(run).span(*keys)) for run in runs], keys))

    def _whole(self, index: int, runs: tuple[Run, ...]) -> InputSplit:
        return InputSplit(index, None, "", 0, 0, sum(run.index_offset for run in runs), (runs, EVERYTHING))

    @property
    def _split_capability(self) -> SplitCapability:
        return SplitCapability(self._cut)

    def _cut(self, whole: InputSplit, shares: Sequence[float]) -> list[InputSplit]:
        runs = whole.detail[0]
        wanted = [share * whole.weight for share in reversed(shares)]
        borders: list[tuple[bytes | None, int]] = [(None, 0)]
        position, previous = 0, None
        stride = 1 + whole.weight // (block_size(len(runs)) * _KEYS_FOR_A_CUT * (len(shares) + len(runs)))
        sampled = (BlockIndex(run).weighted_keys(stride, stride * at // len(runs)) for at, run in enumerate(runs))
        for key, size in sorted(chain.from_iterable(sampled)):
            if wanted and position and position + size / 2 >= wanted[-1] and key != previous:
                borders.append((key, position))
                while wanted and wanted[-1] <= position + size / 2:
                    wanted.pop()
            position, previous = position + size, key
        return [
            whole._replace(weight=end - start, detail=(runs, (low, high)))
            for (low, start), (high, end) in pairwise([*borders, (None, position)])
        ]

    def _pairs(self, piece: InputSplit) -> Iterator[tuple[list[Any], float]]:
        runs, keys = piece.detail
        try:
            # Unpickling a value runs the code of its class.
            for pairs, size in user_code.iterate(read_pairs(runs, self._classes, keys), is_user=True):
                yield pairs, min(1.0, size / max(1, piece.weight))
        except DamagedRunError as error:
            raise InputError(f"an input that was kept in scratch space is lost: {error}") from None


class EarlierResult(_InRuns):
    _gives_pairs = True

    def __init__(self, stored: StoredPairs, owner: object) -> None:
        self._escapes_bytes = stored.escapes_bytes
        self._groups, self._classes = stored.groups(), stored.classes
        self._owner = owner  # its files last as long as it does

    def _source_identity(self) -> Any:
        """The earlier job's other classes are no part of its pairs."""
        cited = ClassTable(self._classes.classes[: self._classes.cited], self._classes.sentinels)
        cited.modules = self._classes.modules
        return type(self), cited

    def _list_input_files(self, index: int, planning: Planning) -> list[InputSplit]:
        return [self._whole(index, runs) for runs in self._groups]

    def _read(self, piece: InputSplit, reject: Reject) -> Iterator[Batch]:
        marks, first = Marks(partial(filing_of, *piece.detail)), 1
        for pairs, done in self._pairs(piece):
            numbers = range(first, first := first + len(pairs))
            yield Batch(pairs, partial(_locate_pair, pairs), partial(marks.at, numbers), done)


def _locate_pair(pairs: list[Any], index: int) -> RecordLocation:
    return RecordLocation(None, note=f"the pair with key {short_repr(pairs[index][0])}")


class Items(_InRuns):
    def __init__(self, iterable: Iterable[Any]) -> None:
        if not isinstance(iterable, Iterable) and not is_frame(iterable):
            advice = "; collect() it first" if hasattr(iterable, "collect") else ""
            raise TypeError(f"read.items needs an iterable, not {type(iterable).__name__}{advice}")
        self._iterable = iterable
        self._classes = ClassTable(growing=True)
        self._spent = False

    def shards(self) -> Iterable[Any]:
        return in_lists(self, _ITEMS_IN_A_SHARD)

    def __iter__(self) -> Iterator[Any]:
        if not hasattr(self, "_iterable"):
            raise InputError("read.items() cannot be iterated in a worker; let the job use the items themselves")
        if self._spent:
            raise InputError("this read.items() holds an iterator that has been used up; give it a list")
        self._spent = isinstance(self._iterable, Iterator)
        return rows_of(self._iterable) if is_frame(self._iterable) else iter(self._iterable)

    def _limited_to(self, count: int) -> Source:
        return Items(_First(self, count))

    def records(self, shard: Any) -> Iterable[Any]:
        return list(shard)

    def _list_input_files(self, index: int, planning: Planning) -> list[InputSplit]:
        items = iter(self)
        run = RunWriter(files.NewFile(planning.new_spool()), partitions=1)
        writer = loops.ResultWriter(loops.Codec(self._classes), run)
        for number, item in enumerate(items):
            try:
                writer.add(number, item)
            except (TypeError, ValueError) as error:
                raise InputError(f"item {number} of read.items(): {error}") from None
        writer.finish()
        assert run.run is not None
        return [self._whole(index, (run.run,))]

    def _read(self, piece: InputSplit, reject: Reject) -> Iterator[Batch]:
        for pairs, done in self._pairs(piece):
            first = pairs[0][0]
            yield Batch(
                [item for _, item in pairs],
                partial(_locate_item, first),
                partial(range, first, first + len(pairs)),
                done,
            )


class _First:
    """Unlike an islice, it can be read again."""

    def __init__(self, items: Items, count: int) -> None:
        self._items, self._count = items, count

    def __iter__(self) -> Iterator[Any]:
        return islice(self._items, self._count)


def _locate_item(first: int, index: int) -> RecordLocation:
    return RecordLocation(None, note=f"item {first + index}")
