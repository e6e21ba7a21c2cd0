"""The base class of sources that read text files, as blocks of whole lines.

A split owns the lines that start inside it, and only a line feed can come before its first line. So neighbours agree on
their boundary without talking, and each reads on past its end to finish its last line. A file that cannot be split in
this way, such as a compressed one, is shared out by `_slices.py`.
"""

import codecs
import io
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from functools import partial
from itertools import accumulate, chain, count, starmap
from typing import TYPE_CHECKING, AnyStr, BinaryIO

from .._compression import compressors
from .._native import loops
from . import _text
from ._files import FileSource, Paths, input_file_of, open_file
from ._growth import is_half_written
from ._location import LazyMarks, RecordLocation
from ._not_text import check_is_text, is_plain_text
from ._source import SliceCapability, SplitCapability
from ._splits import InputSplit, split_at
from ._text import Block

if TYPE_CHECKING:
    from ._slices import Slicer, SlicerInput

_CHUNKS_PER_READ_FOR_SLICES = 6


class TextSource(FileSource):
    """Base class of the sources that read text. It splits, slices and decodes files; a subclass makes the records.

    With `encoding=None`, files are decoded as Latin-1, from which the subclass gets the same bytes back.
    """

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
        self._encoding_is_splittable = _text.is_splittable(self._encoding)

    # Splitting.

    @property
    def _split_capability(self) -> SplitCapability:
        return SplitCapability(self._split_file)

    def _can_split(self, input_file: InputSplit) -> bool:
        """Return whether reading can start in the middle of the file. It may read the top, and raise if not text."""
        if not self._encoding_is_splittable or input_file.detail.member or input_file.detail.is_followed:
            return False
        if compressors.by_name(input_file.path or ""):
            return False
        with open_file(input_file, end=compressors.HEAD_BYTES) as file:
            if self._decompressed(file, input_file):
                return False
            head = file.read(compressors.HEAD_BYTES)
            self._check_is_text(head)
        if self._only_line_feeds or len(head) < compressors.HEAD_BYTES:
            return True
        ends_lines_with_returns = b"\n" not in head and b"\r" in head[:-1]
        return not ends_lines_with_returns

    def _split_file(self, input_file: InputSplit, fractions: Sequence[float]) -> list[InputSplit]:
        if not self._can_split(input_file):
            return [input_file]
        size = input_file.end
        offsets = [round(fraction * size) for fraction in fractions]
        if size <= _text.CHUNK:  # it may have fewer lines than splits, and a split with none is a wasted task
            with open_file(input_file, size) as file:
                content = io.BytesIO(file.read())
            offsets = [_text.line_start(content, offset, size) for offset in offsets]
        return split_at(input_file, offsets)

    # Files that cannot be split.

    @property
    def _slice_capability(self) -> SliceCapability | None:
        return SliceCapability(self._length_to_slice, self._open_slicer)

    def _length_to_slice(self, input_file: InputSplit) -> int | None:
        if self._can_split(input_file):
            return None
        if input_file.detail.member or input_file.detail.is_followed or not self._encoding_is_splittable:
            return 0
        with open_file(input_file, end=0) as file:
            return compressors.stated_length(file, input_file.end)

    def _open_slicer(self, input_file: InputSplit, threads: int) -> "Slicer":
        from ._slices import Slicer

        blocks = self._blocks_to_slice(input_file, threads, must_decode=False)
        return Slicer(input_file, blocks, only_line_feeds=self._only_line_feeds)

    def _blocks_to_slice(self, input_file: InputSplit, threads: int, *, must_decode: bool) -> "SlicerInput":
        """Yield the file's blocks for a slicer. They stay bytes if each slice can be decoded on its own later."""
        if must_decode or not self._encoding_is_splittable or self._errors == "ignore":
            for block in self._blocks(input_file, threads=threads):
                yield block.text, block.fault, block.done
            return
        with open_file(input_file, input_file.end) as file:
            chunks = self._chunks_from_top(file, input_file, _CHUNKS_PER_READ_FOR_SLICES, threads)
            origin = RecordLocation(input_file.path, only_line_feeds=self._only_line_feeds)
            for data, _ in _text.whole_lines(_text.keep_undecoded(chunks, 0), origin):
                yield data, "", file.tell() / max(1, input_file.end)

    # Marks.

    def _marks(self, split: InputSplit) -> LazyMarks:
        """Return the marks of the split's lines, by line number."""
        return LazyMarks(lambda: chain.from_iterable(self._line_marks(split)), split.first_line)

    def _line_marks(self, split: InputSplit) -> Iterator[Iterable[int]]:
        """Yield the lines' marks in groups: their byte offsets if the file can be split, and otherwise their numbers.

        A split that starts in the middle of a file knows the offsets of its lines, but not their numbers.
        """
        if split.slice or not self._can_split(input_file_of(split)):
            yield count(split.first_line)
            return
        with open_file(split, split.end + _text.CHUNK) as file:
            start = file.seek(_text.line_start(file, split.start, split.end))
            if self._errors == "ignore":
                buffered = io.BufferedReader(file, _text.CHUNK)  # type: ignore[type-var]
                lines = io.TextIOWrapper(buffered, "latin-1", newline="\n" if self._only_line_feeds else "")
                yield accumulate(map(len, self._rejoin_line_ends(lines)), initial=start)
                return
            yield [start]
            chunks = _text.keep_undecoded(iter(partial(file.read, _text.CHUNK), b""), start)
            for data, _ in _text.whole_lines(chunks, RecordLocation(split.path, only_line_feeds=self._only_line_feeds)):
                if b"\r" in data and not self._only_line_feeds:
                    data = data.replace(b"\r\n", b" \n").replace(b"\r", b"\n")
                yield loops.offsets_after_line_feeds(data, start)
                start += len(data)

    def _rejoin_line_ends(self, lines: Iterator[str]) -> Iterator[str]:
        """Yield Latin-1 lines as they would be divided after decoding with `errors="ignore"`.

        A carriage return and a line feed are one line end, once the bytes between them have been ignored.
        """
        previous = next(lines, "")
        for line in lines:
            if previous.endswith("\r") and line.encode("latin-1").decode(self._encoding, "ignore") == "\n":
                previous += line
            else:
                yield previous
                previous = line
        yield previous

    # Reading.

    def _blocks(self, split: InputSplit, chunks_per_read: int = 1, threads: int = 1) -> Generator[Block, None, None]:
        """Yield the split's text, in blocks of whole lines."""
        with closing(self._read_blocks(self._decode, split, chunks_per_read, threads)) as blocks:
            yield from starmap(Block, blocks)

    def _raw_blocks(
        self, split: InputSplit, chunks_per_read: int = 1
    ) -> Iterator[tuple[bytes, RecordLocation, float, Callable[[], Block]]]:
        """Yield the split's blocks as bytes, for a parser that takes UTF-8.

        Each comes with the split's origin, the fraction done, and a function that decodes the block after all.
        """

        def decode(data: bytes, offset: int, origin: RecordLocation, done: float) -> Block:
            texts = list(self._decode(iter([data]), offset))
            fault = max((fault for _, fault in texts), default="")
            return Block("".join(text for text, _ in texts), origin, done, fault)

        offset = split.slice.offset if split.slice else 0
        for data, origin, done, _ in self._read_blocks(_text.keep_undecoded, split, chunks_per_read, threads=1):
            yield data, origin, done, partial(decode, data, origin.start + offset, origin, done)
            offset += len(data)

    def _read_blocks(
        self,
        decode: Callable[[Iterator[bytes], int], Iterator[tuple[AnyStr, str]]],
        split: InputSplit,
        chunks_per_read: int,
        threads: int,
    ) -> Generator[tuple[AnyStr, RecordLocation, float, str], None, None]:
        """Yield the fields of each block of a slice, a whole file or a range of one.

        `decode` takes chunks and the offset of the first, and yields texts with their faults.
        """
        read_size = chunks_per_read * _text.CHUNK
        if split.slice is not None:
            from ._slices import read_slice

            origin = RecordLocation(split.path, split.first_line, only_line_feeds=self._only_line_feeds)

            def decode_lines(chunks: Iterator[bytes], offset: int) -> Iterator[tuple[AnyStr, str]]:
                return _text.whole_lines(decode(chunks, offset), origin)

            for text, fault, done in read_slice(split.slice, read_size, decode_lines):
                text = self._without_half_written_line(text, split)
                if text:
                    yield text, origin, done, fault
            return
        with open_file(split, split.end + _text.CHUNK) as file:
            start = file.seek(_text.line_start(file, split.start, split.end))
            if (split.start, split.end) == (0, split.detail.size):
                chunks = self._chunks_from_top(file, split, chunks_per_read, threads)
            else:  # `_can_split` has found that the file is text, and not compressed
                chunks = _text.chunks_of_range(file, start, split.end, read_size)
            origin = RecordLocation(split.path, 1, split.location, start, only_line_feeds=self._only_line_feeds)
            for text, fault in _text.whole_lines(decode(chunks, start), origin):
                done = (file.tell() - split.start) / max(1, split.end - split.start)
                text = self._without_half_written_line(text, split)
                if text:
                    yield text, origin, min(1.0, done), fault

    def _chunks_from_top(
        self, file: BinaryIO, input_file: InputSplit, chunks_per_read: int, threads: int
    ) -> Iterator[bytes]:
        """Return all of a file's content, decompressed if need be. Raise if it does not start like text."""
        is_small = input_file.end <= _text.CHUNK and not input_file.detail.member
        if is_small and not compressors.by_name(input_file.path or ""):  # one read serves for everything
            content = file.read()
            if is_plain_text(content[: compressors.HEAD_BYTES]):
                return iter([content])
            file.seek(0)
        chunks = self._decompressed(file, input_file, chunks_per_read, threads)
        if chunks is None:
            chunks = iter(lambda: file.read(chunks_per_read * _text.CHUNK), b"")
        first = next(chunks, b"")
        self._check_is_text(first)
        return chain([first], chunks)

    def _decompressed(
        self, file: BinaryIO, split: InputSplit, chunks_per_read: int = 1, threads: int = 1
    ) -> Iterator[bytes] | None:
        """Return the file's decompressed chunks, or None if it is not compressed."""
        return compressors.decompressed(file, split.path or "", chunks_per_read * _text.CHUNK, threads)

    def _check_is_text(self, head: bytes) -> None:
        if not self._as_bytes:
            check_is_text(head[: compressors.HEAD_BYTES], self._encoding, self._errors)

    def _decode(self, chunks: Iterator[bytes], offset: int) -> Iterator[tuple[str, str]]:
        """Decode chunks that start at `offset` in their file, and yield each text with its fault."""
        mark = _text.UTF8_BOM_AS_LATIN1 if self._as_bytes else "\ufeff"
        return _text.decode_chunks(chunks, offset, self._encoding, self._errors, byte_order_mark=mark)

    def _without_half_written_line(self, text: AnyStr, split: InputSplit) -> AnyStr:
        """Return a block's text without a last line that was half written when the job started.

        Only the last block of a file can lack a line end. Its last line is complete unless the file has grown.
        """
        feed, carriage_return = _text.line_ends(text)
        ends = (feed,) if self._only_line_feeds else (feed, carriage_return)
        if text.endswith(ends) or not is_half_written(split):
            return text
        return text[: max(map(text.rfind, ends)) + 1]
