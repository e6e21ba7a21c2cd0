"""Note which code a process has imported, so that no job mixes two versions of it."""

import os
import sys
import time
from contextlib import suppress

from .._storage import files
from ..errors import TaskError

_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep
PACKAGE_DIR = os.path.dirname(os.path.dirname(__file__)) + os.sep


def is_installed(path: str) -> bool:
    return f"{os.sep}site-packages{os.sep}" in path or f"{os.sep}dist-packages{os.sep}" in path


def is_users(path: str) -> bool:
    """Whether a module is neither installed, nor Python's, nor ours."""
    return not is_installed(path) and not path.startswith((_STANDARD_LIBRARY, PACKAGE_DIR))


def stamp(path: str) -> str:
    """Installed packages are large and replaced whole, so their size and time will do."""
    try:
        found = files.stamp(path)
        return f"{found.size} {found.version}" if is_installed(path) else files.digest(path, 0, found.size)
    except OSError:
        return "missing"


class ImportWatcher:
    def __init__(self) -> None:
        self._since = time.time()
        self._seen = {"__main__"}  # what a job takes from the script is in its pickle
        self._found: list[tuple[str, str, str]] = []

    def modules(self, job_began: float, with_stamps: bool) -> tuple[tuple[str, str, str], ...]:
        """The name, file and stamp of each. Raises if this process has newer code than the job's first ones."""
        for name in sys.modules.keys() - self._seen:
            self._seen.add(name)
            path = getattr(sys.modules.get(name), "__dict__", {}).get("__file__")
            if isinstance(path, str) and (is_users(path) or (with_stamps and is_installed(path))):
                with suppress(OSError):  # in a zip file, say
                    self._note(name, os.path.abspath(path), job_began, with_stamps)
        return tuple(self._found)

    def _note(self, name: str, path: str, job_began: float, with_stamp: bool) -> None:
        edited = os.path.getmtime(path)
        if job_began < edited <= self._since:
            raise TaskError(f"{path} was edited while the job ran, so a new worker would not run the same code")
        if with_stamp:  # an edit since this process began may have come after the import
            self._found.append((name, path, "edited" if edited > self._since else stamp(path)))
