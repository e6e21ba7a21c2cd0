"""Cut a job's inputs into shards."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from itertools import accumulate, groupby
from operator import itemgetter
from typing import NamedTuple

from .._threads import overlapped
from ..read._source import LARGEST_SHARD, InputSplit, Slicing
from .job import MAX_SHARDS
from .messages import Shard

Cut = Callable[[InputSplit, Sequence[float]], list[InputSplit]]  # near these fractions

_SMALL_SHARE, _SMALLEST_SHARD = 128 << 10, 16 << 20
_HUGE_SHARD, _MANY_SHARDS = 512 << 20, 512
_FIRST_SLICE, _SMALL_SLICE, _LARGEST_SLICE = 256 << 10, 1 << 20, 32 << 20
_GROUPS, _FEW_TASKS, _DRIFT = 128, 1024, 16
_COST_OF_OPENING = 4096  # as bytes, so that a thousand empty files are work too


class ShardingBasis(NamedTuple):
    """What a job's input and machine were when it was first run, for cuts that must stay where they are."""

    total: int
    files: int
    mappers: int

    @classmethod
    def of(cls, wholes: Sequence[InputSplit], mappers: int) -> "ShardingBasis":
        return cls(sum(whole.weight for whole in wholes), len(wholes), mappers)

    @property
    def _cost(self) -> int:
        return self.total + self.files * _COST_OF_OPENING

    @property
    def shard_size(self) -> int:
        return max(1, self._cost // _even_count(self._cost, self.mappers))

    @property
    def group_size(self) -> int:
        groups = max(_GROUPS, 4 * self.mappers)
        return self._cost // groups if self.files > 2 * groups else 0

    def suits(self, now: "ShardingBasis") -> bool:
        """Unless it would make far too many tasks of the input as it is now, or too few."""

        def tasks(input: ShardingBasis) -> int:
            groups = input._cost // self.group_size if self.group_size else input.files
            return max(input._cost // self.shard_size, min(input.files, groups))

        return self._cost <= _DRIFT * now._cost and tasks(now) <= max(_FEW_TASKS, _DRIFT * tasks(self))


def plan_shards(
    cut: Cut,
    wholes: Sequence[InputSplit],
    mappers: int,
    shard_size: int | None,
    length_to_slice: Callable[[InputSplit], int | None],
    basis: ShardingBasis | None = None,
    waits: bool = False,
) -> list[Shard]:
    """With a `basis`, a file's cuts depend on no other file. A map that `waits` idles as each task drains."""
    total = sum(whole.weight for whole in wholes)

    if basis is not None:
        total, mappers = basis.total, basis.mappers

    def with_slicing(whole: InputSplit) -> InputSplit:
        length = length_to_slice(whole) if _is_worth_slicing(whole, total, mappers, shard_size) else None
        return whole if length is None else whole._replace(slicing=_slicing(whole, length, total, mappers, shard_size))

    def cut_all(shares: Sequence[Sequence[float]]) -> list[list[InputSplit]]:
        wanted = [at for at, own in enumerate(shares) if own and not wholes[at].slicing]
        pieces = dict(zip(wanted, overlapped(lambda at: cut(wholes[at], shares[at]), wanted), strict=True))
        return [pieces.get(at, [whole]) for at, whole in enumerate(wholes)]

    wholes = list(map(with_slicing, wholes))
    if shard_size is not None and sum(whole.weight for whole in wholes) // shard_size > MAX_SHARDS:
        raise ValueError(f"shard_size={shard_size} would make over {MAX_SHARDS:,} shards; use a larger one")
    if basis is not None:
        shards = _steady(cut_all, wholes, basis, shard_size)
    else:
        shards = (
            _even(cut_all, wholes, mappers, waits)
            if shard_size is None
            else _of_size(cut_all, wholes, mappers, shard_size)
        )
    if not any(whole.slicing for whole in wholes):
        return shards
    return [tuple(own) for shard in shards for _, own in groupby(shard, lambda it: it.slicing and id(it))]


def _is_worth_slicing(whole: InputSplit, total: int, mappers: int, shard_size: int | None) -> bool:
    """Slices go through scratch space, which pays only for a pipe, or a file that is a large part of the job."""
    if not whole.weight:
        return whole.end > 0
    return 3 * mappers * whole.weight > total and (mappers > 1 if shard_size is None else whole.end > shard_size)


def _slicing(whole: InputSplit, length: int, total: int, mappers: int, shard_size: int | None) -> Slicing:
    if shard_size is not None:
        return Slicing(shard_size, shard_size)
    if not whole.weight:
        return Slicing(_FIRST_SLICE, _LARGEST_SLICE, 2 * mappers)
    total += length - whole.weight if length else 0
    least = max(1, total // ((96 if length else 16) * mappers), min(_SMALL_SLICE, total // (4 * mappers)))
    return Slicing(least, _LARGEST_SLICE, 8 * mappers, length)


CutAll = Callable[[Sequence[Sequence[float]]], list[list[InputSplit]]]


def _shares_of_size(whole: InputSplit, size: int) -> list[float]:
    return [point / whole.weight for point in range(size, whole.weight, size)]


def _steady(cut_all: CutAll, wholes: Sequence[InputSplit], basis: ShardingBasis, size: int | None) -> list[Shard]:
    """A group of small files ends after one that its own name and size choose, so a new file shifts no other group."""

    def shares_of(whole: InputSplit) -> list[float]:
        count = round((whole.weight + _COST_OF_OPENING) / basis.shard_size)
        return [n / count for n in range(1, count)] if size is None else _shares_of_size(whole, size)

    group = min(size or basis.shard_size, basis.group_size)
    shards: list[list[InputSplit]] = []
    is_open = False
    for whole, pieces in zip(wholes, cut_all(list(map(shares_of, wholes))), strict=True):
        cost = whole.weight + _COST_OF_OPENING
        if is_open and cost < group:
            shards[-1] += pieces
        else:
            shards += [[piece] for piece in pieces]
        is_open = cost < group and _lot(whole) * group > cost
    return [tuple(shard) for shard in shards]


def _lot(whole: InputSplit) -> float:
    import hashlib

    return int.from_bytes(hashlib.sha256(ascii(whole.path or whole.number).encode()).digest()[:4]) / 2**32


def _of_size(cut_all: CutAll, wholes: Sequence[InputSplit], mappers: int, size: int) -> list[Shard]:
    """An input no larger than `size` stays whole. Small ones share a shard only where no mapper idles for it."""
    total = sum(whole.weight for whole in wholes)
    room = min(size, (total + len(wholes) * _COST_OF_OPENING) // (4 * mappers)) if len(wholes) > 4 * mappers else 0
    shards: list[list[InputSplit]] = []
    left = 0
    shares = [_shares_of_size(whole, size) for whole in wholes]
    for whole, pieces in zip(wholes, cut_all(shares), strict=True):
        if whole.weight > size:
            shards += [[piece] for piece in pieces]
            left = 0
            continue
        cost = whole.weight + _COST_OF_OPENING
        if cost > left:
            shards.append([])
            left = room
        shards[-1].append(whole)
        left -= cost
    return [tuple(shard) for shard in shards]


def _even(cut_all: CutAll, wholes: Sequence[InputSplit], mappers: int, waits: bool) -> list[Shard]:
    """Lay the inputs end to end, cut that line evenly, and give each piece to the stretch it falls in."""
    costs = [whole.weight + _COST_OF_OPENING for whole in wholes]
    *starts, total = accumulate(costs, initial=0)
    is_one_round = waits and total <= mappers * _SMALL_SHARE
    points = _even_points(total, mappers, mappers if is_one_round else _even_count(total, mappers))
    apart = len(wholes) <= 4 * mappers  # so few that sharing would idle a mapper

    def shares_of(start: int, cost: int) -> list[float]:
        inside = points[bisect_right(points, start) : bisect_left(points, start + cost)]
        if apart:
            parts = min(len(inside) + 1, round(cost * (len(points) + 1) / total)) if len(wholes) > 1 else 0
            inside = [start + cost * n // parts for n in range(1, parts)] if parts else inside
        return [(point - start) / cost for point in inside]

    placed: list[tuple[tuple[int, int], InputSplit]] = []
    for number, pieces in enumerate(cut_all(list(map(shares_of, starts, costs)))):
        scale = costs[number] / max(1, sum(piece.weight for piece in pieces))
        position = float(starts[number])
        for index, piece in enumerate(pieces):
            stretch = bisect_right(points, position + piece.weight * scale / 2)
            placed.append(((number, index) if apart else (stretch, 0), piece))
            position += piece.weight * scale
    return [tuple(piece for _, piece in group) for _, group in groupby(placed, itemgetter(0))]


def _even_count(total: int, mappers: int) -> int:
    """Whole rounds of equal shards. Small inputs get more rounds, since their maps may be slow ones."""
    # Huge ones get larger shards, since each is a run that every reducer must merge.
    largest = min(_HUGE_SHARD, max(LARGEST_SHARD, total // max(_MANY_SHARDS, 8 * mappers)))
    return mappers * max(-(-total // (mappers * largest)), 2 if total > mappers * _SMALL_SHARE else 4)


def _even_points(total: int, mappers: int, count: int) -> Sequence[int]:
    points = [total * n // count for n in range(count + 1)]
    # A long job ends on short shards, so that workers finish together even after one has fallen behind.
    finer = mappers * min(4, total // count // _SMALLEST_SHARD)
    if count >= 4 * mappers and finer > mappers:
        last = points[-mappers - 1]
        points[-mappers - 1 :] = [last + (total - last) * n // finer for n in range(finer + 1)]
    return sorted(set(points) - {0, total})
