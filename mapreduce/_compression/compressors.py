"""Compress and decompress streams of gzip, bzip2, xz and zstd. xopen tells the format of a file by its first bytes."""

import io
import math
import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain, islice
from typing import TYPE_CHECKING, Any, BinaryIO, cast

if TYPE_CHECKING:
    from bz2 import BZ2Decompressor
    from lzma import LZMADecompressor

EXTENSIONS = {"gzip": ".gz", "bz2": ".bz2", "xz": ".xz", "zstd": ".zst"}
HEAD_BYTES = 4096  # how much of a file is looked at to tell its format
_BY_EXTENSION = {extension: kind for kind, extension in EXTENSIONS.items()} | {
    ".gzip": "gzip",
    ".tgz": "gzip",
    ".tbz2": "bz2",
    ".txz": "xz",
    ".zstd": "zstd",
}
# A zstd file may start with a skippable frame, which has any of 16 magic numbers. pzstd writes one before each frame.
_MAGIC = rb"(?P<bz2>BZh)|(?P<gzip>\x1f\x8b\x08)|(?P<zstd>\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18)"
# On ARM, zlib-ng inflates a fifth faster than isal, which xopen would choose on Linux. On macOS it has neither.
_IS_ARM = os.uname().machine in ("aarch64", "arm64")
_MOST_GZIP_RATIO = 1032  # the best that deflate can do
_READY_BYTES = 2 << 20  # how much of a frame a thread decompresses ahead; the reader does the rest as it needs it
_ZSTD_SCALE = 4  # pzstd's frames hold that many times more text, so fewer threads fit in the same memory
_CONTROL = bytes(range(32)).translate(None, b"\t\n\v\f\r\x1b")


def bare_name(path: str) -> str:
    """Return a path in lower case, and without a web address's query or the URL of the archive that it is in."""
    if "://" not in path:
        return path.lower()
    return re.sub(r"^(https?://[^?#]*).*|^((?:zip|tar)://.*?)::.*", r"\1\2", path.lower())


def by_name(path: str) -> str | None:
    """Return the compression that a file's extension stands for, such as "gzip", or None."""
    name = bare_name(path)
    return _BY_EXTENSION.get(name[name.rfind(".") :])


def kind_of(head: bytes) -> str | None:
    """Return "bz2", "gzip" or "zstd" if a file's first bytes are those of that format."""
    match = re.match(_MAGIC, head)
    return match.lastgroup if match else None


def is_binary(head: bytes) -> bool:
    """Return whether a file's first bytes hold control characters that text would not."""
    return len(head.translate(None, _CONTROL)) < len(head)


def stated_length(file: BinaryIO, size: int) -> int:
    """Return the decompressed length that a gzip file of this size gives at its end, or 0 if it gives none that fits.

    That length is too small past 4 GB, and for a file of several members.
    """
    if file.read(2) != b"\x1f\x8b" or size < 18:
        return 0
    file.seek(size - 4)
    length = int.from_bytes(file.read(4), "little")
    return length if size <= length <= _MOST_GZIP_RATIO * size else 0


def compressing(file: Any, compression: str) -> BinaryIO:
    """Return a stream that compresses what is written to it into `file`."""
    if compression == "zstd":  # xopen would leave the checksum out
        from .zstd import zstd

        stream = zstd.ZstdFile(file, "wb", options={zstd.CompressionParameter.checksum_flag: 1})
        stream.write(b"")  # otherwise an empty file would have no frame
        return cast(BinaryIO, stream)
    from xopen import xopen

    return xopen(file, "wb", threads=0, format=EXTENSIONS[compression][1:])


def decompressed(file: BinaryIO, path: str, size: int, threads: int = 1) -> Iterator[bytes] | None:
    """Return a file's decompressed bytes, in chunks of up to `size`.

    For a file that is not compressed, return None and leave the file at its start.
    """
    head = file.read(HEAD_BYTES)
    named = by_name(path)
    file.seek(0)
    if named is None and not is_binary(head):  # jobs over plain text need not import xopen
        return None
    if not head:
        raise EOFError("it is empty, which no compressed file is")
    kind = kind_of(head)
    if threads > 1 and kind:
        return _in_parallel(file, kind, size, threads)
    if kind == "zstd":  # xopen does not know skippable frames
        return _zstd_chunks(file, size)
    if _IS_ARM and head.startswith(b"\x1f\x8b"):
        from zlib_ng.gzip_ng import GzipNGFile

        return iter(partial(GzipNGFile(fileobj=file).read, size), b"")
    import bz2
    import lzma

    from xopen import xopen

    stream = xopen(file, "rb", threads=0)
    if stream is file:
        if named is None:
            return None
        if not is_binary(head):
            raise ValueError(f"its name says {named}, but it is not compressed; rename it")
        stream = xopen(file, "rb", threads=0, format=EXTENSIONS[named][1:])
    if isinstance(stream, bz2.BZ2File):
        return _every_stream(file, bz2.BZ2Decompressor, size)
    if isinstance(stream, lzma.LZMAFile):
        return _every_stream(file, lzma.LZMADecompressor, size)
    return iter(lambda: stream.read(size), b"")


def _zstd_chunks(file: BinaryIO, size: int) -> Iterator[bytes]:
    from .zstd import zstd

    try:
        yield from iter(partial(zstd.ZstdFile(file).read, size), b"")
    except zstd.ZstdError as error:
        if "too much memory" not in str(error):
            raise
        raise NotImplementedError(
            "it needs a zstd window of more than 128 MB; decompress it first, with `zstd -d --long=31`"
        ) from None


def _in_parallel(file: BinaryIO, kind: str, size: int, threads: int) -> Iterator[bytes]:
    """Decompress a file frame by frame, on threads.

    At anything unusual, start again sequentially and skip what has been yielded. That way reads every valid file, and
    reports every fault properly.
    """
    from .._threads import in_threads
    from . import frames

    ready_bytes = _READY_BYTES
    if kind == "zstd":
        ready_bytes *= _ZSTD_SCALE
        threads = math.ceil(threads / _ZSTD_SCALE)

    def sequentially(source: BinaryIO) -> Iterator[bytes]:
        return decompressed(source, EXTENSIONS[kind], size) or iter(())

    def start_frame(frame: bytes) -> tuple[list[bytes], Iterator[bytes]]:
        """Return a frame's first chunks, and an iterator of the others."""
        try:
            chunks = sequentially(io.BytesIO(frame))
            return list(islice(chunks, 1 + ready_bytes // size)), chunks
        except Exception:
            raise frames.Unsplittable from None

    frames_of = {"bz2": frames.of_bzip2, "gzip": frames.of_gzip, "zstd": frames.of_zstd}[kind]
    yielded = 0
    with suppress(frames.Unsplittable):
        for ready, rest in in_threads(start_frame, frames_of(file), threads):
            for chunk in chain(ready, rest):
                yielded += len(chunk)
                yield chunk
        return
    file.seek(0)
    to_skip = yielded
    for chunk in sequentially(file):
        if to_skip < len(chunk):
            yield chunk[to_skip:]
        to_skip = max(0, to_skip - len(chunk))


def _every_stream(
    file: BinaryIO, new_decompressor: "Callable[[], BZ2Decompressor | LZMADecompressor]", size: int
) -> Iterator[bytes]:
    """Decompress all the streams of a bzip2 or xz file, and skip any zeros that pad them.

    Python's bz2 and lzma files, which xopen gives, take a damaged or padded later stream for the end.
    """
    data = file.read(size)
    while True:
        stream = new_decompressor()
        while not stream.eof:
            if stream.needs_input and not data:
                data = file.read(size)
                if not data:
                    raise EOFError("the compressed data ends too soon")
            chunk = stream.decompress(data, size)
            data = b""
            if chunk:
                yield chunk
        data = stream.unused_data.lstrip(b"\0")
        while not data:
            data = file.read(size)
            if not data:
                return
            data = data.lstrip(b"\0")
