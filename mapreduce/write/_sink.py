"""The protocol of all sinks, and the errors that they raise for a value that they cannot write.

A task calls `Sink.open` to begin a part, `write` for each pair, and `close` at the end.
"""

import os
from collections.abc import Callable
from functools import wraps
from itertools import islice
from typing import TYPE_CHECKING, Any, BinaryIO, Literal, ParamSpec, Protocol, Self

from .._checks import flag
from .._compression import compressors
from .._encoding.misuse import short_repr
from .._fs import files
from ..errors import TaskError, UnwritableError

if TYPE_CHECKING:
    from .._native import loops

Row = dict[str, Any]  # cells by column name
Overwrite = bool | Literal["partitions"]
_Arguments = ParamSpec("_Arguments")

DEFAULT_NAME = "part-{:05}"
FORMATS = ("parquet", "csv", "tsv", "jsonl", "xlsx")
# What the code that converts a value raises when the output's format cannot hold that value.
CONVERSION_ERRORS = TypeError, ValueError, OverflowError, RecursionError
_TABLE_OPTIONS = ("format", "key", "value", "schema", "partition_by", "part_size", "sheet")
_FIELDS_SHOWN = 4  # of a row in a message
_CHARACTERS_SHOWN = 200


def unwritable_pair(
    sink_label: str, key: Any, reason: Exception | str, *, row: object = None, is_current_pair: bool = True
) -> TaskError:
    """Return the error to raise for a pair that a sink cannot write.

    A pair with no key, such as a Dataset writes, is called a row. The message then shows `row`, if that is given.

    `is_current_pair` says that it is the pair that was just emitted. Only then may the task add its current record or
    key to the message.
    """
    if isinstance(reason, UnicodeEncodeError):
        surrogate = reason.object[reason.start]
        reason = f"{surrogate!a} is half a surrogate pair, which UTF-8 cannot hold. Replace it, or use write.jsonl"
    error_class = UnwritableError if is_current_pair else TaskError
    if key is not None:
        subject = f"the pair with key {short_repr(key)}"
    elif row is not None:
        subject = f"the row {_short_row(row)}"
    else:
        subject = "a row"
    return error_class(f"{sink_label} cannot write {subject}: {reason}")


def _short_row(row: object) -> str:
    """Return a short form of a row. A dict shows its first fields, which tend to identify it, in their own order."""
    if not isinstance(row, dict):
        return short_repr(row)
    fields = [f"{short_repr(name)}: {short_repr(cell)}" for name, cell in islice(row.items(), _FIELDS_SHOWN)]
    if len(row) > _FIELDS_SHOWN:
        fields.append("...")
    text = ", ".join(fields)
    if len(text) > _CHARACTERS_SHOWN:
        text = text[:_CHARACTERS_SHOWN] + "..."
    return f"{{{text}}}"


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


def refusing_table_options(init: Callable[_Arguments, None]) -> Callable[_Arguments, None]:
    """Wrap the `__init__` of a sink of pairs, so that an option of `write.table` gets an error that says so."""

    @wraps(init)
    def checked_init(*arguments: _Arguments.args, **options: _Arguments.kwargs) -> None:
        for option in options:
            if option in _TABLE_OPTIONS:
                raise TypeError(
                    f"only write.table has the option `{option}`. Use it in place of this sink, "
                    'as in write.table("out", "parquet", partition_by="day")'
                )
        init(*arguments, **options)

    return checked_init


class PartWriter(Protocol):
    """Writes pairs to one file of an output. `Sink.open` returns one.

    This is a protocol: any object with `write` and `close` will do, and it need not inherit from this class.

    Example:
        >>> from mapreduce import read, run, write
        >>> class KeysWriter:
        ...     def __init__(self, file):
        ...         self.file = file
        ...         self.keys = []
        ...     def write(self, key, value):
        ...         self.keys.append(key)
        ...     def close(self):
        ...         self.file.write(" ".join(self.keys).encode())
        >>> class Keys(write.Sink):
        ...     def open(self, file):
        ...         return KeysWriter(file)
        >>> result = run(lambda text: [(key, 1) for key in text], inputs=read.items(["abc"]), output=Keys("out"))
        >>> list(read.lines("out"))
        ['a b c']
    """

    def write(self, key: Any, value: Any) -> object:
        """Write one pair.

        Args:
            key: The emitted key.
            value: The emitted value. The job may change it after this call, so copy it if you keep it.
        """

    def close(self) -> object:
        """Write whatever is still pending, and flush any wrapper around the file. It is called after the last pair."""


class TargetWriter:
    """Presents one of the engine's own targets for pairs as a `PartWriter`.

    `write` is the target's bound method, by which a task finds the target and sends it pairs with no Python call.
    """

    def __init__(self, target: "loops.Target") -> None:
        self.write = target.add
        self.close = target.finish


class Sink:
    r"""Says where and how a job writes its pairs. For a format of your own, subclass it and define `open`.

    The output is a directory with one file, or *part*, for each partition. A job with no reduce has a part for each map
    task. A subclass inherits the options below, and atomic publishing. The instance is pickled to the workers.

    Args:
        dir: The directory or URL to write. It must be new or empty, unless `overwrite` is True.
        overwrite: True replaces an earlier job's output, once this job has succeeded.
        name: The template for the name of each file, which is formatted with the file's number.
        compression: "gzip", "bz2", "xz" or "zstd". Its extension is added to the names. By default there is none.

    Attributes:
        directory: The normalized path or URL of the output.

    Example:
        >>> from mapreduce import read, run, write
        >>> class SettingsWriter:
        ...     def __init__(self, file):
        ...         self.file = file
        ...     def write(self, key, value):
        ...         self.file.write(f"{key} = {value}\n".encode())
        ...     def close(self):
        ...         pass
        >>> class Settings(write.Sink):
        ...     def open(self, file):
        ...         return SettingsWriter(file)
        >>> run(lambda pair: [pair], inputs=read.items([("size", 3)]), output=Settings("out", compression="gzip")).paths
        ['out/part-00000.gz']
        >>> list(read.lines("out"))
        ['size = 3']
    """

    _is_one_file = False  # the output is a single file, whose path is `directory`
    _stages_rows = False  # tasks stage their rows, and a last stage of the job makes those into parts
    _has_empty_parts = True  # a task that writes no pairs still leaves a part
    _partition_by: tuple[str, ...] = ()  # the columns whose values name folders

    @refusing_table_options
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
        """Begin one part, and return the `PartWriter` that writes its pairs. Runs in a worker, once for each attempt.

        Args:
            file: The part's binary file, open for writing. The job applies any `compression` to it.
        """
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
