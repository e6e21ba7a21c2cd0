"""Sources whose records are in run files: an earlier job's pairs, and items copied from the caller."""

from abc import ABC, abstractmethod
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import accumulate, chain, islice, pairwise
from typing import TYPE_CHECKING, Any

from .._encoding.class_table import ClassTable
from .._encoding.misuse import short_repr
from .._encoding.runfile import BlockIndex, Run, RunWriter
from .._fs import files
from .._native import loops
from .._os import user_code
from .._shuffle.ranges import EVERYTHING
from .._shuffle.stored_pairs import StoredPairs, block_size, filing_keys, read_pairs
from ..errors import DamagedRunError, InputError
from ._batches import in_lists
from ._frames import is_frame, rows_of, stated_columns_of
from ._lines import LinesSource
from ._location import LazyMarks, RecordLocation
from ._source import BuiltinSource, Source, SplitCapability
from ._splits import Batch, InputSplit, ListingContext, Reject

if TYPE_CHECKING:
    from .._types.stated_columns import StatedColumns

_ITEMS_PER_SHARD = 1000
_SAMPLED_KEYS_PER_SPLIT = 32


class SourceProvider(ABC):
    """Base class of what can be a job's input without being a source. That is a `Result` or a `Dataset`."""

    @abstractmethod
    def _as_source(self) -> Source: ...


def as_source(given: Any) -> Source:
    """Return the source for one of a job's inputs: a source, a `Result`, or paths, which are read as lines."""
    if isinstance(given, Source):
        return given
    if isinstance(given, SourceProvider):
        return given._as_source()
    try:
        return LinesSource(given, "utf-8", "strict")
    except TypeError:
        raise TypeError(
            f"an input must be a path, a source from `read` or a Result, not {short_repr(given)}; "
            + ("collect() it first" if hasattr(given, "collect") else "use read.items() for data in memory")
        ) from None


class _RunSource(BuiltinSource):
    """Base class of the sources that read runs.

    A split's `detail` is a pair: the runs to merge, and the range of keys to take from them.
    """

    _has_paths = False
    _classes: ClassTable

    def __getstate__(self) -> dict[str, object]:
        """Send a worker only what it needs to decode the runs. The splits say where those are."""
        return {"_classes": self._classes}

    def _source_identity(self) -> object:
        return type(self), self._classes

    def _split_identity(self, split: InputSplit) -> object:
        runs, key_range = split.detail
        return ascii(([files.digest(run.path, *BlockIndex(run).span(*key_range)) for run in runs], key_range))

    @property
    def _split_capability(self) -> SplitCapability:
        return SplitCapability(split_by_keys)

    def _read_pairs(self, split: InputSplit) -> Iterator[tuple[list[Any], float]]:
        """Yield lists of the split's pairs, each with the fraction done."""
        runs, key_range = split.detail
        try:
            # Unpickling a value runs the code of its class.
            for pairs, size in user_code.iterate(read_pairs(runs, self._classes, key_range), is_user=True):
                yield pairs, min(1.0, size / max(1, split.weight))
        except DamagedRunError as error:
            raise InputError(f"an input that was kept in scratch space is lost: {error}") from None


def _split_of_runs(index: int, runs: tuple[Run, ...]) -> InputSplit:
    """Return the split that has all the keys of these runs."""
    weight = sum(run.index_offset for run in runs)
    return InputSplit(index, path=None, location="", start=0, end=0, weight=weight, detail=(runs, EVERYTHING))


def split_by_keys(all_keys: InputSplit, fractions: Sequence[float]) -> list[InputSplit]:
    """Divide a group of runs into ranges of keys, by a sample of the keys in their block indexes."""
    runs, _ = all_keys.detail
    stride = 1 + all_keys.weight // (block_size(len(runs)) * _SAMPLED_KEYS_PER_SPLIT * (len(fractions) + len(runs)))
    samples = (BlockIndex(run).weighted_keys(stride, stride * index // len(runs)) for index, run in enumerate(runs))
    targets = [fraction * all_keys.weight for fraction in reversed(fractions)]  # the next one is at the end
    split_points: list[tuple[bytes | None, int]] = [(None, 0)]  # each is a key, and the bytes before it
    position = 0
    previous_key = None
    for key, size in sorted(chain.from_iterable(samples)):
        middle = position + size / 2
        if targets and position and middle >= targets[-1] and key != previous_key:
            split_points.append((key, position))
            while targets and targets[-1] <= middle:
                targets.pop()
        position += size
        previous_key = key
    split_points.append((None, position))
    return [
        all_keys._replace(weight=end - start, detail=(runs, (low, high)))
        for (low, start), (high, end) in pairwise(split_points)
    ]


class EarlierResult(_RunSource):
    """Reads the pairs of an earlier job's `Result`."""

    _gives_pairs = True

    def __init__(self, stored: StoredPairs, owner: object) -> None:
        self._escapes_bytes = stored.escapes_bytes
        self._groups = stored.groups()
        self._classes = stored.classes
        self._owner = owner  # kept alive, since the run files last as long as it does

    def _source_identity(self) -> object:
        """Return only the classes that the pairs use. The earlier job's other classes make no difference here."""
        cited = ClassTable(self._classes.classes[: self._classes.cited], self._classes.sentinels)
        cited.modules = self._classes.modules
        return type(self), cited

    def _list_input_files(self, index: int, planning: ListingContext) -> list[InputSplit]:
        return [_split_of_runs(index, runs) for runs in self._groups]

    def _read(self, split: InputSplit, reject: Reject) -> Iterator[Batch]:
        marks = LazyMarks(partial(filing_keys, *split.detail))
        next_number = 1
        for pairs, done in self._read_pairs(split):
            numbers = range(next_number, next_number + len(pairs))
            next_number = numbers.stop
            yield Batch(pairs, partial(_locate_pair, pairs), partial(marks.at, numbers), done)


def _locate_pair(pairs: list[Any], index: int) -> RecordLocation:
    return RecordLocation(None, note=f"the pair with key {short_repr(pairs[index][0])}")


class Items(_RunSource):
    """The source behind `read.items`. A job copies the items to a run, in which each one's key is its index."""

    def __init__(self, iterable: Iterable[Any]) -> None:
        if not isinstance(iterable, Iterable) and not is_frame(iterable):
            advice = ""
            if hasattr(iterable, "collect"):
                advice = "; collect() it first"
            raise TypeError(f"read.items needs an iterable, not {type(iterable).__name__}{advice}")
        self._iterable = iterable
        self._classes = ClassTable(growing=True)
        self._is_used_up = False

    def shards(self) -> Iterable[Any]:
        return in_lists(self, _ITEMS_PER_SHARD)

    def records(self, shard: Any) -> Iterable[Any]:
        return list(shard)

    def __iter__(self) -> Iterator[Any]:
        self._start_reading()
        if is_frame(self._iterable):
            return rows_of(self._iterable)
        return iter(self._iterable)

    def _start_reading(self) -> None:
        """Raise if the items cannot be read here, or have been read and cannot be read again."""
        if not hasattr(self, "_iterable"):
            raise InputError("read.items() cannot be iterated in a worker; let the job use the items themselves")
        if self._is_used_up:
            raise InputError("this read.items() holds an iterator that has been used up; give it a list")
        self._is_used_up = isinstance(self._iterable, Iterator)

    def _numbered_items(self) -> Iterator[tuple[int, Any]]:
        """Return an iterator over the keys and the values of the run."""
        return enumerate(self)

    def _limited_to(self, count: int) -> Source:
        return Items(_FirstItems(self, count))

    def _columns_at_hand(self) -> "StatedColumns | None":
        if isinstance(self._iterable, _FirstItems):
            return self._iterable.source._columns_at_hand()
        return stated_columns_of(self._iterable)

    def _list_input_files(self, index: int, planning: ListingContext) -> list[InputSplit]:
        items = self._numbered_items()
        run_writer = RunWriter(files.NewFile(planning.new_spool()), partitions=1)
        pair_writer = loops.ResultWriter(loops.Codec(self._classes), run_writer)
        for number, item in items:
            try:
                pair_writer.add(number, item)
            except (TypeError, ValueError) as error:
                raise InputError(f"item {number} of read.items(): {error}") from None
        pair_writer.finish()
        assert run_writer.run is not None
        count = 0 if is_frame(self._iterable) else pair_writer.count
        return [_split_of_runs(index, (run_writer.run,))._replace(items=count)]

    @property
    def _split_capability(self) -> SplitCapability:
        return SplitCapability(_split_items)

    def _read(self, split: InputSplit, reject: Reject) -> Iterator[Batch]:
        for pairs, done in self._read_pairs(split):
            first = pairs[0][0]
            items = [item for _, item in pairs]
            yield Batch(items, partial(locate_item, first), partial(range, first, first + len(pairs)), done)


def _split_items(all_items: InputSplit, fractions: Sequence[float]) -> list[InputSplit]:
    """Divide a run of items near these fractions of its bytes, between any two items that are not in one batch."""
    if not all_items.items:
        return split_by_keys(all_items, fractions)
    runs, _ = all_items.detail
    blocks = BlockIndex(runs[0]).weighted_keys()
    numbers = [*(int.from_bytes(key) for key, _ in blocks), all_items.items]  # of each block's first item
    offsets = list(accumulate((size for _, size in blocks), initial=0))
    step = all_items.items_per_record
    targets = {round(_interpolate(fraction * offsets[-1], offsets, numbers) / step) * step for fraction in fractions}
    inner = sorted(number for number in targets if 0 < number < all_items.items)
    points = [0, *inner, all_items.items]
    keys = [None, *(number.to_bytes(len(blocks[0][0])) for number in inner), None]
    starts = [round(_interpolate(number, numbers, offsets)) for number in points]
    return [
        all_items._replace(weight=end - start, detail=(runs, key_range), items=stop - first)
        for (first, stop), (start, end), key_range in zip(
            pairwise(points), pairwise(starts), pairwise(keys), strict=True
        )
    ]


def _interpolate(x: float, xs: Sequence[int], ys: Sequence[int]) -> float:
    """Return the value at `x` of the straight lines through these ascending points."""
    right = min(bisect_right(xs, x), len(xs) - 1)
    left = right - 1
    return ys[left] + (ys[right] - ys[left]) * (x - xs[left]) / max(1, xs[right] - xs[left])


class _FirstItems:
    """Iterates over the first items of a source. Unlike an `islice`, it can be read again."""

    def __init__(self, items: Items, count: int) -> None:
        self.source = items
        self._count = count

    def __iter__(self) -> Iterator[Any]:
        return islice(self.source, self._count)


def locate_item(first: int, index: int) -> RecordLocation:
    return RecordLocation(None, note=f"item {first + index}")
