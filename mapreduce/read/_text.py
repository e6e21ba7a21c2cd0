"""Text files as blocks of whole lines.

A piece owns the lines that start inside it, and only a line feed can start a piece. So neighbours
agree on their border without talking, and each reads on past its end to finish its last line.
`_slices.py` shares out a file that cannot be cut so.
"""

import codecs
import importlib
import io
import re
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from functools import partial
from itertools import accumulate, chain, count, pairwise, starmap
from typing import TYPE_CHECKING, Any, AnyStr, BinaryIO, NamedTuple

from .._compression import compressors
from .._encoding.limits import MAX_RECORD_BYTES
from .._native import loops
from ..errors import InputError
from ._files import FileSource, Paths, open_piece, whole_of
from ._growth import is_half_written
from ._location import RecordLocation
from ._not_text import check_is_text
from ._positions import Marks
from ._source import InputSplit, SliceCapability, SplitCapability

if TYPE_CHECKING:
    from ._slices import Slicer

CHUNK = 48 << 10  # small, so that a block's lines are still in cache when map gets them
_CHUNKS_FOR_A_READER = 6
_LONG_TEXT = 1 << 20
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")
UNDECODABLE = "\udfff"  # a lone surrogate, which no strict decoder gives
codecs.register_error("mapreduce.mark", lambda error: (UNDECODABLE, error.end))

Decode = Callable[[Iterator[bytes], int], Iterator[tuple[Any, str]]]  # from chunks and their offset; with faults


class Block(NamedTuple):
    text: str  # with its line ends as they are in the file
    origin: RecordLocation  # of the piece's first line
    done: float
    fault: str  # if not empty, why the text holds UNDECODABLE


def line_start(file: BinaryIO, offset: int, limit: int) -> int:
    """The first position from `offset` on that follows a line feed, or else `limit`."""
    if offset == 0:
        return 0
    position = file.seek(offset - 1)
    while position < limit:
        data = file.read(min(8192, limit - position))
        if (found := data.find(b"\n")) >= 0:
            return position + found + 1
        position += len(data)
    return limit


def line_ends(text: AnyStr) -> tuple[AnyStr, AnyStr]:
    return ("\n", "\r") if isinstance(text, str) else (b"\n", b"\r")


def count_lines(text: AnyStr, only_line_feeds: bool = False) -> int:
    """Those that end in it."""
    feed, carriage_return = line_ends(text)
    feeds = text.count(feed) if isinstance(text, str) else loops.count_line_feeds(text)
    if only_line_feeds or carriage_return not in text:
        return feeds
    return feeds + text.count(carriage_return) - text.count(carriage_return + feed)


def with_line_feeds(text: AnyStr) -> AnyStr:
    feed, carriage_return = line_ends(text)
    return (
        text.replace(carriage_return + feed, feed).replace(carriage_return, feed) if carriage_return in text else text
    )


def iter_lines(text: str) -> Iterator[str]:
    """Return an iterator over the lines of `text`, with their line ends."""
    if len(text) < _LONG_TEXT:
        return io.StringIO(text, newline="")  # faster, but it takes four bytes for each character
    return map(re.Match.group, _LINE.finditer(text))


def legible(text: str) -> str:
    return text.replace(UNDECODABLE, "\ufffd")


def cut_at(whole: InputSplit, offsets: Sequence[int]) -> list[InputSplit]:
    borders = sorted({0, *offsets, whole.end})
    return [whole._replace(start=a, end=b, weight=b - a) for a, b in pairwise(borders)] or [whole]


def _keeps_line_feeds(encoding: str) -> bool:
    """Whether decoding can begin after any byte 0x0A."""
    if encoding in ("utf-8", "ascii", "iso8859-1"):
        return True
    module = importlib.import_module(codecs.getincrementaldecoder(encoding).__module__)
    table = getattr(module, "decoding_table", "")  # only single-byte encodings have one
    return bool(table[:128] == bytes(range(128)).decode())


class TextSource(FileSource):
    _reads_in_order = True

    def __init__(self, paths: Paths, encoding: str | None, errors: str, newline: str | None = None) -> None:
        if newline not in (None, "\n"):
            raise ValueError(f"newline must be None or '\\n', not {newline!r}")
        if not isinstance(encoding, str | None):
            raise TypeError(f"encoding must be the name of one, such as 'utf-8', not {encoding!r}")
        if not isinstance(errors, str):
            raise TypeError(f"errors must be the name of an error handler, such as 'replace', not {errors!r}")
        super().__init__(paths)
        self._only_line_feeds = newline is not None
        self._escapes_bytes = errors == "surrogateescape"
        self._as_bytes = encoding is None
        codec = "latin-1" if encoding is None else encoding
        try:
            "".encode(codec)  # also refuses codecs that are not for text
            codecs.lookup_error(errors)
        except LookupError as error:
            raise ValueError(str(error)) from None
        self._encoding = codecs.lookup(codec).name.replace("utf-8-sig", "utf-8")
        self._errors = errors
        self._splittable = _keeps_line_feeds(self._encoding)

    @property
    def _split_capability(self) -> SplitCapability:
        return SplitCapability(self._cut)

    @property
    def _slice_capability(self) -> SliceCapability:
        return SliceCapability(self._length_to_slice, self._open_slicer)

    def _can_cut(self, whole: InputSplit) -> bool:
        if not self._splittable or whole.detail.member or whole.detail.is_followed:
            return False
        if compressors.by_name(whole.path or ""):
            return False
        with open_piece(whole, end=compressors.HEAD_BYTES) as file:
            if self._decompressed(file, whole):
                return False
            self._check(head := file.read(compressors.HEAD_BYTES))
        return self._only_line_feeds or len(head) < compressors.HEAD_BYTES or b"\n" in head or b"\r" not in head[:-1]

    def _length_to_slice(self, whole: InputSplit) -> int | None:
        if not self._reads_in_order or self._can_cut(whole):
            return None
        if whole.detail.member or whole.detail.is_followed or not self._splittable:
            return 0
        with open_piece(whole, end=0) as file:
            return compressors.stated_length(file, whole.end)

    def _open_slicer(self, whole: InputSplit, threads: int) -> "Slicer":
        from ._slices import Slicer

        return Slicer(whole, self._stretches(whole, threads, as_text=False), self._only_line_feeds)

    def _stretches(self, whole: InputSplit, threads: int, as_text: bool) -> Iterator[tuple[Any, str, float]]:
        """Of whole lines, as bytes where a slice can be decoded alone. Each has its fault, and the share done."""
        if as_text or not self._splittable or self._errors == "ignore":
            yield from ((block.text, block.fault, block.done) for block in self._blocks(whole, threads=threads))
            return
        with open_piece(whole, whole.end) as file:
            chunks = _undecoded(self._from_top(file, whole, _CHUNKS_FOR_A_READER, threads), 0)
            for data, _ in _whole_lines(chunks, RecordLocation(whole.path, only_line_feeds=self._only_line_feeds)):
                yield data, "", file.tell() / max(1, whole.end)

    def _cut(self, whole: InputSplit, shares: Sequence[float]) -> list[InputSplit]:
        if not self._can_cut(whole):
            return [whole]
        offsets = [round(share * whole.end) for share in shares]
        if whole.end <= CHUNK:  # it may have fewer lines than pieces, and a piece with none is a wasted task
            with open_piece(whole, whole.end) as file:
                content = io.BytesIO(file.read())
            offsets = [line_start(content, offset, whole.end) for offset in offsets]
        return cut_at(whole, offsets)

    def _marks(self, piece: InputSplit) -> Marks:
        return Marks(partial(self._line_marks, piece), piece.first_line)

    def _line_marks(self, piece: InputSplit) -> Iterator[int]:
        """Where a file can be cut, a piece knows the offsets of its lines, but not their numbers."""
        if piece.slice or not self._can_cut(whole_of(piece)):
            yield from count(piece.first_line)
        with open_piece(piece, piece.end + CHUNK) as file:
            start = file.seek(line_start(file, piece.start, piece.end))
            raw = io.BufferedReader(file, CHUNK)  # type: ignore[type-var]
            lines = io.TextIOWrapper(raw, "latin-1", newline="\n" if self._only_line_feeds else "")
            yield from accumulate(
                map(len, self._as_decoded(lines) if self._errors == "ignore" else lines), initial=start
            )

    def _as_decoded(self, lines: Iterator[str]) -> Iterator[str]:
        """A carriage return and a line feed are one line end, once the bytes between them have been ignored."""
        held = next(lines, "")
        for line in lines:
            if held.endswith("\r") and line.encode("latin-1").decode(self._encoding, "ignore") == "\n":
                held += line
            else:
                yield held
                held = line
        yield held

    def _decompressed(
        self, file: BinaryIO, piece: InputSplit, chunks_in_one: int = 1, threads: int = 1
    ) -> Iterator[bytes] | None:
        return compressors.decompressed(file, piece.path or "", chunks_in_one * CHUNK, threads)

    def _check(self, head: bytes) -> None:
        if not self._as_bytes:
            check_is_text(head[: compressors.HEAD_BYTES], self._encoding, self._errors)

    def _from_top(self, file: BinaryIO, whole: InputSplit, chunks_in_one: int, threads: int) -> Iterator[bytes]:
        plain = iter(lambda: file.read(chunks_in_one * CHUNK), b"")
        chunks = self._decompressed(file, whole, chunks_in_one, threads) or plain
        self._check(first := next(chunks, b""))
        return chain([first], chunks)

    def _blocks(self, piece: InputSplit, chunks_in_one: int = 1, threads: int = 1) -> Iterator[Block]:
        with closing(self._decoded_by(self._decode, piece, chunks_in_one, threads)) as blocks:
            yield from starmap(Block, blocks)

    def _raw_blocks(self, piece: InputSplit) -> Iterator[tuple[bytes, RecordLocation, float, Callable[[], Block]]]:
        """For a parser of UTF-8. Each has its origin, the share done, and a way to decode it after all."""

        def decoded(data: bytes, offset: int, origin: RecordLocation, done: float) -> Block:
            texts = list(self._decode(iter([data]), offset))
            return Block("".join(text for text, _ in texts), origin, done, max((it for _, it in texts), default=""))

        passed = piece.slice.offset if piece.slice else 0
        for data, origin, done, _ in self._decoded_by(_undecoded, piece, 1, 1):
            yield data, origin, done, partial(decoded, data, origin.start + passed, origin, done)
            passed += len(data)

    def _decoded_by(
        self, decode: Decode, piece: InputSplit, chunks_in_one: int, threads: int
    ) -> Generator[tuple[Any, RecordLocation, float, str], None, None]:
        if piece.slice is not None:
            from ._slices import texts_of

            origin = RecordLocation(piece.path, piece.first_line, only_line_feeds=self._only_line_feeds)
            texts = texts_of(piece.slice, chunks_in_one * CHUNK, lambda *it: _whole_lines(decode(*it), origin))
            for text, fault, done in texts:
                if text := self._finished_lines(text, piece):
                    yield text, origin, done, fault
            return
        with open_piece(piece, piece.end + CHUNK) as file:
            start = file.seek(line_start(file, piece.start, piece.end))
            if (piece.start, piece.end) == (0, piece.detail.size):  # a file that was cut has been looked at
                chunks = self._from_top(file, piece, chunks_in_one, threads)
            else:
                chunks = _owned_bytes(file, start, piece.end, chunks_in_one * CHUNK)
            origin = RecordLocation(piece.path, 1, piece.location, start, only_line_feeds=self._only_line_feeds)
            for text, fault in _whole_lines(decode(chunks, start), origin):
                done = (file.tell() - piece.start) / max(1, piece.end - piece.start)
                if text := self._finished_lines(text, piece):
                    yield text, origin, min(1.0, done), fault

    def _finished_lines(self, text: AnyStr, piece: InputSplit) -> AnyStr:
        """Return a block's text without a last line that was half written when the job started.

        Only the last block of a file can lack a line end. Its last line is complete unless the file has grown.
        """
        ends = line_ends(text)[:1] if self._only_line_feeds else line_ends(text)
        if text.endswith(ends) or not is_half_written(piece):
            return text
        return text[: max(map(text.rfind, ends)) + 1]

    def _decode(self, chunks: Iterator[bytes], offset: int) -> Iterator[tuple[str, str]]:
        decoder = codecs.getincrementaldecoder(self._encoding)(self._errors)
        mark = "" if offset else "\xef\xbb\xbf" if self._as_bytes else "\ufeff"
        data = None
        while data != b"":
            data, fault, state = next(chunks, b""), "", decoder.getstate()
            offset += len(data)
            try:
                text = decoder.decode(data, not data)
            except UnicodeDecodeError as error:
                fault = (
                    f"byte 0x{error.object[error.start]:02X} at offset {offset - len(error.object) + error.start} "
                    f"is not {self._encoding}. If this is text, set `encoding` to its own, or `errors` to 'replace'"
                )
                decoder.setstate(state)
                decoder.errors = "mapreduce.mark"
                text = decoder.decode(data, not data)
                decoder.errors = self._errors
            if text:
                yield text.removeprefix(mark), fault
                mark = ""


def _undecoded(chunks: Iterator[bytes], offset: int) -> Iterator[tuple[bytes, str]]:
    return ((chunk, "") for chunk in chunks)


def _owned_bytes(file: BinaryIO, position: int, end: int, size: int) -> Iterator[bytes]:
    if position >= end:
        return
    while data := file.read(size):
        if position + len(data) >= end and (last := data.find(b"\n", max(0, end - 1 - position))) >= 0:
            yield data[: last + 1]
            return
        position += len(data)
        yield data


def _whole_lines(texts: Iterator[tuple[AnyStr, str]], origin: RecordLocation) -> Iterator[tuple[AnyStr, str]]:
    pending: list[Any] = []
    size, fault = 0, ""
    for text, new_fault in texts:
        fault = fault or new_fault
        feed, carriage_return = line_ends(text)
        # A carriage return at the very end may be half of a line end.
        border = text.rfind(feed) + 1 or (0 if origin.only_line_feeds else text.rfind(carriage_return, 0, -1) + 1)
        if border:
            pending.append(text[:border] if isinstance(text, str) else memoryview(text)[:border])
            block = text[:0].join(pending)
            text, pending, size = text[border:], [], 0
            yield block, fault
            fault = new_fault if new_fault and UNDECODABLE in str(text) else ""
        pending.append(text)
        size += len(text)
        if size > MAX_RECORD_BYTES:
            raise too_long("a line", origin._replace(line=None))
    if size:
        yield text[:0].join(pending), fault


def too_long(what: str, place: RecordLocation) -> InputError:
    return InputError(f"{place}: {what} is longer than {MAX_RECORD_BYTES >> 20} MB, the limit for one record")
