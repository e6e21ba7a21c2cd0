"""Split a job's input files, and group the splits into shards.

There are three ways to do it. By default the input is divided evenly among the mappers. With `shard_size` it is divided
by size. For a cached job it is divided so that a change to one file moves no other file's splits.
Sizes go by a split's `weight`, an estimate of its work in bytes. Items and paths may differ greatly in their work, most
often by growing, so their last shards are made ever shorter.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate, groupby
from operator import itemgetter
from typing import NamedTuple

from .._threads import overlapped
from ..read._source import USUAL_SHARD, InputSplit, SliceSizes
from .job import MAX_SHARDS
from .messages import Shard

SplitFile = Callable[[InputSplit, Sequence[float]], list[InputSplit]]  # splits a file near these fractions of it
SplitAll = Callable[[Sequence[Sequence[float]]], list[list[InputSplit]]]  # the same, for each of the job's files

_SMALL_INPUT_PER_MAPPER = 128 << 10
_SMALLEST_FINAL_SHARD = 16 << 20
_HUGE_SHARD = 512 << 20
_MANY_SHARDS = 512
_FIRST_SLICE, _SMALL_SLICE, _LARGEST_SLICE = 256 << 10, 1 << 20, 32 << 20
_GROUPS = 128  # into which a cached job's many small files go
_FEW_TASKS = 1024
_MOST_DRIFT = 16  # the factor by which a cached job's input may grow or shrink before it is sharded afresh
_TAPER_ROUNDS, _TAPER_SHARE = 7, 0.4  # each of the last rounds of items takes this share of what is left
_COST_OF_OPENING = 4096  # as bytes, so that a thousand empty files are work too


class ShardingBasis(NamedTuple):
    """What a cached job's input and machine were when it was first run. Later runs keep its split points."""

    total: int
    files: int
    mappers: int

    @classmethod
    def of(cls, files: Sequence[InputSplit], mappers: int) -> "ShardingBasis":
        return cls(sum(file.weight for file in files), len(files), mappers)

    @property
    def _cost(self) -> int:
        return self.total + self.files * _COST_OF_OPENING

    @property
    def shard_size(self) -> int:
        """The size near which large files are split."""
        return max(1, self._cost // _even_shard_count(self._cost, self.mappers))

    @property
    def group_size(self) -> int:
        """The mean size of a shard of small files, or 0 if there are few enough for each to be a shard."""
        groups = max(_GROUPS, 4 * self.mappers)
        return self._cost // groups if self.files > 2 * groups else 0

    def size_ratio(self, other: "ShardingBasis") -> float:
        """Return how many times as large as the smaller input the larger one is."""
        return max(self._cost, other._cost) / max(1, min(self._cost, other._cost))

    def suits(self, now: "ShardingBasis") -> bool:
        """Return whether it would make neither far too many nor too few tasks of the input as it is now."""

        def tasks(input: ShardingBasis) -> int:
            groups = input._cost // self.group_size if self.group_size else input.files
            return max(input._cost // self.shard_size, min(input.files, groups))

        return self._cost <= _MOST_DRIFT * now._cost and tasks(now) <= max(_FEW_TASKS, _MOST_DRIFT * tasks(self))


def plan_shards(
    split_file: SplitFile,
    files: Sequence[InputSplit],
    mappers: int,
    shard_size: int | None,
    length_to_slice: Callable[[InputSplit], int | None],
    basis: ShardingBasis | None = None,
    waits: bool = False,
) -> list[Shard]:
    """Return the input of each map task, in input order.

    With a `basis`, a file's split points depend on no other file. A map that `waits`, being concurrent, idles as each
    task drains, so it gets fewer tasks.
    """
    if basis is None:
        total = sum(file.weight for file in files)
    else:
        total, mappers = basis.total, basis.mappers

    def with_slicing(file: InputSplit) -> InputSplit:
        length = length_to_slice(file) if _is_worth_slicing(file, total, mappers, shard_size) else None
        if length is None:
            return file
        return file._replace(slicing=_slice_sizes(file, length, total, mappers, shard_size))

    files = [with_slicing(file) for file in files]
    if shard_size is not None and sum(file.weight for file in files) // shard_size > MAX_SHARDS:
        raise ValueError(f"shard_size={shard_size} would make over {MAX_SHARDS:,} shards; use a larger one")
    split_all = partial(_split_all, split_file, files)
    if basis is not None:
        shards = _stable_shards(split_all, files, basis, shard_size)
    elif shard_size is not None:
        shards = _shards_of_size(split_all, files, mappers, shard_size)
    else:
        shards = _even_shards(split_all, files, mappers, waits)
    if basis is None and any(file.items_per_record > 1 for file in files):
        shards = _with_full_batches(shards)
    if not any(file.slicing for file in files):
        return shards
    # A file that is sliced is a shard of its own.
    return [tuple(splits) for shard in shards for _, splits in groupby(shard, _sliced_file_id)]


def _with_full_batches(shards: Sequence[Shard]) -> list[Shard]:
    """Move each file that is not the first of its batch of paths to the shard of the file before it."""
    filled: list[list[InputSplit]] = []
    for shard in shards:
        starts = (index for index, split in enumerate(shard) if split.number % split.items_per_record == 0)
        first = next(starts, len(shard))
        if first:
            filled[-1] += shard[:first]
        if first < len(shard):
            filled.append(list(shard[first:]))
    return [tuple(shard) for shard in filled]


def _sliced_file_id(split: InputSplit) -> int | None:
    return id(split) if split.slicing else None


def _split_all(
    split_file: SplitFile, files: Sequence[InputSplit], fractions: Sequence[Sequence[float]]
) -> list[list[InputSplit]]:
    to_split = [index for index, file in enumerate(files) if fractions[index] and not file.slicing]
    results = overlapped(lambda index: split_file(files[index], fractions[index]), to_split)
    splits = dict(zip(to_split, results, strict=True))
    return [splits.get(index, [file]) for index, file in enumerate(files)]


def _is_worth_slicing(file: InputSplit, total: int, mappers: int, shard_size: int | None) -> bool:
    """Return whether a file is a pipe or a large part of the job. Only then do slices repay their scratch space."""
    if not file.weight:
        return file.end > 0
    if 3 * mappers * file.weight <= total:
        return False
    return mappers > 1 if shard_size is None else file.end > shard_size


def _slice_sizes(file: InputSplit, length: int, total: int, mappers: int, shard_size: int | None) -> SliceSizes:
    """Return how large a file's slices should be. `length` is that of its text, or 0 if it is unknown."""
    if shard_size is not None:
        return SliceSizes(shard_size, shard_size)
    if not file.weight:
        return SliceSizes(_FIRST_SLICE, _LARGEST_SLICE, 2 * mappers)
    slices_per_mapper = 16
    if length:
        total += length - file.weight
        slices_per_mapper = 96
    least = max(1, total // (slices_per_mapper * mappers), min(_SMALL_SLICE, total // (4 * mappers)))
    return SliceSizes(least, _LARGEST_SLICE, 8 * mappers, length)


def _fractions_of_size(file: InputSplit, size: int) -> list[float]:
    return [point / file.weight for point in range(size, file.weight, size)]


def _stable_shards(
    split_all: SplitAll, files: Sequence[InputSplit], basis: ShardingBasis, size: int | None
) -> list[Shard]:
    """Return shards that stay the same when other files come and go.

    Whether a group of small files ends after a file depends only on a hash of that file's name, and on its size. So a
    new file shifts no other group.
    """

    def fractions_of(file: InputSplit) -> list[float]:
        if size is not None:
            return _fractions_of_size(file, size)
        count = round((file.weight + _COST_OF_OPENING) / basis.shard_size)
        return [number / count for number in range(1, count)]

    group_size = min(size or basis.shard_size, basis.group_size)
    shards: list[list[InputSplit]] = []
    is_group_open = False
    for file, splits in zip(files, split_all([fractions_of(file) for file in files]), strict=True):
        cost = file.weight + _COST_OF_OPENING
        if is_group_open and cost < group_size:
            shards[-1] += splits
        else:
            shards += [[split] for split in splits]
        is_group_open = cost < group_size and _hash_fraction(file) * group_size > cost
    return [tuple(shard) for shard in shards]


def _hash_fraction(file: InputSplit) -> float:
    """Return a number from 0 to 1 that depends only on the file's name."""
    import hashlib

    return int.from_bytes(hashlib.sha256(ascii(file.path or file.number).encode()).digest()[:4]) / 2**32


def _shards_of_size(split_all: SplitAll, files: Sequence[InputSplit], mappers: int, size: int) -> list[Shard]:
    """Return shards of about `size`. A smaller file stays whole, and shares a shard only if no mapper idles for it."""
    group_size = 0
    if len(files) > 4 * mappers:
        total = sum(file.weight + _COST_OF_OPENING for file in files)
        group_size = min(size, total // (4 * mappers))
    shards: list[list[InputSplit]] = []
    room = 0  # in the last shard
    for file, splits in zip(files, split_all([_fractions_of_size(file, size) for file in files]), strict=True):
        if file.weight > size:
            shards += [[split] for split in splits]
            room = 0
            continue
        cost = file.weight + _COST_OF_OPENING
        if cost > room:
            shards.append([])
            room = group_size
        shards[-1].append(file)
        room -= cost
    return [tuple(shard) for shard in shards]


def _even_shards(split_all: SplitAll, files: Sequence[InputSplit], mappers: int, waits: bool) -> list[Shard]:
    """Lay the files end to end, divide that line evenly, and give each split to the interval that it falls in."""
    costs = [file.weight + _COST_OF_OPENING for file in files]
    *starts, total = accumulate(costs, initial=0)
    is_one_round = waits and total <= mappers * _SMALL_INPUT_PER_MAPPER
    points = _even_points(total, mappers, mappers if is_one_round else _even_shard_count(total, mappers))
    if mappers > 1 and not waits and files and all(file.items for file in files):
        points = _tapered(points, total, mappers)
    keeps_files_apart = len(files) <= 4 * mappers  # so few that sharing would idle a mapper

    def fractions_of(start: int, cost: int) -> list[float]:
        inside = points[bisect_right(points, start) : bisect_left(points, start + cost)]
        if keeps_files_apart and len(files) > 1:
            parts = min(len(inside) + 1, round(cost * (len(points) + 1) / total))
            if parts:
                inside = [start + cost * number // parts for number in range(1, parts)]
        return [(point - start) / cost for point in inside]

    placed: list[tuple[tuple[int, int], InputSplit]] = []  # each split, after a label of its shard
    for number, splits in enumerate(split_all(list(map(fractions_of, starts, costs)))):
        scale = costs[number] / max(1, sum(split.weight for split in splits))
        position = float(starts[number])
        for index, split in enumerate(splits):
            interval = bisect_right(points, position + split.weight * scale / 2)
            placed.append(((number, index) if keeps_files_apart else (interval, 0), split))
            position += split.weight * scale
    return [tuple(split for _, split in group) for _, group in groupby(placed, itemgetter(0))]


def _even_shard_count(total: int, mappers: int) -> int:
    """Return a number of equal shards that makes whole rounds of the mappers.

    Small inputs get more rounds, since their maps may be slow ones. Huge ones get larger shards, since each is a run
    that every reducer must merge.
    """
    largest = min(_HUGE_SHARD, max(USUAL_SHARD, total // max(_MANY_SHARDS, 8 * mappers)))
    fewest_rounds = 2 if total > mappers * _SMALL_INPUT_PER_MAPPER else 4
    return mappers * max(-(-total // (mappers * largest)), fewest_rounds)


def _tapered(points: Sequence[int], total: int, mappers: int) -> list[int]:
    """Replace the last round of shards by several rounds, each shorter than the one before."""
    tapered = list(points[: len(points) - mappers + 1])
    start = tapered[-1]
    for rounds_left in reversed(range(_TAPER_ROUNDS)):
        length = int((total - start) * _TAPER_SHARE) if rounds_left else total - start
        tapered += [start + length * number // mappers for number in range(1, mappers + 1)]
        start += length
    return sorted(set(tapered) - {total})


def _even_points(total: int, mappers: int, count: int) -> Sequence[int]:
    """Return the points that divide `total` into `count` shards, or a few more."""
    points = [total * number // count for number in range(count + 1)]
    # A long job ends on short shards, so that workers finish together even after one has fallen behind.
    final_shards = mappers * min(4, total // count // _SMALLEST_FINAL_SHARD)
    if count >= 4 * mappers and final_shards > mappers:
        start = points[-mappers - 1]
        points[-mappers - 1 :] = [
            start + (total - start) * number // final_shards for number in range(final_shards + 1)
        ]
    return sorted(set(points) - {0, total})
