"""The Parquet sink. Only its parts need pyarrow."""

import os
from collections.abc import Sequence
from importlib.util import find_spec
from typing import BinaryIO

from ._sink import DEFAULT_NAME, PartWriter, Sink

_CODECS = ("snappy", "gzip", "zstd", "brotli", "lz4")


class Parquet(Sink):
    """Columns `key` and `value`. `compression` names Parquet's own codec, by default snappy."""

    def __init__(
        self,
        dir: str | os.PathLike[str],
        overwrite: bool = False,
        name: str = DEFAULT_NAME + ".parquet",
        compression: str | None = None,
    ) -> None:
        if find_spec("pyarrow") is None:
            raise ImportError("write.parquet needs pyarrow; install the 'parquet' extra")
        if compression not in (None, *_CODECS):
            raise ValueError(f"compression must be one of {', '.join(_CODECS)}, not {compression!r}")
        super().__init__(dir, overwrite, name)
        self._codec = compression or "snappy"

    def open(self, file: BinaryIO) -> PartWriter:
        from ._parquet_parts import Part

        return Part(file, self._codec)

    def _reconcile(self, parts: Sequence[str]) -> None:
        from ._parquet_parts import reconcile

        reconcile(parts, self._codec)
