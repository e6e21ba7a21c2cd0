"""Copy an object within a store, which is the first half of a move there."""

import time
from typing import Any

from . import s3

_PATIENCE = 60  # seconds to wait for a copy, and one more for each 10 MB
_BYTES_A_SECOND = 10 << 20
_FIRST_PAUSE = 0.05
_LONGEST_PAUSE = 2.0


def copy_or_rename(system: Any, source: str, target: str) -> None:
    """Copy an object, or rename it if the driver cannot copy. The paths are those of `system`, an fsspec file system.

    This returns only once the target is whole, so that the source may then be deleted.
    """
    size = system.info(source)["size"]
    options = s3.copy_options(size) if s3.is_s3(system) else {}
    try:  # not mv() at first, which in most drivers takes brackets in a name for a glob
        system.cp_file(source, target, **options)
    except NotImplementedError:
        system.mv(source, target)
        return
    _wait_for_copy(system, target, size)


def _wait_for_copy(system: Any, target: str, size: int) -> None:
    """Wait until a copy has its full size. Azure starts one as an empty blob, and adlfs returns without waiting."""
    patience = _PATIENCE + size // _BYTES_A_SECOND
    deadline = time.monotonic() + patience
    pause = _FIRST_PAUSE
    while True:
        system.invalidate_cache()
        copied = system.info(target)["size"]
        if copied == size:
            return
        if time.monotonic() >= deadline:
            raise TimeoutError(f"after {patience} s, the store has copied {copied:,} of the {size:,} bytes of {target}")
        time.sleep(pause)
        pause = min(2 * pause, _LONGEST_PAUSE)
