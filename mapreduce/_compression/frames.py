"""Split a compressed file into frames that decompress separately: bzip2's blocks, BGZF's members and zstd's frames.

Each `of_` function yields complete compressed files, whose contents add up to that of the file that it splits.
"""

from collections.abc import Callable, Iterator
from typing import BinaryIO

_STEP = 1 << 20  # bytes to read at a time
_LARGEST_FRAME = 4 << 20
_LARGEST_ZSTD_FRAME = 9 << 20  # pzstd puts 8 MB of text in a frame, which may not compress at all
_GATHERED = 256 << 10  # small frames are yielded together, until they have this many bytes

# A BGZF member is a gzip member whose header has an extra field with the member's size.
_BGZF_HEADER_BYTES = 18
_BGZF_SIGNATURE = b"\x1f\x8b\x08\x04", b"\x06\0BC\x02\0"  # at bytes 0 and 10

# A bzip2 stream is a header of four bytes, then blocks, and then an end. Each block and the end begin with a mark and
# a checksum, at any bit of a byte.
_BLOCK_MARK = 0x314159265359
_END_MARK = 0x177245385090
_MARK_BITS = 48
_CHECKSUM_BITS = 32
_END_BITS = _MARK_BITS + _CHECKSUM_BITS


class Unsplittable(Exception):
    """Only reading the file from its start can tell what comes next, or what is wrong with it."""


def _gathered(file: BinaryIO, size_of: Callable[[memoryview], int | None], largest: int) -> Iterator[bytes]:
    """Yield groups of whole frames. `size_of(data)` gives the first frame's size, or None if it is not all there."""
    data = b""
    while more := file.read(_STEP):
        data += more
        start = end = 0
        while size := size_of(memoryview(data)[end:]):
            end += size
            if end - start >= _GATHERED or end == len(data):
                yield data[start:end]
                start = end
        data = data[start:]
        if len(data) > largest:
            break
    if data:
        raise Unsplittable


def of_gzip(file: BinaryIO) -> Iterator[bytes]:
    """Yield the members of a BGZF file, in groups. Raise Unsplittable for any other gzip file."""

    def size_of(data: memoryview) -> int | None:
        if len(data) >= _BGZF_HEADER_BYTES and (bytes(data[:4]), bytes(data[10:16])) != _BGZF_SIGNATURE:
            raise Unsplittable
        size = int.from_bytes(data[16:18], "little") + 1
        return size if _BGZF_HEADER_BYTES <= size <= len(data) else None

    return _gathered(file, size_of, _LARGEST_FRAME)


def of_zstd(file: BinaryIO) -> Iterator[bytes]:
    """Yield the frames of a zstd file, in groups. Raise Unsplittable at one that is too large or damaged."""
    from .zstd import zstd

    def size_of(data: memoryview) -> int | None:
        try:
            return zstd.get_frame_size(data)
        except zstd.ZstdError:
            return None

    return _gathered(file, size_of, _LARGEST_ZSTD_FRAME)


def _bits(data: bytes, start: int, count: int) -> int:
    """Return `count` bits, from bit number `start` on, as a big-endian integer."""
    end = start + count
    covering = int.from_bytes(data[start // 8 : (end + 7) // 8])
    return (covering >> (-end % 8)) & ((1 << count) - 1)


def _marks_in(data: bytes, start: int) -> list[int]:
    """Return the numbers of the bits at which bzip2's marks begin, in order, from about byte `start` on."""
    positions = []
    for mark in (_BLOCK_MARK, _END_MARK):
        for shift in range(8):
            middle = (mark << (8 - shift)).to_bytes(7)[1:6]  # five bytes that the mark fills at this shift
            offset = data.find(middle, start + 1)
            while offset > 0:
                bit = 8 * (offset - 1) + shift
                if _bits(data, bit, _MARK_BITS) == mark:
                    positions.append(bit)
                offset = data.find(middle, offset + 1)
    return sorted(positions)


def _block_as_stream(header: bytes, data: bytes, start: int, end: int, checksum: int) -> bytes:
    """Return a bzip2 stream whose only block is the one between these bits. Its checksum is then the block's."""
    block = _bits(data, start, end - start)
    stream = (((block << _MARK_BITS) | _END_MARK) << _CHECKSUM_BITS) | checksum
    bit_count = end - start + _END_BITS
    return header + (stream << (-bit_count % 8)).to_bytes((bit_count + 7) // 8)


def of_bzip2(file: BinaryIO) -> Iterator[bytes]:
    """Yield each block of a bzip2 file as a stream of its own.

    Data may only look like a mark. The stream that it ends then fails to decompress, which the caller notices.
    """
    data = b""
    searched = 0  # the bytes of `data` that hold no new mark
    header = b""  # of the current stream, and empty between streams
    stream_checksum = 0  # combines the checksums of the current stream's blocks
    position = 0  # in bits: the current block's mark, or else the end of the last stream
    while True:
        more = file.read(_STEP)
        data += more
        for mark in _marks_in(data, searched):
            earliest = position + _MARK_BITS if header else position
            if mark < earliest or mark + _END_BITS > 8 * len(data):
                continue
            if header:
                checksum = _bits(data, position + _MARK_BITS, _CHECKSUM_BITS)
                rotated = ((stream_checksum << 1) & 0xFFFFFFFF) | (stream_checksum >> 31)
                stream_checksum = rotated ^ checksum
                yield _block_as_stream(header, data, position, mark, checksum=checksum)
            else:
                header = data[(position + 7) // 8 : mark // 8]
                if mark % 8 or len(header) != 4 or not header.startswith(b"BZh"):
                    raise Unsplittable
            position = mark
            if _bits(data, mark, _MARK_BITS) == _END_MARK:
                if _bits(data, mark + _MARK_BITS, _CHECKSUM_BITS) != stream_checksum or not b"1" <= header[3:] <= b"9":
                    raise Unsplittable
                header = b""
                stream_checksum = 0
                position = mark + _END_BITS
        data = data[position // 8 :]
        position %= 8
        searched = max(0, len(data) - 12)  # a mark and its checksum may straddle two reads
        if len(data) > _LARGEST_FRAME:
            raise Unsplittable
        if not more:
            if header and len(data) < _STEP:
                raise EOFError("the compressed data ends too soon")
            padding_bytes = 1 if position else 0  # the byte in which the last stream ends
            if len(data) > padding_bytes:
                raise Unsplittable
            return
