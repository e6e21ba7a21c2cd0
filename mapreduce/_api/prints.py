"""Pass on what accepted attempts printed."""

import codecs
import sys
from collections.abc import Iterable

from .._plan.messages import Outcome
from .._store import files
from ..errors import StorageError

_STEP = 1 << 20


def replay(outcomes: Iterable[Outcome]) -> None:
    for path, size in (outcome.prints for outcome in outcomes if outcome.prints and sys.stdout):
        if files.size_of(path) != size:
            raise StorageError(f"{path}, which holds what a task printed, was removed or changed")
        decoder = codecs.getincrementaldecoder("utf-8")("surrogateescape")
        for offset in range(0, size, _STEP):
            text = decoder.decode(files.read_range(path, offset, offset + _STEP), offset + _STEP >= size)
            try:
                sys.stdout.write(text)
            except UnicodeEncodeError:  # the task wrote bytes, or text that this terminal's encoding lacks
                sys.stdout.flush()
                sys.stdout.buffer.write(text.encode("utf-8", "surrogateescape"))
        sys.stdout.flush()
