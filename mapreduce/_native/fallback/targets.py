"""`emit`, and the places that it can send pairs to."""

from collections.abc import Callable, Iterable
from threading import get_ident
from types import GeneratorType
from typing import Any

from ..._encoding import columns, misuse
from ..._encoding.runfile import RunWriter
from .. import routing
from .blocks import BlockBuilder
from .codec import Codec
from .rows import JsonEncoder


class Target:
    """`broken` keeps an error that lost pairs, so that the task fails even if user code catches it."""

    broken: BaseException | None = None
    keeps_widths = False  # its pairs go straight to a Parquet output
    busy = False
    count = 0  # of pairs; the compiled Buffer does not keep it

    def add(self, key: Any, value: Any) -> None:
        if self.busy:
            raise misuse.nested_emit()
        self.busy = True
        try:
            self._add(key, value)
            self.count += 1
        finally:
            self.busy = False

    def finish(self) -> None:
        self.busy = True
        self._guarded(self._finish)

    def _guarded(self, write: Callable[..., object], *arguments: Any) -> None:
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
        """Nothing is pending by default."""


class CallTarget(Target):
    def __init__(self, codec: Codec, write: Callable[[Any, Any], object]) -> None:
        self._codec, self._write = codec, write

    def _add(self, key: Any, value: Any) -> None:
        self._write(self._codec.checked_key(key), value)


class TextWriter(Target):
    """Writes `key<TAB>value` lines, or the value alone. `render` makes a cell's bytes from it and its key."""

    def __init__(self, codec: Codec, file: Any, with_keys: bool, render: Callable[[Any, Any], bytes]) -> None:
        self._codec, self._file, self._with_keys, self._render = codec, file, with_keys, render

    def _add(self, key: Any, value: Any) -> None:
        key = self._codec.checked_key(key)
        front = self._render(key, key) + b"\t" if self._with_keys else b""
        self._guarded(self._file.write, front + self._render(value, key) + b"\n")


class JsonWriter(Target):
    """Writes each pair's row on a line. With `takes_dicts`, a dict is its own row if its key is None or dropped."""

    def __init__(
        self,
        codec: Codec,
        file: Any,
        encoder: JsonEncoder,
        row_of: Callable[[Any, Any], Any],
        refusal: Callable[[Any, Exception], Exception],
        takes_dicts: bool,
        drops_keys: bool,
    ) -> None:
        self._codec, self._file, self._encoder, self._row_of, self._refusal = codec, file, encoder, row_of, refusal

    def _add(self, key: Any, value: Any) -> None:
        key = self._codec.checked_key(key)
        try:
            text = self._encoder.text_of(self._row_of(key, value))
        except Exception as error:
            raise self._refusal(key, error) from None
        self._guarded(self._file.write, text + b"\n")


class ResultWriter(Target):
    """Files each pair under the merger's current key or, with no merger, under its own position."""

    def __init__(self, codec: Codec, run: RunWriter, merger: Any = None) -> None:
        self._codec, self._blocks, self._merger = codec, BlockBuilder(run), merger

    def _add(self, key: Any, value: Any) -> None:
        pair = self._codec.encode((self._codec.checked_key(key), value))
        under = self.count.to_bytes(6) if self._merger is None else self._merger.encoded_key
        self._guarded(self._blocks.add, 0, under, b"", pair, True)

    def _finish(self) -> None:
        self._blocks.finish()


_target: Target | None = None
_thread = 0


def set_target(target: Target | None) -> Target | None:
    """Send this thread's `emit` calls to `target`. Returns the one before."""
    global _target, _thread
    previous, _target, _thread = _target, target, get_ident()
    return previous


def target_here() -> Target:
    """Where this thread's pairs go. Raises if it may not emit."""
    if _target is not None and get_ident() == _thread:
        return _target
    if (record := routing.RECORD.get()) is not None:
        return record.target  # type: ignore[no-any-return]
    if _target is None:
        raise misuse.no_task()
    _target.broken = misuse.other_thread()
    raise _target.broken


def emit(key: Any, value: Any) -> None:
    """Send a pair on, from map or reduce. The value is copied at once."""
    target_here().add(key, value)


def emit_keys(keys: Iterable[Any], value: Any) -> None:
    """`emit(key, value)` for each key, in one call."""
    if hasattr(keys, "__array__") or hasattr(keys, "__arrow_c_array__"):
        emit_many(keys, columns.Constant(value))
        return
    for key in keys:
        emit(key, value)


def emit_many(keys: Any, values: Any) -> None:
    """`emit` for each row of two columns. A tuple of columns makes tuples."""
    for some_keys, some_values, count in columns.stretches(keys, values, target_here().keeps_widths):
        emit_pairs(zip(columns.as_list(some_keys, count), columns.as_list(some_values, count), strict=True))


def emit_pairs(pairs: Iterable[Any]) -> None:
    rest = iter(pairs)
    while True:
        try:
            pair = next(rest)
        except StopIteration as end:
            misuse.check_returned(end.value if isinstance(rest, GeneratorType) else None)
            return
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise misuse.not_a_pair(pair)
        emit(*pair)
