"""The interface between sources and the engine.

A user's source defines `shards` and `records`. The engine calls only the underscore hooks, whose defaults are built on
those two methods. A built-in source defines the hooks instead, and `BuiltinSource` builds the public methods on them.

Every source does three things:

- It lists its input files, in the caller: `_list_input_files`.
- It reads a split, in a worker: `_read`.
- It identifies itself and its splits, for cache keys: `_source_identity`, `_split_identity`, `_input_file_version`.

Splitting, slicing, schema inference and reading into Arrow are optional. Each is a small capability object
(`_capabilities.py`), or None. The capabilities are properties, because a source is pickled and digested through
`vars(self)`.
"""

import copy
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, Any, Self

from .._checks import required_count
from .._encoding.misuse import short_repr
from .._fs import names
from .._fs.base import FileVersion
from .._os import user_code
from ..errors import CallbackError, InputError, blaming
from ._capabilities import ArrowCapability, SchemaCapability, SliceCapability, SplitCapability
from ._location import RecordLocation
from ._not_text import ENCODING_ADVICE
from ._splits import USUAL_SHARD, Batch, InputSplit, ListingContext, Reject, Slice, SliceSizes
from ._streamed import StreamedRecords

if TYPE_CHECKING:
    from .._types.schema import DeclaredType
    from .._types.stated_columns import StatedColumns

# With the values that the interface is written in, so that the engine needs only this module.
__all__ = [
    "USUAL_SHARD",
    "ArrowCapability",
    "Batch",
    "BuiltinSource",
    "InputSplit",
    "ListingContext",
    "Reject",
    "SchemaCapability",
    "Slice",
    "SliceCapability",
    "SliceSizes",
    "Source",
    "SplitCapability",
    "WrapperSource",
]

_RECORDS_IN_BATCH = 64  # of a user's source that returns a list


class Source:
    """The input of a job. The functions of `read` return sources, and a subclass can read anything else.

    A subclass defines `shards`, which divides the input into parts, and `records`, which reads one part. The other
    methods are optional. The instance is pickled to the workers. An exception in any method fails the job.

    Example:
        >>> from mapreduce import emit, read, run
        >>> class Numbers(read.Source):
        ...     def shards(self):
        ...         return [(0, 50), (50, 100)]
        ...     def records(self, shard):
        ...         return range(*shard)
        >>> dict(run(lambda n: emit("total", n), sum, inputs=Numbers()))
        {'total': 4950}
    """

    _gives_pairs = False  # a map of two arguments gets a key and a value, rather than a path and a record
    _has_paths = True  # its records may have a path
    _runs_user_code = True  # reading it runs the user's code
    _escapes_bytes = False  # its text may hold lone surrogates that stand for undecodable bytes
    _copies_fields = False  # listing it copies its rows, or after `_building_only` just those fields of them
    _fields: frozenset[str] | None = None  # set in a result of `_building_only`
    _gives_columns = False  # set in a result of `_giving_columns`
    _reads_unbuilt_fields = True  # after `_building_only`, it still notices a file that is damaged in the other fields

    def shards(self) -> Iterable[Any]:
        """Return a small description of each part of the input, in input order. Runs in the calling process.

        A description can be anything that can be pickled, such as a path or a range of ids.
        """
        raise NotImplementedError(f"{type(self).__name__} must define shards()")

    def records(self, shard: Any) -> Iterable[Any]:
        """Return or yield the records of one part. Runs in a worker.

        A task may be retried, so every call must give the same records.

        Args:
            shard: One of the descriptions that `shards` returned.
        """
        raise NotImplementedError(f"{type(self).__name__} must define records(shard)")

    def path_of(self, shard: Any) -> str | None:
        """Return the path to show for a part in `context().path` and in errors, or None. Runs in the calling process.

        Args:
            shard: One of the descriptions that `shards` returned.
        """
        if isinstance(shard, InputSplit):
            return shard.path
        return None

    def size_of(self, shard: Any) -> int | None:
        """Return about how many bytes a part holds, or None if that is unknown. Runs in the calling process.

        Sizes are used to show progress, and to let small parts share a task.

        Args:
            shard: One of the descriptions that `shards` returned.
        """
        if isinstance(shard, InputSplit):
            return shard.weight
        return None

    def __iter__(self) -> Iterator[Any]:
        """Read all records in this process."""
        return (record for shard in self.shards() for record in self.records(shard))

    def fingerprint(self) -> Any:
        """Return a value that changes whenever the data does, such as a version number. It must be picklable.

        A job with `cache` or `resume` refuses a source of your own that does not define this.
        """
        return None

    # Listing and reading.

    def _list_input_files(self, index: int, planning: ListingContext) -> list[InputSplit]:
        """Return a split for each file, or other natural part, of the input. `index` is its place among the inputs."""
        input_files = []
        for shard in self.shards():
            path = self.path_of(shard)
            size = self.size_of(shard)
            weight = USUAL_SHARD
            if size is not None:
                weight = required_count(f"{type(self).__name__}.size_of()", size, 0)
            if path is not None:
                path = os.fsdecode(path)
            input_files.append(InputSplit(index, path, location="", start=0, end=0, weight=weight, detail=shard))
        return input_files

    def _read(self, split: InputSplit, reject: Reject) -> Iterator[Batch]:
        """Yield the split's records in batches, and pass those that do not parse to `reject`."""
        suffix = ""
        if not split.path:
            suffix = f" of shard {short_repr(split.detail)}"
        locate = partial(_locate_in_shard, split.path, suffix)
        role = f"{type(self).__name__}.records({short_repr(split.detail)})"
        with blaming(role):
            with user_code.running():
                given = self.records(split.detail)
                records = iter(given)
            if type(given) is range or type(given) is tuple or type(given) is list:
                number = 1
                while some := list(islice(records, _RECORDS_IN_BATCH)):
                    yield Batch(some, partial(locate, number), partial(range, number, number + len(some)))
                    number += len(some)
                return
            # Each record starts a batch of its own, since a generator may yield one object again and again, changed.
            number = 1
            for record in user_code.iterate(records, is_user=True):
                streamed = StreamedRecords(record, records, role)
                yield Batch(streamed, partial(locate, number), partial(range, number, number + streamed.MOST))
                number += len(streamed)

    def _read_all(self, splits: Iterable[InputSplit], reject: Reject) -> Iterator[tuple[InputSplit, Batch]]:
        """Read several splits, and yield each batch with the split that it starts in."""
        return ((split, batch) for split in splits for batch in self._read(split, reject))

    def _map_error_hint(self, split: InputSplit) -> str:
        """Return advice to append to the error of a map that failed on one of the split's records."""
        return ""

    # Identity, for `cache` and `resume`.

    def _source_identity(self) -> object:
        """Return what must be unchanged for any task of this source to be reused. A new file should not change it."""
        fingerprint = self.fingerprint()
        if fingerprint is None:
            raise InputError(
                f"`cache` and `resume` cannot be used with a {type(self).__name__} that has no fingerprint(): "
                "a later job could not tell that it is the same"
            )
        return self, fingerprint

    def _split_identity(self, split: InputSplit) -> object:
        """Return what must be unchanged for the task that read this split to be reused."""
        return split.path, split.detail

    def _input_file_version(self, split: InputSplit) -> tuple[str, FileVersion] | None:
        """Return the location and version of the file behind a split, which must be unchanged too, if there is one."""
        return None

    # Optional capabilities.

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

    # Requests from a wrapper, which a source may ignore.

    def _limited_to(self, count: int) -> "Source":
        """Return a source that has at least the first `count` records of this one."""
        return self

    def _narrowed_to(self, columns: Sequence[str]) -> "Source":
        """Return a source that has at least these of this one's columns."""
        return self

    def _building_only(self, fields: frozenset[str]) -> "Source":
        """Return a source whose rows may lack all fields but these.

        It reads this one's splits, and finds the same bad records. `Batch.text_of` still gives a whole row's text.
        Its Arrow batches may lack the other columns too, but they end at the same rows.
        """
        return self

    def _giving_columns(self) -> "Source":
        """Return a source with the same records, some or all of whose batches hold them as `ColumnRows`."""
        return self

    def _with_columns_given(self) -> Self:
        """Return a copy with `_gives_columns`, for a source that implements `_giving_columns` by looking at that."""
        columnar = copy.copy(self)
        columnar._gives_columns = True
        return columnar

    def _field_names(self, input_file: InputSplit) -> Sequence[Any] | None:
        """Return the fields that the rows of a file have, if its header tells. It may name some that they lack."""
        return None

    def _columns_at_hand(self) -> "StatedColumns | None":
        """Return the columns of its rows, if the caller knows them without reading anything, as of a data frame."""
        return None

    def _count_records(self, input_file: InputSplit) -> int | None:
        """Return the number of a file's records, if that can be told without reading them."""
        return None

    def _with_fields(self, fields: frozenset[str] | None) -> Self:
        """Return a copy with these `_fields`, for a source that implements `_building_only` by looking at them."""
        narrowed = copy.copy(self)
        narrowed._fields = fields
        return narrowed

    def _with_schema(self, declared: Mapping[str, "DeclaredType"]) -> "Source":
        """Return a source that parses its text as these columns' types, where it has been given no others."""
        return self


class BuiltinSource(Source):
    """Base class of the sources that define the hooks. It builds `shards`, `records` and iteration on them."""

    _runs_user_code = False

    def shards(self) -> Iterable[Any]:
        return self._list_with_schema(_refuse_to_spool)

    def records(self, shard: Any) -> Iterable[Any]:
        return (record for batch in self._read(shard, _raise_bad_record) for record in batch.records)

    def __iter__(self) -> Iterator[Any]:
        from .._os.cleanup.scratch import Scratch, default_parent

        with ExitStack() as cleanup:

            def new_spool() -> str:
                scratch = Scratch(default_parent())
                cleanup.callback(scratch.remove)
                return names.spool(scratch.path)

            try:
                for _, batch in self._read_all(self._list_with_schema(new_spool), _raise_bad_record):
                    yield from batch.records
            except CallbackError as error:  # raised by a user's source that this one wraps
                raise error.__cause__ or error from None

    def _list_with_schema(self, new_spool: Callable[[], str]) -> list[InputSplit]:
        """List the input files, and infer their schema in this process if they need one."""
        input_files = self._list_input_files(0, ListingContext(new_spool))
        inference = self._schema_capability
        if not input_files or inference is None or not inference.is_needed(input_files):
            return input_files
        schema = inference.conclude(list(map(inference.infer, input_files)))
        return [input_file._replace(types=schema) for input_file in input_files]


class WrapperSource(BuiltinSource):
    """Base class of the sources that transform another's records.

    It has the inner source's splits, and passes on the capabilities that concern them. It does not pass on the Arrow
    capability, which would bypass the transformation.
    """

    def __init__(self, source: Source) -> None:
        self._source = source
        self._escapes_bytes = source._escapes_bytes
        self._has_paths = source._has_paths
        self._runs_user_code = source._runs_user_code
        self._reads_unbuilt_fields = source._reads_unbuilt_fields

    def _around(self, source: Source) -> Self:
        """Return a copy of this wrapper that wraps another source, which must have the same splits."""
        wrapper = copy.copy(self)
        wrapper._source = source
        return wrapper

    def fingerprint(self) -> Any:
        return self._source.fingerprint()

    def _list_input_files(self, index: int, planning: ListingContext) -> list[InputSplit]:
        return self._source._list_input_files(index, planning)

    def _source_identity(self) -> object:
        return type(self), vars(self) | {"_source": self._source._source_identity()}

    def _split_identity(self, split: InputSplit) -> object:
        return self._source._split_identity(split)

    def _input_file_version(self, split: InputSplit) -> tuple[str, FileVersion] | None:
        return self._source._input_file_version(split)

    @property
    def _split_capability(self) -> SplitCapability | None:
        return self._source._split_capability

    @property
    def _slice_capability(self) -> SliceCapability | None:
        return self._source._slice_capability

    @property
    def _schema_capability(self) -> SchemaCapability | None:
        return self._source._schema_capability


def _refuse_to_spool() -> str:
    raise InputError("what can be read only once has no shards; give it to a job as one of its `inputs`")


def _raise_bad_record(location: RecordLocation, reason: str, text: str | None) -> None:
    raise InputError(f"{location.exact()}: {with_advice_to_skip(reason)}")


def with_advice_to_skip(reason: str) -> str:
    """Return the words of the error for a bad record, where no records may be skipped."""
    if ENCODING_ADVICE in reason:  # the wrong encoding spoils many records, and they are not to blame
        return reason
    return f"{reason.rstrip('.')}. A job can skip such records with `skip_bad_records`"


def _locate_in_shard(path: str | None, suffix: str, number: int, index: int) -> RecordLocation:
    return RecordLocation(path, note=f"record {number + index}{suffix}")
