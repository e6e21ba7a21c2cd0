"""Define the targets to which `emit` can send pairs, and find the one for the current thread."""

from collections.abc import Callable, Iterable
from threading import get_ident
from types import GeneratorType
from typing import TYPE_CHECKING, Any

from ..._encoding import columns, misuse
from ..._encoding.runfile import RunWriter
from .. import routing
from .blocks import BlockBuilder
from .codec import Codec
from .rows import JsonEncoder

if TYPE_CHECKING:
    from typing import Protocol

    from _typeshed import SupportsWrite

    class HasEncodedKey(Protocol):
        """What `ResultWriter` needs of a `Merger`."""

        encoded_key: bytes


class Target:
    """Receives the pairs that a task emits. A subclass defines `_add` and, if it holds pairs back, `_finish`."""

    broken: BaseException | None = None  # An error that lost pairs fails the task, even if user code catches it.
    keeps_widths = False  # True if its pairs go straight to a Parquet output; see `_types/widths.py`.
    busy = False  # True while it is adding a pair, and from the start of `finish`.
    count = 0  # The number of pairs added. The compiled Buffer does not count them.

    def add(self, key: Any, value: Any) -> None:
        """Take one pair. Raise RuntimeError if the target is busy, as it is when a combiner calls `emit`."""
        if self.busy:
            raise misuse.nested_emit()
        self.busy = True
        try:
            self._add(key, value)
            self.count += 1
        finally:
            self.busy = False

    def check(self, value: Any) -> None:
        """Raise if `add` would refuse the value, and a record that emits it may be skipped. Any thread may call this.

        Any other error from `add` fails the task, as a sink's must. By default, no value is refused.
        """

    def finish(self) -> None:
        """Write whatever is pending, or raise the error that broke the target. No pair can be added afterwards."""
        self.busy = True
        self._guarded(self._finish)

    def _guarded(self, write: Callable[..., object], *arguments: object) -> None:
        """Call `write`, unless the target is broken. If the call fails, keep its error in `broken` and raise it."""
        if self.broken is not None:
            raise self.broken
        try:
            write(*arguments)
        except BaseException as error:
            self.broken = error
            raise

    def _add(self, key: Any, value: Any) -> None:
        raise NotImplementedError

    def _finish(self) -> None:
        """Write whatever is pending, which by default is nothing."""


class CallTarget(Target):
    """Checks each pair's key, and then calls `write(key, value)`."""

    def __init__(self, codec: Codec, write: Callable[[Any, Any], object]) -> None:
        self._codec = codec
        self._write = write

    def _add(self, key: Any, value: Any) -> None:
        self._write(self._codec.checked_key(key), value)


class TextWriter(Target):
    """Writes each pair as a `key<TAB>value` line or, without `with_keys`, as the value alone.

    `render(cell, key)` returns the bytes of a key or a value.
    """

    def __init__(
        self, codec: Codec, file: "SupportsWrite[bytes]", with_keys: bool, render: Callable[[Any, Any], bytes]
    ) -> None:
        self._codec = codec
        self._file = file
        self._with_keys = with_keys
        self._render = render

    def _add(self, key: Any, value: Any) -> None:
        key = self._codec.checked_key(key)
        front = b""
        if self._with_keys:
            front = self._render(key, key) + b"\t"
        self._guarded(self._file.write, front + self._render(value, key) + b"\n")


class JsonWriter(Target):
    """Writes `row_of(key, value)` for each pair, as a line of JSON.

    If that fails, it raises the error that `refusal(key, error)` returns.

    The two flags let the compiled version skip the call to `row_of`. `takes_dicts` says that a dict is its own row if
    its key is None, and `drops_keys` extends that to every key.
    """

    def __init__(
        self,
        codec: Codec,
        file: "SupportsWrite[bytes]",
        encoder: JsonEncoder,
        row_of: Callable[[Any, Any], Any],
        refusal: Callable[[Any, Exception], Exception],
        takes_dicts: bool,
        drops_keys: bool,
    ) -> None:
        self._codec = codec
        self._file = file
        self._encoder = encoder
        self._row_of = row_of
        self._refusal = refusal

    def _add(self, key: Any, value: Any) -> None:
        key = self._codec.checked_key(key)
        try:
            text = self._encoder.text_of(self._row_of(key, value))
        except Exception as error:
            raise self._refusal(key, error) from None
        self._guarded(self._file.write, text + b"\n")


class ResultWriter(Target):
    """Writes each pair to a run as one value, a `(key, value)` tuple.

    The record's own key is the merger's current key, so that the runs of several reducers can be merged in order. With
    no merger, it is the pair's position.
    """

    def __init__(self, codec: Codec, run: RunWriter, merger: "HasEncodedKey | None" = None) -> None:
        self._codec = codec
        self._blocks = BlockBuilder(run)
        self._merger = merger

    def _add(self, key: Any, value: Any) -> None:
        pair = self._codec.encode((self._codec.checked_key(key), value))
        record_key = self.count.to_bytes(6) if self._merger is None else self._merger.encoded_key
        self._guarded(self._blocks.add, 0, record_key, b"", pair, True)  # in partition 0, with no form, as one value

    def _finish(self) -> None:
        self._blocks.finish()


_target: Target | None = None
_thread = 0  # the thread that set `_target`, which alone may emit to it


def set_target(target: Target | None) -> Target | None:
    """Send this thread's `emit` calls to `target`, and return the previous target. A process has one at a time."""
    global _target, _thread
    previous = _target
    _target = target
    _thread = get_ident()
    return previous


def task_target() -> Target | None:
    """Return the target that `set_target` was given, on any thread."""
    return _target


def target_for_this_thread() -> Target:
    """Return the target for this thread's pairs: the task's, or else that of a concurrent map's current record.

    Raise RuntimeError if there is neither. A call from the wrong thread also breaks the task's target, so that the task
    fails even if nobody sees that thread's error.
    """
    if _target is not None and get_ident() == _thread:
        return _target
    record = routing.RECORD.get()
    if record is not None:
        return record.target  # type: ignore[no-any-return]
    if _target is None:
        raise misuse.no_task()
    _target.broken = misuse.other_thread()
    raise _target.broken


def forward(key: Any, value: Any) -> None:
    """Send a pair to this thread's target. This is `emit` for our own code, which a task cannot refuse."""
    target_for_this_thread().add(key, value)


def forward_keys(keys: Iterable[Any], value: Any) -> None:
    """Do as `emit_keys`, for our own code."""
    if hasattr(keys, "__array__") or hasattr(keys, "__arrow_c_array__"):
        forward_many(keys, columns.Constant(value))
        return
    for key in keys:
        forward(key, value)


def forward_many(keys: Any, values: Any) -> None:
    """Do as `emit_many`, for our own code."""
    for some_keys, some_values, count in columns.row_chunks(keys, values, target_for_this_thread().keeps_widths):
        emit_pairs(zip(columns.as_list(some_keys, count), columns.as_list(some_values, count), strict=True))


def emit_pairs(pairs: Iterable[Any]) -> None:
    """Emit each `(key, value)` pair that map or reduce returned or yielded.

    Raise TypeError for an item that is not a pair, and for a generator that also returns a value.
    """
    iterator = iter(pairs)
    while True:
        try:
            pair = next(iterator)
        except StopIteration as end:
            if isinstance(iterator, GeneratorType):
                misuse.check_returned(end.value)
            return
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise misuse.not_a_pair(pair)
        forward(*pair)
