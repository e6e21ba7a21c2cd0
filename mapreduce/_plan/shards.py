"""Cut a job's inputs into shards."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from itertools import groupby
from operator import itemgetter

from ..read._source import LARGEST_SHARD, Piece
from .job import MAX_SHARDS
from .messages import Shard

Cut = Callable[[Piece, Sequence[float]], list[Piece]]  # near these fractions

_SMALLEST_SHARD = 16 << 20
_COST_OF_OPENING = 4096  # as bytes, so that a thousand empty files are work too


def plan_shards(cut: Cut, wholes: Sequence[Piece], mappers: int, shard_size: int | None) -> list[Shard]:
    if shard_size is not None:
        return _of_size(cut, wholes, mappers, shard_size)
    return _even(cut, wholes, mappers)


def _of_size(cut: Cut, wholes: Sequence[Piece], mappers: int, size: int) -> list[Shard]:
    """An input no larger than `size` stays whole. Small ones share a shard only where no mapper idles for it."""
    total = sum(whole.weight for whole in wholes)
    if total // size > MAX_SHARDS:
        raise ValueError(f"shard_size={size} would make over {MAX_SHARDS:,} shards; use a larger one")
    room = min(size, (total + len(wholes) * _COST_OF_OPENING) // (4 * mappers)) if len(wholes) > 4 * mappers else 0
    shards: list[list[Piece]] = []
    left = 0
    for whole in wholes:
        if shares := [point / whole.weight for point in range(size, whole.weight, size)]:
            shards += [[piece] for piece in cut(whole, shares)]
            left = 0
            continue
        cost = whole.weight + _COST_OF_OPENING
        if cost > left:
            shards.append([])
            left = room
        shards[-1].append(whole)
        left -= cost
    return [tuple(shard) for shard in shards]


def _even(cut: Cut, wholes: Sequence[Piece], mappers: int) -> list[Shard]:
    """Lay the inputs end to end, cut that line evenly, and give each piece to the stretch it falls in."""
    costs = [whole.weight + _COST_OF_OPENING for whole in wholes]
    total = sum(costs)
    points = _even_points(total, mappers)
    apart = len(wholes) <= 4 * mappers  # so few that sharing would idle a mapper
    placed: list[tuple[tuple[int, int], Piece]] = []
    start = 0
    for number, (whole, cost) in enumerate(zip(wholes, costs, strict=True)):
        inside = points[bisect_right(points, start) : bisect_left(points, start + cost)]
        if apart:
            parts = min(len(inside) + 1, round(cost * (len(points) + 1) / total)) if len(wholes) > 1 else 0
            inside = [start + cost * n // parts for n in range(1, parts)] if parts else inside
        pieces = cut(whole, [(p - start) / cost for p in inside]) if inside else [whole]
        scale = cost / max(1, sum(piece.weight for piece in pieces))
        position = float(start)
        for index, piece in enumerate(pieces):
            stretch = bisect_right(points, position + piece.weight * scale / 2)
            placed.append(((number, index) if apart else (stretch, 0), piece))
            position += piece.weight * scale
        start += cost
    return [tuple(piece for _, piece in group) for _, group in groupby(placed, itemgetter(0))]


def _even_points(total: int, mappers: int) -> Sequence[int]:
    """Whole rounds of equal shards. Small inputs get more rounds, since their maps may be slow ones."""
    rounds = max(-(-total // (mappers * LARGEST_SHARD)), 2 if total > mappers << 17 else 4)
    count = rounds * mappers
    points = [total * n // count for n in range(count + 1)]
    # A long job ends on short shards, so that workers finish together even after one has fallen behind.
    finer = mappers * (total // count // _SMALLEST_SHARD)
    if rounds >= 4 and finer > mappers:
        last = points[-mappers - 1]
        points[-mappers - 1 :] = [last + (total - last) * n // finer for n in range(finer + 1)]
    return sorted(set(points) - {0, total})
