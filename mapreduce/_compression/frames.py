"""Cut a compressed file into frames that can be inflated apart: bzip2's blocks, BGZF's members and zstd's frames.

Each function gives whole compressed files, whose texts add up to that of the one it cuts.
"""

from collections.abc import Callable, Iterator
from typing import BinaryIO

_STEP = 1 << 20
_LARGEST = 4 << 20
_LARGEST_ZSTD = 9 << 20  # pzstd puts 8 MB of text in a frame, which may not compress at all
_GATHERED = 256 << 10  # small frames go together
_BLOCK, _END = 0x314159265359, 0x177245385090  # bzip2's marks, of 48 bits
_BGZF = b"\x1f\x8b\x08\x04", b"\x06\0BC\x02\0"


class Uncuttable(Exception):
    """Only reading the file from its start can tell what comes next, or what is wrong with it."""


def _gathered(file: BinaryIO, size_of: Callable[[memoryview], int | None], largest: int) -> Iterator[bytes]:
    """`size_of` gives that of the first frame, if it is all there."""
    data = b""
    while more := file.read(_STEP):
        data, start, end = data + more, 0, 0
        while size := size_of(memoryview(data)[end:]):
            end += size
            if end - start >= _GATHERED or end == len(data):
                yield data[start:end]
                start = end
        if len(data := data[start:]) > largest:
            break
    if data:
        raise Uncuttable


def of_gzip(file: BinaryIO) -> Iterator[bytes]:
    def size_of(data: memoryview) -> int | None:
        if len(data) >= 18 and (bytes(data[:4]), bytes(data[10:16])) != _BGZF:
            raise Uncuttable
        size = int.from_bytes(data[16:18], "little") + 1
        return size if 18 <= size <= len(data) else None

    return _gathered(file, size_of, _LARGEST)


def of_zstd(file: BinaryIO) -> Iterator[bytes]:
    from .zstd import zstd

    def size_of(data: memoryview) -> int | None:
        try:
            return zstd.get_frame_size(data)
        except zstd.ZstdError:
            return None

    return _gathered(file, size_of, _LARGEST_ZSTD)


def _bits(data: bytes, start: int, count: int) -> int:
    end = start + count
    return int.from_bytes(data[start // 8 : (end + 7) // 8]) >> -end % 8 & (1 << count) - 1


def _marks_in(data: bytes, start: int) -> list[int]:
    """The bits at which bzip2's marks begin, from about this byte on. A mark may begin anywhere in a byte."""
    found = []
    for mark in (_BLOCK, _END):
        for shift in range(8):
            middle, at = (mark << 8 - shift).to_bytes(7)[1:6], start
            while (at := data.find(middle, at + 1)) > 0:
                if _bits(data, bit := 8 * (at - 1) + shift, 48) == mark:
                    found.append(bit)
    return sorted(found)


def of_bzip2(file: BinaryIO) -> Iterator[bytes]:
    """A block becomes a stream of its own. Where data only looks like a mark, that stream fails to inflate."""
    data, searched, total = b"", 0, 0
    header = b""  # of the stream in hand
    at = 0  # in bits: the mark in hand, or else the end of the last stream
    while True:
        more = file.read(_STEP)
        data += more
        for mark in _marks_in(data, searched):
            if mark < at + 48 * bool(header) or mark + 80 > 8 * len(data):
                continue
            if header:
                checksum, size = _bits(data, at + 48, 32), mark - at + 80
                total = (total << 1 & 0xFFFFFFFF | total >> 31) ^ checksum
                stream = (_bits(data, at, mark - at) << 48 | _END) << 32 | checksum
                yield header + (stream << -size % 8).to_bytes((size + 7) // 8)
            elif mark % 8 or not (header := data[(at + 7) // 8 : mark // 8]).startswith(b"BZh") or len(header) != 4:
                raise Uncuttable
            at = mark
            if _bits(data, mark, 48) == _END:
                if _bits(data, mark + 48, 32) != total or not b"1" <= header[3:] <= b"9":
                    raise Uncuttable
                header, at, total = b"", mark + 80, 0
        data, at = data[at // 8 :], at % 8
        searched = max(0, len(data) - 12)
        if not more and header and len(data) < _STEP:
            raise EOFError("the compressed data ends too soon")
        if len(data) > _LARGEST or (not more and len(data) > bool(at)):
            raise Uncuttable
        if not more:
            return
