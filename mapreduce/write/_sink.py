"""The protocol of all sinks, and the errors that they raise for a value that they cannot write.

A task calls `Sink.open` to begin a part, `write` for each pair, and `close` at the end.
"""

import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, BinaryIO, Literal, Protocol, Self

from .._checks import flag
from .._compression import compressors
from .._encoding.misuse import short_repr
from .._fs import files
from ..errors import TaskError, UnwritableError

if TYPE_CHECKING:
    from .._native import loops

Row = dict[str, Any]  # cells by column name
Overwrite = bool | Literal["partitions"]

DEFAULT_NAME = "part-{:05}"
FORMATS = ("parquet", "csv", "tsv", "jsonl", "xlsx")
# What the code that converts a value raises when the output's format cannot hold that value.
CONVERSION_ERRORS = TypeError, ValueError, OverflowError, RecursionError


def unwritable_pair(sink_label: str, key: Any, reason: Exception | str, *, is_current_pair: bool = True) -> TaskError:
    """Return the error to raise for a pair that a sink cannot write.

    `is_current_pair` says that it is the pair that was just emitted. Only then may the task add its current record or
    key to the message.
    """
    if isinstance(reason, UnicodeEncodeError):
        surrogate = reason.object[reason.start]
        reason = f"{surrogate!a} is half a surrogate pair, which UTF-8 cannot hold. Replace it, or use write.jsonl"
    error_class = UnwritableError if is_current_pair else TaskError
    return error_class(f"{sink_label} cannot write the pair with key {short_repr(key)}: {reason}")


def convert_cells(convert: Callable[[Any], Any], row: Row) -> Row:
    """Return a new row with `convert` applied to each cell. If it refuses one, the ValueError names the column."""
    cells = {}
    name = ""
    try:
        for name, value in row.items():
            cells[name] = convert(value)
    except UnicodeEncodeError as error:
        surrogate = error.object[error.start]
        raise ValueError(
            f"the column {name} holds {surrogate!a}, half a surrogate pair, which UTF-8 cannot hold"
        ) from None
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"in the column {name}, {error}") from None
    return cells


class PartWriter(Protocol):
    """Writes pairs to one part file. `Sink.open` returns one."""

    def write(self, key: Any, value: Any) -> object:
        """Take one pair. The caller may change the value afterwards."""

    def close(self) -> object:
        """Write whatever is pending to the file."""


class TargetWriter:
    """Presents one of the engine's own targets for pairs as a `PartWriter`.

    `write` is the target's bound method, by which a task finds the target and sends it pairs with no Python call.
    """

    def __init__(self, target: "loops.Target") -> None:
        self.write = target.add
        self.close = target.finish


class Sink:
    """Says where and how a job writes its pairs. For a format of your own, subclass it and define `open`.

    The instance is pickled to the workers.

    `overwrite` replaces an earlier job's output, once this job has succeeded. `name` is formatted
    with a part's number. `compression` is "gzip", "bz2", "xz" or "zstd", and adds its extension.
    """

    _is_one_file = False  # the output is a single file, whose path is `directory`
    _stages_rows = False  # tasks stage their rows, and a last stage of the job makes those into parts
    _has_empty_parts = True  # a task that writes no pairs still leaves a part
    _partition_by: tuple[str, ...] = ()  # the columns whose values name folders

    def __init__(
        self,
        dir: str | os.PathLike[str],
        overwrite: Overwrite = False,
        name: str = DEFAULT_NAME,
        compression: str | None = None,
    ) -> None:
        if not isinstance(name, str):
            raise TypeError(f"name must be text, such as {DEFAULT_NAME!r}, not {name!r}")
        if not isinstance(compression, str | None):
            raise TypeError(f"compression must be a name, such as 'gzip', or None, not {compression!r}")
        self.directory = files.normalize(dir)
        if not self.directory:
            raise ValueError("the output directory's name is empty")
        if not _is_valid_part_name(name):
            raise ValueError(
                f"name must hold a place for the part's number, as 'part-{{:05}}' does, "
                f"and have no '/' and no leading '.' or '_'; got {name!r}"
            )
        if compression is not None and compression not in compressors.EXTENSIONS:
            raise ValueError(f"compression must be one of {', '.join(compressors.EXTENSIONS)}, not {compression!r}")
        if compression is not None and compressors.by_name(name) != compression:
            name += compressors.EXTENSIONS[compression]
        self.overwrite = overwrite
        self.name = name

    def __setattr__(self, name: str, value: object) -> None:
        """Check `overwrite` whenever it is assigned, since it permits a deletion."""
        if name == "overwrite":
            self._check_overwrite(value)
        super().__setattr__(name, value)

    def _check_overwrite(self, value: object) -> None:
        if not isinstance(value, str) or value != "partitions":
            flag("overwrite", value)
        elif not self._partition_by:
            raise ValueError('`overwrite="partitions"` needs a table with `partition_by`')

    def open(self, file: BinaryIO) -> PartWriter:
        """Begin one part. Runs in a worker, once for each attempt."""
        raise NotImplementedError(f"{type(self).__name__} must define open(file)")

    def _for_job_inputs(self, escapes_bytes: bool) -> Self:
        """Return the sink to use in a job, given whether its sources let undecodable bytes through as surrogates."""
        return self


def _is_valid_part_name(template: str) -> bool:
    """Return whether a template gives each part a name of its own, which is neither hidden nor in a folder."""
    try:
        first = template.format(0)
        second = template.format(1)
    except (IndexError, KeyError, ValueError, AttributeError):
        return False
    return first != second and "/" not in first and not first.startswith((".", "_"))
