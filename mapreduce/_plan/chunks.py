"""The work of `imap` as it travels between the caller and its workers.

A *call* is one call of the user's function, on an item or a batch. A *chunk* is some calls, which make one map task.

Every item and result is *packed* as soon as it exists, since whatever made it may go on to change it. A packed value is
a number, None or short text as it is; other values as encoded bytes; or a `Spilled` file if they are large.
"""

from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any, NamedTuple

from .._encoding.class_table import ClassTable
from .._fs import files, names
from .._native import loops
from ..errors import StorageError

ACTIVITY = "encoding"  # for the report

SCALARS = frozenset((int, float, bool, type(None)))  # which are always their own packed form

_SHORT_TEXT = 1000
_LARGE = 256 << 10


class Spilled(NamedTuple):
    """A value that is pickled in a file of scratch space."""

    location: str


class Raised(NamedTuple):
    """An exception, in place of a call's result."""

    pickled: bytes
    note: str = ""  # names the item, and has the worker's traceback


class Calls(NamedTuple):
    """Some calls. Each has a packed item or a list of them, and the index of its first item in the input."""

    indexes: Sequence[int]  # a range wherever possible
    arguments: list[Any]

    def at(self, positions: Sequence[int]) -> "Calls":
        """Return the calls at these positions."""
        if isinstance(positions, range):
            if positions == range(len(self.arguments)):
                return self
            span = slice(positions.start, positions.stop)
            return Calls(self.indexes[span], self.arguments[span])
        indexes = [self.indexes[position] for position in positions]
        return Calls(indexes, [self.arguments[position] for position in positions])

    def followed_by(self, later: "Calls") -> "Calls":
        """Return these calls and then the later ones."""
        first, second = self.indexes, later.indexes
        if not first:
            return later
        if isinstance(first, range) and isinstance(second, range) and first[-1] + first.step == second.start:
            return Calls(range(first.start, second.stop, first.step), self.arguments + later.arguments)
        return Calls([*first, *second], self.arguments + later.arguments)


class Chunk(NamedTuple):
    """The input of one of `imap`'s tasks."""

    calls: Calls
    seconds: float  # after so long, the worker gives back the calls that it has not started
    is_encoded: bool = True  # some of its items may need unpacking
    expects_large: bool = False  # the job's last results were spilled
    # Classes that items have brought since the bundle was written, by their numbers. They are pickled, unless inline.
    late_classes: tuple[tuple[int, bytes | type], ...] = ()


class Packer:
    """Packs and unpacks values, for one thread at a time."""

    def __init__(self, classes: ClassTable, directory: str, option: str, *, expects_large: bool = False) -> None:
        """Large values go in `directory`, which the job's `option` chose."""
        self._classes = classes
        self._codec = loops.Codec(classes)
        self._directory, self._option = directory, option
        self.size = 0  # the bytes of all that it has packed, apart from scalars
        self.has_encoded = False  # or else no value that it has packed needs unpacking
        self.has_spilled = False
        # After a large value, the next is pickled straight into a file, which spares copying it in memory.
        self.expects_large = expects_large

    def pack(self, value: Any) -> Any:
        """Return a value's packed form. Raises TypeError or ValueError if it cannot be pickled."""
        kind = type(value)
        if kind in SCALARS:
            return value
        if kind is str and len(value) <= _SHORT_TEXT:
            self.size += len(value)
            return value
        self.has_encoded = True
        if not self.expects_large:
            data = self._codec.encode(value)
            if len(data) <= _LARGE:
                self.size += len(data)
                return data
            del data
        return self._spill(value)

    def takes_as_they_are(self, values: Sequence[Any]) -> bool:
        """Return whether all these values are their own packed forms, and if so count their size."""
        kinds = set(map(type, values))
        if kinds == {str} and max(map(len, values)) <= _SHORT_TEXT:
            self.size += sum(map(len, values))
            return True
        return kinds <= SCALARS

    def unpack(self, packed: Any) -> Any:
        """Return a new copy of the value that was packed."""
        kind = type(packed)
        if kind is bytes:
            return self._codec.decode(packed)
        if kind is Spilled:
            return self._load(packed.location)
        return packed

    def _spill(self, value: Any) -> Spilled:
        from .._encoding import pickling

        with files.creating(names.spool(self._directory), self._option) as file:
            pickling.dump(value, file, self._classes)
        self.size += size_of_file(file.size)
        self.has_spilled = True
        self.expects_large = file.size > _LARGE
        return Spilled(file.location)

    def _load(self, location: str) -> Any:
        from .._encoding import pickling

        with ExitStack() as closing:
            try:
                file = closing.enter_context(files.store_of(location).stream(location))
            except OSError as error:
                raise StorageError(f"cannot read {location}: {files.describe(error)}; check `{self._option}`") from None
            return pickling.load(file, self._classes)


def size_of_file(size: int) -> int:
    """Return the bytes that a spilled value counts as. The limits on packed values allow more disk than memory."""
    return size // 16


def remove_spilled(values: Sequence[Any]) -> None:
    """Remove the files of these packed values, which may also be lists of them."""
    for value in values:
        if type(value) is Spilled:
            files.remove(value.location)
        elif type(value) is list:
            remove_spilled(value)
