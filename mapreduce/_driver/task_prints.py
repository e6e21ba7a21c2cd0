"""Pass on what accepted attempts printed."""

import codecs
import sys
from collections.abc import Iterable

from .._fs import files
from .._plan.outcomes import Outcome
from ..errors import StorageError

_STEP = 1 << 20


def check(outcomes: Iterable[Outcome]) -> None:
    """Raise StorageError if a file that `replay` will need is lost."""
    for path, size in _files_of(outcomes):
        _check_file(path, size)


def _files_of(outcomes: Iterable[Outcome]) -> list[tuple[str, int]]:
    return [outcome.files.prints for outcome in outcomes if outcome.files.prints and sys.stdout]


def _check_file(path: str, size: int) -> None:
    if files.size_of(path) != size:
        raise StorageError(f"{path}, which holds what a task printed, was removed or changed")


def replay(outcomes: Iterable[Outcome]) -> None:
    """Copy what the tasks printed to the caller's stdout, in order."""
    for path, size in _files_of(outcomes):
        _check_file(path, size)
        decoder = codecs.getincrementaldecoder("utf-8")("surrogateescape")
        for offset in range(0, size, _STEP):
            show(decoder.decode(files.read_range(path, offset, offset + _STEP), offset + _STEP >= size))


def show(text: str) -> None:
    """Write what a task printed to the caller's stdout, if it has one."""
    if sys.stdout is None:
        return
    try:
        sys.stdout.write(text)
    except UnicodeEncodeError:  # the task wrote bytes, or text that this terminal's encoding lacks
        sys.stdout.flush()
        sys.stdout.buffer.write(text.encode("utf-8", "surrogateescape"))
    sys.stdout.flush()
