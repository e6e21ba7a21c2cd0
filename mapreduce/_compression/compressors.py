"""Compression in both directions. xopen tells the format of a file by its first bytes."""

import io
import math
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import chain, islice
from typing import Any, BinaryIO, cast

EXTENSIONS = {"gzip": ".gz", "bz2": ".bz2", "xz": ".xz", "zstd": ".zst"}
HEAD_BYTES = 4096
_BY_EXTENSION = {extension: kind for kind, extension in EXTENSIONS.items()} | {
    ".gzip": "gzip",
    ".tgz": "gzip",
    ".tbz2": "bz2",
    ".txz": "xz",
    ".zstd": "zstd",
}
# A zstd file may start with a skippable frame, which has any of 16 magic numbers. pzstd writes one before each frame.
_MAGIC = re.compile(rb"(?P<bz2>BZh)|(?P<gzip>\x1f\x8b\x08)|(?P<zstd>\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18)")
# There zlib-ng inflates a fifth faster than isal, which xopen would choose on Linux. On macOS it has neither.
_IS_ARM = os.uname().machine in ("aarch64", "arm64")
_MOST_GZIP_RATIO = 1032
_READY_BYTES = 2 << 20  # of a frame's text; the rest is inflated when it is needed
_ZSTD_SCALE = 4  # pzstd's frames hold that many times more text, so fewer threads fit in the same memory
_CONTROL = bytes(range(32)).translate(None, b"\t\n\v\f\r\x1b")


def bare_name(path: str) -> str:
    """In lower case, and without a web address's query or the archive that it is in."""
    return (
        re.sub(r"^(https?://[^?#]*).*|^((?:zip|tar)://.*?)::.*", r"\1\2", path.lower())
        if "://" in path
        else path.lower()
    )


def by_name(path: str) -> str | None:
    name = bare_name(path)
    return _BY_EXTENSION.get(name[name.rfind(".") :])


def kind_of(head: bytes) -> str | None:
    """Return "bz2", "gzip" or "zstd" if a file's first bytes are those of that format."""
    match = _MAGIC.match(head)
    return match.lastgroup if match else None


def is_binary(head: bytes) -> bool:
    return len(head.translate(None, _CONTROL)) < len(head)


def stated_length(file: BinaryIO, size: int) -> int:
    """Of a gzip file's text, as its end has it, or 0. That is too little past 4 GB, and for several members."""
    if file.read(2) != b"\x1f\x8b" or size < 18:
        return 0
    file.seek(size - 4)
    length = int.from_bytes(file.read(4), "little")
    return length if size <= length <= _MOST_GZIP_RATIO * size else 0


def compressing(file: Any, compression: str) -> BinaryIO:
    if compression == "zstd":  # xopen would leave the checksum out
        from .zstd import zstd

        stream = zstd.ZstdFile(file, "wb", options={zstd.CompressionParameter.checksum_flag: 1})
        stream.write(b"")  # or an empty one would lack its frame
        return cast(BinaryIO, stream)
    from xopen import xopen

    return xopen(file, "wb", threads=0, format=EXTENSIONS[compression][1:])


def decompressed(file: BinaryIO, path: str, size: int, threads: int = 1) -> Iterator[bytes] | None:
    """Chunks of up to `size` bytes; None for a file that is not compressed, which is left at its start."""
    head, named = file.read(HEAD_BYTES), by_name(path)
    file.seek(0)
    if named is None and not is_binary(head):  # which spares jobs over plain text the import
        return None
    if not head:
        raise EOFError("it is empty, which no compressed file is")
    kind = kind_of(head)
    if threads > 1 and kind:
        return _side_by_side(file, kind, size, threads)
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
    if isinstance(stream, bz2.BZ2File | lzma.LZMAFile):
        return _every_stream(
            file, bz2.BZ2Decompressor if isinstance(stream, bz2.BZ2File) else lzma.LZMADecompressor, size
        )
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


def _side_by_side(file: BinaryIO, kind: str, size: int, threads: int) -> Iterator[bytes]:
    """Frame by frame, on threads. At anything unusual it starts again in the plain way, which knows all faults."""
    from .._threads import in_threads
    from . import frames

    ready_bytes = _READY_BYTES
    if kind == "zstd":
        ready_bytes, threads = _READY_BYTES * _ZSTD_SCALE, math.ceil(threads / _ZSTD_SCALE)

    def in_turn(source: BinaryIO) -> Iterator[bytes]:
        return decompressed(source, EXTENSIONS[kind], size) or iter(())

    def begun(frame: bytes) -> tuple[list[bytes], Iterator[bytes]]:
        try:
            return list(islice(rest := in_turn(io.BytesIO(frame)), 1 + ready_bytes // size)), rest
        except Exception:
            raise frames.Uncuttable from None

    cut, given = {"bz2": frames.of_bzip2, "gzip": frames.of_gzip, "zstd": frames.of_zstd}[kind], 0
    with suppress(frames.Uncuttable):
        for ready, rest in in_threads(begun, cut(file), threads):
            for chunk in chain(ready, rest):
                given += len(chunk)
                yield chunk
        return
    file.seek(0)
    for chunk in in_turn(file):
        if given < len(chunk):
            yield chunk[given:]
        given = max(0, given - len(chunk))


def _every_stream(file: BinaryIO, decompressor: Any, size: int) -> Iterator[bytes]:
    """Python's bz2 and lzma files, which xopen gives, take a damaged or padded later stream for the end."""
    data = file.read(size)
    while True:
        stream = decompressor()
        while not stream.eof:
            if stream.needs_input and not (data := data or file.read(size)):
                raise EOFError("the compressed data ends too soon")
            chunk, data = stream.decompress(data, size), b""
            if chunk:
                yield chunk
        data = stream.unused_data
        while not (data := data.lstrip(b"\0")):
            if not (data := file.read(size)):
                return
