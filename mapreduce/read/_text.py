"""Turn chunks of bytes into blocks of whole lines, and find and count line ends.

Undecodable bytes do not stop the reading, since the lines that hold them may be skipped. They become UNDECODABLE, and
the text is passed on with a *fault*: the message for such a line. The fault of good text is empty.
"""

import codecs
import importlib
import io
import re
from collections.abc import Iterator
from typing import Any, AnyStr, BinaryIO, NamedTuple

from .._encoding.limits import MAX_RECORD_BYTES
from .._native import loops
from ..errors import InputError
from ._location import RecordLocation
from ._not_text import ENCODING_ADVICE

CHUNK = 48 << 10  # the size of a read; it is small, so that a block's lines are still in cache when map gets them
_LONG_TEXT = 1 << 20
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")
UTF8_BOM_AS_LATIN1 = "\xef\xbb\xbf"
UNDECODABLE = "\udfff"  # a lone surrogate, which no strict decoder gives
codecs.register_error("mapreduce.mark", lambda error: (UNDECODABLE, error.end))


class Block(NamedTuple):
    """Holds some whole lines of a split, decoded."""

    text: str  # with its line ends as they are in the file
    origin: RecordLocation  # the location of the split's first line
    done: float  # the fraction of the split that has been read
    fault: str  # if not empty, why the text holds UNDECODABLE


def line_start(file: BinaryIO, offset: int, limit: int) -> int:
    """Return the first position from `offset` on that starts the file or follows a line feed, or else `limit`."""
    if offset == 0:
        return 0
    position = file.seek(offset - 1)
    while position < limit:
        data = file.read(min(8192, limit - position))
        index = data.find(b"\n")
        if index >= 0:
            return position + index + 1
        position += len(data)
    return limit


def line_ends(text: AnyStr) -> tuple[AnyStr, AnyStr]:
    """Return a line feed and a carriage return, of the same type as `text`."""
    if isinstance(text, str):
        return ("\n", "\r")
    return (b"\n", b"\r")


def count_lines(text: AnyStr, only_line_feeds: bool = False) -> int:
    """Return the number of line ends in the text."""
    feed, carriage_return = line_ends(text)
    feeds = text.count(feed) if isinstance(text, str) else loops.count_line_feeds(text)
    if only_line_feeds or carriage_return not in text:
        return feeds
    return feeds + text.count(carriage_return) - text.count(carriage_return + feed)


def with_line_feeds(text: AnyStr) -> AnyStr:
    """Return the text with every line end made a line feed."""
    feed, carriage_return = line_ends(text)
    if carriage_return not in text:
        return text
    return text.replace(carriage_return + feed, feed).replace(carriage_return, feed)


def iter_lines(text: str) -> Iterator[str]:
    """Return an iterator over the lines of `text`, with their line ends."""
    if len(text) < _LONG_TEXT:
        return io.StringIO(text, newline="")  # faster, but it takes four bytes for each character
    return map(re.Match.group, _LINE.finditer(text))


def legible(text: str) -> str:
    """Return the text with the replacement character in place of each UNDECODABLE, so that it can be printed."""
    return text.replace(UNDECODABLE, "\ufffd")


def is_splittable(encoding: str) -> bool:
    """Return whether decoding can begin after any byte 0x0A of a file in this encoding."""
    if encoding in ("utf-8", "ascii", "iso8859-1"):
        return True
    module = importlib.import_module(codecs.getincrementaldecoder(encoding).__module__)
    table = getattr(module, "decoding_table", "")  # only single-byte encodings have one
    return bool(table[:128] == bytes(range(128)).decode())


def chunks_of_range(file: BinaryIO, position: int, end: int, chunk_size: int) -> Iterator[bytes]:
    """Yield the bytes of the lines that start before `end`. The file must be at `position`, where a line starts."""
    if position >= end:
        return
    while data := file.read(chunk_size):
        if position + len(data) >= end:
            last_feed = data.find(b"\n", max(0, end - 1 - position))
            if last_feed >= 0:
                yield data[: last_feed + 1]
                return
        position += len(data)
        yield data


def decode_chunks(
    chunks: Iterator[bytes], offset: int, encoding: str, errors: str, *, byte_order_mark: str
) -> Iterator[tuple[str, str]]:
    """Decode chunks that start at `offset` in their file, and yield each text with its fault.

    `byte_order_mark` is dropped from the top of the file.
    """
    decoder = codecs.getincrementaldecoder(encoding)(errors)
    prefix = "" if offset else byte_order_mark
    is_final = False
    while not is_final:
        data = next(chunks, b"")
        is_final = not data
        offset += len(data)
        fault = ""
        state = decoder.getstate()
        try:
            text = decoder.decode(data, is_final)
        except UnicodeDecodeError as error:
            fault = (
                f"byte 0x{error.object[error.start]:02X} at offset {offset - len(error.object) + error.start} "
                f"is not {encoding}. {ENCODING_ADVICE}"
            )
            decoder.setstate(state)
            decoder.errors = "mapreduce.mark"
            text = decoder.decode(data, is_final)
            decoder.errors = errors
        if text:
            yield text.removeprefix(prefix), fault
            prefix = ""


def keep_undecoded(chunks: Iterator[bytes], offset: int) -> Iterator[tuple[bytes, str]]:
    """Stand in for a decoder: pass each chunk on as it is, with no fault."""
    return ((chunk, "") for chunk in chunks)


def whole_lines(texts: Iterator[tuple[AnyStr, str]], origin: RecordLocation) -> Iterator[tuple[AnyStr, str]]:
    """Regroup texts and their faults into blocks that end at line ends. Only the last block may lack one."""
    pending: list[Any] = []  # the parts of the next block: str, or bytes and memoryviews
    pending_size = 0
    fault = ""
    for text, new_fault in texts:
        fault = fault or new_fault
        feed, carriage_return = line_ends(text)
        block_end = text.rfind(feed) + 1
        if not block_end and not origin.only_line_feeds:
            block_end = text.rfind(carriage_return, 0, -1) + 1  # one at the very end may be half of a line end
        if block_end:
            pending.append(text[:block_end] if isinstance(text, str) else memoryview(text)[:block_end])
            block = text[:0].join(pending)
            text = text[block_end:]
            pending = []
            pending_size = 0
            yield block, fault
            fault = new_fault if new_fault and UNDECODABLE in str(text) else ""
        pending.append(text)
        pending_size += len(text)
        if pending_size > MAX_RECORD_BYTES:
            raise too_long("a line", origin._replace(line=None))
    if pending_size:
        yield text[:0].join(pending), fault


def too_long(what: str, location: RecordLocation) -> InputError:
    """Return the error for a record that is over the limit."""
    return InputError(f"{location}: {what} is longer than {MAX_RECORD_BYTES >> 20} MB, the limit for one record")
