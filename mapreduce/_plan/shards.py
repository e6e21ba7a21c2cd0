"""Cut a job's inputs into shards."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from itertools import accumulate, groupby
from operator import itemgetter

from .._store.threads import overlapped
from ..read._source import LARGEST_SHARD, Piece, Slicing
from .job import MAX_SHARDS
from .messages import Shard

Cut = Callable[[Piece, Sequence[float]], list[Piece]]  # near these fractions

_SMALLEST_SHARD = 16 << 20
_HUGE_SHARD, _MANY_SHARDS = 512 << 20, 512
_FIRST_SLICE, _SMALL_SLICE, _LARGEST_SLICE = 256 << 10, 2 << 20, 32 << 20
_COST_OF_OPENING = 4096  # as bytes, so that a thousand empty files are work too


def plan_shards(
    cut: Cut,
    wholes: Sequence[Piece],
    mappers: int,
    shard_size: int | None,
    length_to_slice: Callable[[Piece], int | None],
) -> list[Shard]:
    total = sum(whole.weight for whole in wholes)

    def with_slicing(whole: Piece) -> Piece:
        length = length_to_slice(whole) if _is_worth_slicing(whole, total, mappers, shard_size) else None
        return whole if length is None else whole._replace(slicing=_slicing(whole, length, total, mappers, shard_size))

    def cut_all(shares: Sequence[Sequence[float]]) -> list[list[Piece]]:
        wanted = [at for at, own in enumerate(shares) if own and not wholes[at].slicing]
        pieces = dict(zip(wanted, overlapped(lambda at: cut(wholes[at], shares[at]), wanted), strict=True))
        return [pieces.get(at, [whole]) for at, whole in enumerate(wholes)]

    wholes = list(map(with_slicing, wholes))
    shards = _even(cut_all, wholes, mappers) if shard_size is None else _of_size(cut_all, wholes, mappers, shard_size)
    if not any(whole.slicing for whole in wholes):
        return shards
    return [tuple(own) for shard in shards for _, own in groupby(shard, lambda it: it.slicing and id(it))]


def _is_worth_slicing(whole: Piece, total: int, mappers: int, shard_size: int | None) -> bool:
    """Slices go through scratch space, which pays only for a pipe, or a file that is a large part of the job."""
    if not whole.weight:
        return whole.end > 0
    return 3 * mappers * whole.weight > total and (mappers > 1 if shard_size is None else whole.end > shard_size)


def _slicing(whole: Piece, length: int, total: int, mappers: int, shard_size: int | None) -> Slicing:
    if shard_size is not None:
        return Slicing(shard_size, shard_size)
    if not whole.weight:
        return Slicing(_FIRST_SLICE, _LARGEST_SLICE, 2 * mappers)
    total += length - whole.weight if length else 0
    least = max(1, total // ((32 if length else 16) * mappers), min(_SMALL_SLICE, total // (4 * mappers)))
    return Slicing(least, _LARGEST_SLICE, 8 * mappers, length)


CutAll = Callable[[Sequence[Sequence[float]]], list[list[Piece]]]


def _of_size(cut_all: CutAll, wholes: Sequence[Piece], mappers: int, size: int) -> list[Shard]:
    """An input no larger than `size` stays whole. Small ones share a shard only where no mapper idles for it."""
    total = sum(whole.weight for whole in wholes)
    if total // size > MAX_SHARDS:
        raise ValueError(f"shard_size={size} would make over {MAX_SHARDS:,} shards; use a larger one")
    room = min(size, (total + len(wholes) * _COST_OF_OPENING) // (4 * mappers)) if len(wholes) > 4 * mappers else 0
    shards: list[list[Piece]] = []
    left = 0
    shares = [[point / whole.weight for point in range(size, whole.weight, size)] for whole in wholes]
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


def _even(cut_all: CutAll, wholes: Sequence[Piece], mappers: int) -> list[Shard]:
    """Lay the inputs end to end, cut that line evenly, and give each piece to the stretch it falls in."""
    costs = [whole.weight + _COST_OF_OPENING for whole in wholes]
    *starts, total = accumulate(costs, initial=0)
    points = _even_points(total, mappers)
    apart = len(wholes) <= 4 * mappers  # so few that sharing would idle a mapper

    def shares_of(start: int, cost: int) -> list[float]:
        inside = points[bisect_right(points, start) : bisect_left(points, start + cost)]
        if apart:
            parts = min(len(inside) + 1, round(cost * (len(points) + 1) / total)) if len(wholes) > 1 else 0
            inside = [start + cost * n // parts for n in range(1, parts)] if parts else inside
        return [(point - start) / cost for point in inside]

    placed: list[tuple[tuple[int, int], Piece]] = []
    for number, pieces in enumerate(cut_all(list(map(shares_of, starts, costs)))):
        scale = costs[number] / max(1, sum(piece.weight for piece in pieces))
        position = float(starts[number])
        for index, piece in enumerate(pieces):
            stretch = bisect_right(points, position + piece.weight * scale / 2)
            placed.append(((number, index) if apart else (stretch, 0), piece))
            position += piece.weight * scale
    return [tuple(piece for _, piece in group) for _, group in groupby(placed, itemgetter(0))]


def _even_points(total: int, mappers: int) -> Sequence[int]:
    """Whole rounds of equal shards. Small inputs get more rounds, since their maps may be slow ones."""
    # Huge ones get larger shards, since each is a run that every reducer must merge.
    largest = min(_HUGE_SHARD, max(LARGEST_SHARD, total // max(_MANY_SHARDS, 8 * mappers)))
    rounds = max(-(-total // (mappers * largest)), 2 if total > mappers << 17 else 4)
    count = rounds * mappers
    points = [total * n // count for n in range(count + 1)]
    # A long job ends on short shards, so that workers finish together even after one has fallen behind.
    finer = mappers * min(4, total // count // _SMALLEST_SHARD)
    if rounds >= 4 and finer > mappers:
        last = points[-mappers - 1]
        points[-mappers - 1 :] = [last + (total - last) * n // finer for n in range(finer + 1)]
    return sorted(set(points) - {0, total})
