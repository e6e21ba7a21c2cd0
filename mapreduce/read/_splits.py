"""The values that pass between a source and the engine: input splits, slices, and batches of records."""

from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from .._fs.base import FileVersion
from ._location import RecordLocation

USUAL_SHARD = 64 << 20  # the default limit on a shard's size, which only a huge input raises


class SliceSizes(NamedTuple):
    """Chooses the sizes of the slices of a file that can only be read from its top."""

    least: int
    most: int
    spread: int = 1  # the larger it is, the more slices a text has
    length: int = 0  # the length of the text as the file states it, which may be wrong; or 0

    def size_at(self, offset: int) -> int:
        """Return the size of the slice that starts at this offset in the text.

        Slices start small, so that maps start soon. Where the end is known they shrink, so that maps end together.
        """
        remaining = self.length - offset
        size = offset // self.spread
        if remaining > 0:
            size = min(offset, 4 * remaining // self.spread)
        return min(self.most, max(self.least, size))


class Slice(NamedTuple):
    """Describes some whole records of such a file, which the file's reader has copied to scratch space."""

    location: str
    version: FileVersion  # of the copy
    offset: int  # where the slice starts in the input file's text
    line: int  # the number of its first line
    weight: int  # its share of the input file's weight
    is_last: bool
    is_decoded: bool  # whether the copy holds pickled text, rather than the file's bytes
    layout: object = None  # what the source learnt from the top of the file, such as a CSV header


class InputSplit(NamedTuple):
    """Describes a range of one input. A map task's shard is one split, or several small ones.

    A source lists its input as one split for each file or other natural part. Those are called input files.
    """

    input: int  # the index of the source among the job's inputs
    path: str | None  # the path as the user knows it
    location: str  # where the bytes are; for a pipe, that is its copy
    start: int
    end: int
    weight: int  # about how many bytes of records it holds
    detail: Any = None  # whatever the source needs to read it; for a user's source, the user's shard
    number: int = 0  # the index of its input file within the input
    types: str = ""  # the schema of the whole input, where one was inferred
    states: tuple[int, int] | None = None  # the scanner's states at its two ends, where those may lie inside records
    slicing: SliceSizes | None = None  # set where the split stands for all the slices of its file
    slice: Slice | None = None  # the one of those slices to read
    items: int = 0  # how many it holds, for `read.items` and `read.paths`, where a size says little of the work
    items_per_record: int = 1  # a shard should hold a multiple of this many, so that its batches are full

    @property
    def is_at_top(self) -> bool:
        """Whether it starts where its file does."""
        return not (self.slice.offset if self.slice else self.start)

    @property
    def first_line(self) -> int:
        """The number to give its first line. Only a slice knows the true one; other splits count from their start."""
        return self.slice.line if self.slice else 1


def split_at(input_file: InputSplit, offsets: Iterable[int]) -> list[InputSplit]:
    """Divide an input file at these byte offsets, which may repeat and be in any order."""
    points = sorted({0, *offsets, input_file.end})
    splits = [input_file._replace(start=start, end=end, weight=end - start) for start, end in pairwise(points)]
    return splits or [input_file]


class Batch(NamedTuple):
    """Holds records that were read together.

    Whatever is only needed now and then, such as a record's location, is a function. That keeps reading cheap.
    """

    records: Sequence[Any]  # which may make a record anew each time that it is asked for
    locate: Callable[[int], RecordLocation]  # returns the location of the record at an index
    marks: Callable[[], Sequence[Any]]  # returns a value for each record that orders it in its file at any sharding
    done: float = 0.0  # the fraction of the split that has been read
    source_text: Callable[[int], str] | None = None  # returns the text that the record at an index was parsed from
    is_mixed: bool = False  # whether its one record was made from several files

    def text_of(self, index: int) -> str:
        """Return a record as text, for the report of skipped records. It is the input's own text where possible."""
        if self.source_text is not None:
            return self.source_text(index)
        record = self.records[index]
        if isinstance(record, str):
            return str.__str__(record)
        if isinstance(record, bytes):
            return record.decode(errors="backslashreplace")
        try:
            return repr(record)
        except Exception:
            return f"<{type(record).__name__}>"


class ListingContext(NamedTuple):
    """Holds the services that a source may use while it lists its input files in the caller."""

    # Returns a new file name in scratch space.
    new_spool: Callable[[], str]
    # Takes a bad file's path and the reason. It is None unless bad files may be skipped.
    skip_file: Callable[[str, str], object] | None = None
    # Starts to copy a local pipe. Returns the copy's location, and whether the copy is still growing.
    follow: Callable[[str], tuple[str, bool]] | None = None


# Takes the location of a record that does not parse, the reason, and its text. Raises unless it may be skipped.
Reject = Callable[[RecordLocation, str, str | None], None]


def ignore_bad_record(location: RecordLocation, reason: str, text: str | None) -> None:
    """Do nothing. This is the `Reject` of a first pass over records that a map task will read and report later."""
