"""Sources that are made of files."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from .._store import files, listing, streams
from ..errors import InputError, MapReduceError
from ._place import Place
from ._source import Batch, Batched, Piece, Planning, Reject, cannot_resume

Path = str | os.PathLike[str]
Paths = Path | Iterable[Path]

_USUAL_COMPRESSION = 4


class FileSource(Batched):
    """A piece's `detail` is its file's stamp."""

    def __init__(self, paths: Paths) -> None:
        listed: Any = [paths] if isinstance(paths, str | bytes | os.PathLike) else paths
        if not isinstance(listed, Iterable):
            raise TypeError(f"expected a path or a list of paths, not {type(paths).__name__}")
        self._patterns = [files.normalize(path) for path in listed]
        if not self._patterns:
            raise ValueError("the list of paths is empty")

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_patterns": []}  # workers are told which file to read

    def _survey(self, index: int, planning: Planning) -> list[Piece]:
        wholes = []
        for pattern in self._patterns:
            for path, stamp in listing.find(pattern):
                location = files.absolute(path)
                if stamp is None:
                    location = _spool(path, planning)
                    stamp = files.stamp(location)
                weight = stamp.size * (_USUAL_COMPRESSION if streams.compression_of(path) else 1)
                wholes.append(Piece(index, path, location, 0, stamp.size, weight, stamp))
        return wholes

    def _identify(self, piece: Piece) -> Any:
        return piece


def _spool(path: str, planning: Planning) -> str:
    """Copy what can be read only once, so that it can be sharded and its tasks retried."""
    if planning.resuming:
        raise cannot_resume(f"{Place(path)}, which can be read only once")
    copy = files.NewFile(planning.new_spool())
    for chunk in streams.chunks_of_stream(path):
        copy.write(chunk)
    copy.finish()
    return copy.location


@contextmanager
def reading(piece: Piece) -> Iterator[None]:
    """Name the file in any failure. Each decompressor and parser has exceptions of its own."""
    try:
        yield
    except MapReduceError:
        raise
    except Exception as error:
        raise InputError(f"cannot read {Place(piece.path)}: {files.describe(error)}") from None


class FileNames(FileSource):
    def _read(self, piece: Piece, reject: Reject) -> Iterator[Batch]:
        here = piece.path is not None and files.absolute(piece.path) == piece.location
        yield Batch([piece.path if here else piece.location], lambda _: Place(piece.path))
