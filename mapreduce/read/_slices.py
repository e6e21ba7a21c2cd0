"""Share out a file that can only be read from its top: one reader copies its text to scratch space, a slice at a time.

A slice ends with the first record that ends at or past its size. That depends on the text alone, so a reader that
starts again finds the same slices.
"""

import io
import pickle
import re
from collections.abc import Callable, Iterator
from typing import Any, AnyStr, BinaryIO

from .._encoding.limits import MAX_RECORD_BYTES
from .._fs import files, streams
from ..errors import ChangedError, LostSliceError
from ._location import RecordLocation
from ._splits import InputSplit, Slice
from ._text import count_lines, too_long

Text = Any  # `str` throughout one file, or else `bytes` throughout
SlicerInput = Iterator[tuple[Text, str, float]]  # blocks of whole lines, each with its fault and the fraction done


class Slicer:
    """Copies an input file's text to scratch space in slices of whole lines, one after another."""

    def __init__(
        self, input_file: InputSplit, blocks: SlicerInput, *, only_line_feeds: bool, layout: object = None
    ) -> None:
        """`layout` is passed on in each slice, for readers that cannot see the top of the file."""
        self.input_file = input_file
        self.count = 0  # the number of slices so far
        self.offset = 0  # the length of their text
        self._weight = 0  # their weight
        self._line = 1  # the number of the next slice's first line
        self._blocks = blocks
        self._only_line_feeds = only_line_feeds
        self._layout = layout
        self._next_block()
        self._is_decoded = isinstance(self._unsliced, str)
        line_end = r"\n" if only_line_feeds else r"\n|\r\n?"
        self._line_end: re.Pattern[Text] = re.compile(line_end if self._is_decoded else line_end.encode())

    def write(self, file: files.NewFile) -> Slice:
        """Write the next slice to a new file, and finish the file."""
        offset = self.offset
        line = self._line
        weight_before = self._weight
        for text, fault in self._next_slice():
            file.write(pickle.dumps((text, fault)) if self._is_decoded else text)
        file.finish()
        with files.writing_to(file.location.rpartition("/")[0], "tmp_dir"):
            version = files.version_of(file.location)
        return Slice(
            file.location,
            version,
            offset,
            line,
            weight=self._weight - weight_before,
            is_last=not self._unsliced,
            is_decoded=self._is_decoded,
            layout=self._layout,
        )

    def skip(self) -> None:
        """Read past the next slice without writing it."""
        for _ in self._next_slice():
            pass

    def _next_block(self) -> None:
        """Take the next block. `_unsliced` is the part of it that is in no slice yet, and empty at the file's end."""
        self._unsliced: Text
        self._unsliced, self._fault, self._done = next(self._blocks, (b"", "", 1.0))

    def _next_slice(self) -> Iterator[tuple[Text, str]]:
        """Yield the text of the next slice in parts, each with its fault."""
        input_file = self.input_file
        assert input_file.slicing is not None
        target = self.offset + input_file.slicing.size_at(self.offset)
        end = None
        while self._unsliced and end is None:
            if self.offset - target > MAX_RECORD_BYTES:
                raise too_long("a row, perhaps with a quote left open,", RecordLocation(input_file.path))
            end = self._record_end(self._unsliced, target - self.offset)
            text = self._unsliced[:end]
            self._unsliced = self._unsliced[len(text) :]
            self.offset += len(text)
            self._line += count_lines(text, only_line_feeds=self._only_line_feeds)
            yield text, self._fault
            if not self._unsliced:
                self._next_block()
        self.count += 1
        if input_file.weight:
            self._weight = max(self._weight, round(self._done * input_file.weight))
        else:  # a pipe, whose size is unknown
            self._weight = self.offset

    def _record_end(self, text: Text, wanted: int) -> int | None:
        """Return the end of the first record that ends at offset `wanted` or later, or None if the text has none."""
        match = self._line_end.search(text, max(0, wanted - 1))
        return match.end() if match else None


def read_slice(
    file_slice: Slice, read_size: int, decode: Callable[[Iterator[bytes], int], Iterator[tuple[AnyStr, str]]]
) -> Iterator[tuple[AnyStr, str, float]]:
    """Yield a slice's blocks of whole lines, each with its fault and the fraction done.

    If the slice holds bytes, `decode` makes the blocks from its chunks and its offset.
    """
    try:
        with streams.open_planned(file_slice.location, file_slice.version) as file:
            if file_slice.is_decoded:
                blocks = _unpickle_blocks(file, read_size)
            else:
                blocks = decode(iter(lambda: file.read(read_size), b""), file_slice.offset)
            for text, fault in blocks:
                yield text, fault, file.tell() / file_slice.version.size
    except (OSError, ChangedError) as error:
        raise LostSliceError(f"the slice {file_slice.location} of an input is lost: {files.describe(error)}") from None


def _unpickle_blocks(file: BinaryIO, read_size: int) -> Iterator[tuple[Text, str]]:
    buffered = io.BufferedReader(file, read_size)  # type: ignore[type-var]
    while buffered.peek(1):
        yield pickle.load(buffered)
