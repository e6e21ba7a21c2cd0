"""Write and read the manifest, the file that tells reducers which runs to merge.

It lists only the runs of accepted attempts. On disk it is a CRC-32 and then a pickle.
"""

import pickle
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple
from zlib import crc32

from .._encoding.runfile import Run
from .._fs import files, names
from ..errors import DamagedRunError
from .ranges import split_points


class Manifest(NamedTuple):
    """Lists a job's runs and, for range partitioning, the encoded keys at which partitions start."""

    runs: list[Run]  # in input order
    split_points: list[bytes]
    notes: Sequence[Any]  # that the maps left for the reduces, in input order


def write(
    directory: str, runs: list[Run], samples: Iterable[tuple[bytes, int]], partitions: int, notes: Sequence[Any] = ()
) -> str:
    """Write a manifest in `directory`, with split points chosen from `samples`, and return its path."""
    data = pickle.dumps(Manifest(runs, split_points(samples, partitions), notes))
    path = names.manifest(directory)
    files.write_whole(path, crc32(data).to_bytes(4) + data)
    return path


def read(path: str) -> Manifest:
    """Load a manifest. Raise DamagedRunError if it is unreadable or damaged."""
    try:
        data = files.read_whole(path)
    except OSError as error:
        raise DamagedRunError(f"cannot read the list of runs {path}: {files.describe(error)}") from None
    if len(data) <= 4 or data[:4] != crc32(data[4:]).to_bytes(4):
        raise DamagedRunError(f"the list of runs {path} is damaged")
    manifest: Manifest = pickle.loads(data[4:])
    return manifest
