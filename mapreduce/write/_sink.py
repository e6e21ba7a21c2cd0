"""The protocol of all sinks: `open` a part, `write` its pairs, and `close` it."""

import os
from typing import Any, BinaryIO, Protocol, Self

from .._checks import flag
from .._compression import compressors
from .._encoding.misuse import short_repr
from .._fs import files
from ..errors import TaskError, UnwritableError

DEFAULT_NAME = "part-{:05}"
FORMATS = ("parquet", "csv", "tsv", "jsonl", "xlsx")
REFUSALS = TypeError, ValueError, OverflowError, RecursionError  # what is raised for a value that has no form


def unwritable(sink: str, key: Any, why: Exception | str, is_in_hand: bool = True) -> TaskError:
    """`is_in_hand` says that the pair is the one that was just emitted."""
    if isinstance(why, UnicodeEncodeError):
        half = why.object[why.start]
        why = f"{half!a} is half a surrogate pair, which UTF-8 cannot hold. Replace it, or use write.jsonl"
    return (UnwritableError if is_in_hand else TaskError)(
        f"{sink} cannot write the pair with key {short_repr(key)}: {why}"
    )


class PartWriter(Protocol):
    def write(self, key: Any, value: Any) -> object:
        """Take one pair. The caller may change the value afterwards."""

    def close(self) -> object:
        """Write whatever is pending to the file."""


class Sink:
    """Subclass this, and write `open`. The instance is pickled to the workers.

    `overwrite` replaces an earlier job's output, once this job has succeeded. `name` is formatted
    with a part's number. `compression` is "gzip", "bz2", "xz" or "zstd", and adds its extension.
    """

    _is_one_file = False  # and `directory` is that file
    _stages_rows = False  # its rows wait until the job's last task, and are made into parts after that
    _has_empty_parts = True
    _partition_by: tuple[str, ...] = ()

    def __init__(
        self,
        dir: str | os.PathLike[str],
        overwrite: bool = False,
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
        try:
            first, second = name.format(0), name.format(1)
        except (IndexError, KeyError, ValueError, AttributeError):
            first = second = ""
        if first == second or "/" in first or first.startswith((".", "_")):
            raise ValueError(
                f"name must hold a place for the part's number, as 'part-{{:05}}' does, "
                f"and have no '/' and no leading '.' or '_'; got {name!r}"
            )
        if compression is not None and compression not in compressors.EXTENSIONS:
            raise ValueError(f"compression must be one of {', '.join(compressors.EXTENSIONS)}, not {compression!r}")
        if compression is not None and compressors.by_name(name) != compression:
            name += compressors.EXTENSIONS[compression]
        self.overwrite, self.name = overwrite, name

    def __setattr__(self, name: str, value: object) -> None:
        """Check `overwrite` whenever it is assigned, since it permits a deletion."""
        if name == "overwrite":
            flag(name, value)
        super().__setattr__(name, value)

    def open(self, file: BinaryIO) -> PartWriter:
        """Begin one part. Runs in a worker, once for each attempt."""
        raise NotImplementedError(f"{type(self).__name__} must define open(file)")

    def _after(self, escapes_bytes: bool) -> Self:
        """The sink for a job whose sources do, or do not, let undecodable bytes through."""
        return self
