"""The optional capabilities of a source: splitting, slicing, schema inference and reading into Arrow."""

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from .._os import stdio
from ._splits import Batch, InputSplit, Reject

if TYPE_CHECKING:
    from ._slices import Slicer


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
    is not to be sliced, because it can be split.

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
    - `needs_all_files` says whether even the first few records take their schema from every file.
    - `remarks(schema)` returns the lines that the user should be told about the schema of the whole input.
    """

    def __init__(
        self,
        *,
        is_needed: Callable[[Sequence[InputSplit]], bool],
        infer: Callable[[InputSplit], str],
        merge: Callable[[Sequence[str]], str],
        identity: Callable[[str], str],
        reads_records: bool,
        needs_all_files: bool = False,
        remarks: Callable[[str], Sequence[str]] = lambda schema: (),
    ) -> None:
        self.is_needed = is_needed
        self.infer = infer
        self.merge = merge
        self.identity = identity
        self.reads_records = reads_records
        self.needs_all_files = needs_all_files
        self.remarks = remarks

    def conclude(self, schemas: Sequence[str]) -> str:
        """Return the schema of a whole input from those of all its splits, and print any remarks on it."""
        schema = self.merge(schemas)
        for remark in self.remarks(schema):
            stdio.say(remark)
        return schema


class ArrowCapability:
    """Reads columns straight into Arrow, without making a dict for each row.

    `schema(split)` returns the split's `pyarrow.Schema` without reading its rows. `read(split, reject)` yields batches
    whose one record is a `pyarrow.RecordBatch`.

    A source whose schema depends on its values has an `inference`. `schema` is then not called, and `read` gives every
    batch the schema that the split's `types` stand for. With `follows_schema`, that is the one given to `_with_schema`.
    """

    def __init__(
        self,
        schema: Callable[[InputSplit], Any],
        read: Callable[[InputSplit, Reject], Iterator[Batch]],
        inference: SchemaCapability | None = None,
        follows_schema: bool = False,
    ) -> None:
        self.schema = schema
        self.read = read
        self.inference = inference
        self.follows_schema = follows_schema
