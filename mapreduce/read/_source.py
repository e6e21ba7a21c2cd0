"""The protocol of all sources: `shards` and `records`, with hooks through which a source can do better."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from .._checks import required_count
from .._encoding.misuse import short_repr
from .._fs import names
from .._fs.base import FileVersion
from .._os import user_code
from ..errors import CallbackError, InputError, blaming
from ._location import RecordLocation

if TYPE_CHECKING:
    from ._slices import Slicer

LARGEST_SHARD = 64 << 20


class Slicing(NamedTuple):
    """The sizes of the slices of a file that only one reader can go through."""

    least: int
    most: int
    spread: int = 1
    length: int = 0  # of its text, where the file says. It may be wrong

    def size_at(self, offset: int) -> int:
        """They start small, so that maps start soon. Where the end is known they shrink, so that maps end together."""
        left = self.length - offset
        share = min(offset, 4 * left // self.spread) if left > 0 else offset // self.spread
        return min(self.most, max(self.least, share))


class Slice(NamedTuple):
    """Some whole records of such a file, which its reader has put in scratch space."""

    location: str
    stamp: FileVersion
    offset: int  # in the file's text
    line: int  # the number of its first
    weight: int  # its share of the piece's
    is_last: bool
    is_decoded: bool  # it holds pickled text, and not the file's bytes
    layout: Any = None  # what the source found at the file's top


class InputSplit(NamedTuple):
    """A range of one input. A map task's shard is one piece, or several small ones."""

    input: int
    path: str | None  # as the user knows it
    location: str  # where the bytes are: elsewhere for a pipe
    start: int
    end: int
    weight: int  # about how many bytes of records it holds
    detail: Any = None  # the source's own
    number: int = 0  # of its file, or other natural part, in the input
    types: str = ""  # of the input's columns, where a survey has found them
    states: tuple[int, int] | None = None  # of a scan at its two ends, where those may lie inside records
    slicing: Slicing | None = None  # where it stands for all of its file's slices
    slice: Slice | None = None  # the one of those to read

    @property
    def is_at_top(self) -> bool:
        return not (self.slice.offset if self.slice else self.start)

    @property
    def first_line(self) -> int:
        """A piece that was cut by offset counts from its own start."""
        return self.slice.line if self.slice else 1


class Batch(NamedTuple):
    """Records that were read together. One call and one position for many keeps reading cheap."""

    records: list[Any]
    locate: Callable[[int], RecordLocation]  # of the record at an index
    marks: Callable[[], Sequence[Any]]  # for each record, what orders it in its file at any sharding
    done: float = 0.0  # the share of the piece that has been read
    source_text: Callable[[int], str] | None = None  # what the record at an index was parsed from
    is_mixed: bool = False  # its one record comes of several files

    def text_of(self, index: int) -> str:
        if self.source_text is not None:
            return self.source_text(index)
        record = self.records[index]
        if isinstance(record, str | bytes):
            return str.__str__(record) if isinstance(record, str) else record.decode(errors="backslashreplace")
        try:
            return repr(record)
        except Exception:
            return f"<{type(record).__name__}>"


class Planning(NamedTuple):
    """What a source may use in the caller."""

    new_spool: Callable[[], str]  # a name in scratch space
    skip_file: Callable[[str, str], object] | None = None  # takes a bad file's path, and why
    follow: Callable[[str], tuple[str, bool]] | None = None  # copies a local pipe: where to, and whether it goes on


# Takes a record that does not parse, why, and its text. Raises unless it may be skipped.
Reject = Callable[[RecordLocation, str, str | None], None]


def _has_no_states(split: InputSplit) -> Sequence[int]:
    raise NotImplementedError("only a split that has `states` has state transitions")


class SplitCapability:
    """Divides an input file into splits that several workers can read at once.

    `split(file, fractions)` divides the file near these ascending fractions of itself. It may return fewer splits than
    were asked for, or just `[file]`.

    `state_transitions(split)` is for splits that have `states`, whose ends may lie inside records. It returns the
    scanner's state at the split's end for each state that its start may have. A file starts in state 0.
    """

    def __init__(
        self,
        split: Callable[[InputSplit, Sequence[float]], list[InputSplit]],
        state_transitions: Callable[[InputSplit], Sequence[int]] = _has_no_states,
    ) -> None:
        self.split = split
        self.state_transitions = state_transitions


class SliceCapability:
    """Streams a file that cannot be split, such as a gzip file or a pipe, to several workers in slices.

    `text_length(file)` returns the length of the file's text, or 0 if that is unknown. It returns None for a file that
    is not to be sliced, because it can be split or is a single record.

    `open_slicer(file, threads)` starts to read the file from its top, with so many threads for decompression.
    """

    def __init__(
        self, text_length: Callable[[InputSplit], int | None], open_slicer: Callable[[InputSplit, int], "Slicer"]
    ) -> None:
        self.text_length = text_length
        self.open_slicer = open_slicer


class SchemaCapability:
    """Infers one schema for a whole input before the maps start. Each split then carries it, as text, in `types`.

    - `is_needed(files)` returns whether these files need a schema to be read.
    - `infer(split)` returns the schema of one split, and `merge(schemas)` combines several.
    - `identity(schema)` returns as much of a schema as makes a difference to the records, for cache keys.
    - `reads_records` says whether `infer` reads all of a split, rather than a header or footer.
    """

    def __init__(
        self,
        *,
        is_needed: Callable[[Sequence[InputSplit]], bool],
        infer: Callable[[InputSplit], str],
        merge: Callable[[Sequence[str]], str],
        identity: Callable[[str], str],
        reads_records: bool,
    ) -> None:
        self.is_needed = is_needed
        self.infer = infer
        self.merge = merge
        self.identity = identity
        self.reads_records = reads_records


class ArrowCapability:
    """Reads columns straight into Arrow, without making a dict for each row.

    `schema(split)` returns the split's `pyarrow.Schema` without reading its rows. `read(split, reject)` yields batches
    whose one record is a `pyarrow.RecordBatch`.
    """

    def __init__(
        self, schema: Callable[[InputSplit], Any], read: Callable[[InputSplit, Reject], Iterator[Batch]]
    ) -> None:
        self.schema = schema
        self.read = read


class Source:
    """Subclass this, and write `shards` and `records`. The instance is pickled to the workers."""

    _gives_pairs = False  # a two-argument map gets a key and a value, not a path and a record
    _has_paths = True  # its records may have a path
    _runs_user_code = True  # reading it does
    _escapes_bytes = False  # its text may hold lone surrogates that stand for undecodable bytes

    def shards(self) -> Iterable[Any]:
        """Small picklable descriptions of the input's parts, in input order. Runs in the caller."""
        raise NotImplementedError(f"{type(self).__name__} must define shards()")

    def records(self, shard: Any) -> Iterable[Any]:
        """The records of one part, the same on every call. Runs in a worker."""
        raise NotImplementedError(f"{type(self).__name__} must define records(shard)")

    def path_of(self, shard: Any) -> str | None:
        """The path that a part's records have, in `context().path` and in errors. Runs in the caller."""
        return shard.path if isinstance(shard, InputSplit) else None

    def size_of(self, shard: Any) -> int | None:
        """About how many bytes a part holds. Parts that are known to be small share a task. Runs in the caller."""
        return shard.weight if isinstance(shard, InputSplit) else None

    def __iter__(self) -> Iterator[Any]:
        """All records, read here."""
        return (record for shard in self.shards() for record in self.records(shard))

    def fingerprint(self) -> Any:
        """Any picklable value that changes when the data does. `cache` and `resume` refuse a source without one."""
        return None

    def _list_input_files(self, index: int, planning: Planning) -> list[InputSplit]:
        """The input in its natural parts, such as files."""
        return [self._piece_of(index, shard) for shard in self.shards()]

    def _piece_of(self, index: int, shard: Any) -> InputSplit:
        path, size = self.path_of(shard), self.size_of(shard)
        weight = LARGEST_SHARD if size is None else required_count(f"{type(self).__name__}.size_of()", size, 0)
        return InputSplit(index, None if path is None else os.fsdecode(path), "", 0, 0, weight, shard)

    def _limited_to(self, count: int) -> "Source":
        """A source that has at least the first so many of its records."""
        return self

    def _narrowed_to(self, columns: Sequence[str]) -> "Source":
        """A source that has at least these of its columns."""
        return self

    def _with_text_columns(self, columns: Sequence[str]) -> "Source":
        """Return a source in which these columns are declared as text, so that a missing value in them is None."""
        return self

    def _map_error_hint(self, piece: InputSplit) -> str:
        """To add to the error of a map that failed on one of these records."""
        return ""

    @property
    def _split_capability(self) -> SplitCapability | None:
        return None

    @property
    def _slice_capability(self) -> SliceCapability | None:
        return None

    @property
    def _schema_capability(self) -> SchemaCapability | None:
        return None

    @property
    def _arrow_capability(self) -> ArrowCapability | None:
        return None

    def _split_identity(self, piece: InputSplit) -> Any:
        """What must be unchanged for a task's earlier work to be used again."""
        return piece.path, piece.detail

    def _input_file_version(self, piece: InputSplit) -> tuple[str, FileVersion] | None:
        """One that must be unchanged too."""
        return None

    def _source_identity(self) -> Any:
        """What must be unchanged for that of any of its tasks. It should not change when a piece is added."""
        if (fingerprint := self.fingerprint()) is None:
            raise InputError(
                f"`cache` and `resume` cannot be used with a {type(self).__name__} that has no fingerprint(): "
                "a later job could not tell that it is the same"
            )
        return self, fingerprint

    def _read(self, piece: InputSplit, reject: Reject) -> Iterator[Batch]:
        # One at a time: the generator may yield one object again and again, changed.
        locate = partial(_place_in_shard, piece.path, "" if piece.path else f" of shard {short_repr(piece.detail)}")
        with blaming(f"{type(self).__name__}.records({short_repr(piece.detail)})"):
            with user_code.running():
                records = iter(self.records(piece.detail))
            for number, record in enumerate(user_code.iterate(records, is_user=True), 1):
                yield Batch([record], partial(locate, number), partial(range, number, number + 1))

    def _read_all(self, pieces: Iterable[InputSplit], reject: Reject) -> Iterator[tuple[InputSplit, Batch]]:
        """Each batch with the piece that it starts in."""
        return ((piece, batch) for piece in pieces for batch in self._read(piece, reject))


class Batched(Source):
    """A source that defines the hooks, which give it `shards` and `records`."""

    _runs_user_code = False

    def shards(self) -> Iterable[Any]:
        return self._pieces(_no_spool)

    def _pieces(self, new_spool: Callable[[], str]) -> list[InputSplit]:
        wholes = self._list_input_files(0, Planning(new_spool))
        inference = self._schema_capability
        if not wholes or inference is None or not inference.is_needed(wholes):
            return wholes
        types = inference.merge(list(map(inference.infer, wholes)))
        return [whole._replace(types=types) for whole in wholes]

    def records(self, shard: Any) -> Iterable[Any]:
        return (record for batch in self._read(shard, _refuse) for record in batch.records)

    def __iter__(self) -> Iterator[Any]:
        from .._os.cleanup.scratch import Scratch, default_parent

        with ExitStack() as cleanup:

            def new_spool() -> str:
                cleanup.callback((scratch := Scratch(default_parent())).remove)
                return names.spool(scratch.path)

            try:
                for _, batch in self._read_all(self._pieces(new_spool), _refuse):
                    yield from batch.records
            except CallbackError as error:  # of a source of the user's that this one wraps
                raise error.__cause__ or error from None


def _no_spool() -> str:
    raise InputError("what can be read only once has no shards; give it to a job as one of its `inputs`")


def _refuse(place: RecordLocation, reason: str, text: str | None) -> None:
    raise InputError(f"{place.exact()}: {reason}")


def _place_in_shard(path: str | None, shard: str, number: int, index: int) -> RecordLocation:
    return RecordLocation(path, note=f"record {number + index}{shard}")
