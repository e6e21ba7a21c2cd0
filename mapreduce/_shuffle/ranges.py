"""Choose split points that share keys out evenly, from the block indexes of sorted runs."""

from collections.abc import Iterable
from itertools import groupby
from operator import itemgetter

WeightedKeys = list[tuple[bytes, int]]
KeyRange = tuple[bytes | None, bytes | None]
EVERYTHING: KeyRange = (None, None)

_GOLDEN = 0.6180339887498949


def sample(blocks: WeightedKeys, count: int, seed: int) -> WeightedKeys:
    """About `count` evenly spaced keys. Runs that look alike must not all offer the same quantiles."""
    if len(blocks) <= count:
        return blocks
    step = sum(size for _, size in blocks) / count
    position, picked = -step * (seed * _GOLDEN % 1), []
    for key, size in blocks:
        position += size
        if position > 0:
            strides = int(position // step) + 1
            position -= strides * step
            picked.append((key, round(strides * step)))
    return picked


def split_points(samples: Iterable[tuple[bytes, int]], parts: int) -> list[bytes]:
    """At most `parts - 1` ascending keys. After a heavy key, the rest is shared out anew."""
    weights = [(key, sum(size for _, size in same)) for key, same in groupby(sorted(samples), itemgetter(0))]
    left = sum(size for _, size in weights)
    points: list[bytes] = []
    filled = 0
    for key, size in weights:
        parts_left = parts - len(points)
        if filled and parts_left > 1 and filled + size / 2 > left / parts_left:
            points.append(key)
            left, filled = left - filled, 0
        filled += size
    return points


def key_range(points: list[bytes], part: int) -> KeyRange:
    if part > len(points):
        return b"", b""
    return points[part - 1] if part else None, points[part] if part < len(points) else None
