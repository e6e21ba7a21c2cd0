"""The file from which reducers learn which runs count."""

import pickle
from collections.abc import Iterable
from typing import NamedTuple
from zlib import crc32

from .._encoding.runfile import Run
from .._fs import files, names
from ..errors import DamagedRunError
from .ranges import split_points


class Manifest(NamedTuple):
    runs: list[Run]  # in input order
    split_points: list[bytes]


def write(directory: str, runs: list[Run], samples: Iterable[tuple[bytes, int]], partitions: int) -> str:
    data = pickle.dumps(Manifest(runs, split_points(samples, partitions)))
    path = names.manifest(directory)
    files.write_whole(path, crc32(data).to_bytes(4) + data)
    return path


def read(path: str) -> Manifest:
    try:
        data = files.read_whole(path)
    except OSError as error:
        raise DamagedRunError(f"cannot read the list of runs {path}: {files.describe(error)}") from None
    if len(data) <= 4 or data[:4] != crc32(data[4:]).to_bytes(4):
        raise DamagedRunError(f"the list of runs {path} is damaged")
    manifest: Manifest = pickle.loads(data[4:])
    return manifest
