"""Compression in both directions. xopen tells the format of a file by its first bytes."""

import re
import sys
from collections.abc import Iterator
from typing import Any, BinaryIO, cast

EXTENSIONS = {"gzip": ".gz", "bz2": ".bz2", "xz": ".xz", "zstd": ".zst"}
HEAD_BYTES = 4096
_OTHER_EXTENSIONS = {".gzip": "gzip", ".tgz": "gzip", ".tbz2": "bz2", ".txz": "xz", ".zstd": "zstd"}
_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x1a\x1c-\x1f]")


def bare_name(path: str) -> str:
    """In lower case, and without a web address's query or the archive that it is in."""
    return (
        re.sub(r"^(https?://[^?#]*).*|^((?:zip|tar)://.*?)::.*", r"\1\2", path.lower())
        if "://" in path
        else path.lower()
    )


def by_name(path: str) -> str | None:
    name = bare_name(path)
    known = {extension: kind for kind, extension in EXTENSIONS.items()} | _OTHER_EXTENSIONS
    return known.get(name[name.rfind(".") :])


def is_binary(head: bytes) -> bool:
    return _CONTROL.search(head) is not None


def compressing(file: Any, compression: str) -> BinaryIO:
    if compression == "zstd":  # xopen would leave the checksum out
        if sys.version_info >= (3, 14):
            from compression import zstd
        else:
            from backports import zstd

        stream = zstd.ZstdFile(file, "wb", options={zstd.CompressionParameter.checksum_flag: 1})
        stream.write(b"")  # or an empty one would lack its frame
        return cast(BinaryIO, stream)
    from xopen import xopen

    return xopen(file, "wb", threads=0, format=EXTENSIONS[compression][1:])


def decompressed(file: BinaryIO, path: str, size: int) -> Iterator[bytes] | None:
    """Chunks of up to `size` bytes; None for a file that is not compressed, which is left at its start."""
    head, named = file.read(HEAD_BYTES), by_name(path)
    file.seek(0)
    if named is None and not is_binary(head):  # which spares jobs over plain text the import
        return None
    if not head:
        raise EOFError("it is empty, which no compressed file is")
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
