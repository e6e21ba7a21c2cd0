"""Choose split points that share keys out evenly, from the block indexes of sorted runs."""

from collections.abc import Iterable
from itertools import groupby
from operator import itemgetter

WeightedKeys = list[tuple[bytes, int]]  # encoded keys, each with the number of bytes that it stands for
KeyRange = tuple[bytes | None, bytes | None]  # the keys with low <= key < high, where None sets no limit
EVERYTHING: KeyRange = (None, None)

_GOLDEN_RATIO = 0.6180339887498949


def sample(blocks: WeightedKeys, count: int, seed: int) -> WeightedKeys:
    """Return about `count` keys that are evenly spaced by size, each weighted by the bytes that it stands for.

    `seed` shifts the positions, because runs that look alike must not all offer the same quantiles.
    """
    if len(blocks) <= count:
        return blocks
    step = sum(size for _, size in blocks) / count
    position = -step * (seed * _GOLDEN_RATIO % 1)
    picked = []
    for key, size in blocks:
        position += size
        if position > 0:
            strides = int(position // step) + 1
            position -= strides * step
            picked.append((key, round(strides * step)))
    return picked


def split_points(samples: Iterable[tuple[bytes, int]], parts: int) -> list[bytes]:
    """Return at most `parts - 1` ascending keys that divide the samples into parts of about equal weight.

    The target is worked out again after each part, so what follows a heavy key is still shared out evenly.
    """
    weights = [(key, sum(size for _, size in same)) for key, same in groupby(sorted(samples), itemgetter(0))]
    remaining = sum(size for _, size in weights)
    points: list[bytes] = []
    filled = 0
    for key, size in weights:
        parts_left = parts - len(points)
        if filled and parts_left > 1 and filled + size / 2 > remaining / parts_left:
            points.append(key)
            remaining -= filled
            filled = 0
        filled += size
    return points


def key_range(points: list[bytes], part: int) -> KeyRange:
    """Return the range of keys in one part. It is empty if there are too few split points to reach that part."""
    if part > len(points):
        return b"", b""
    low = points[part - 1] if part else None
    high = points[part] if part < len(points) else None
    return low, high
