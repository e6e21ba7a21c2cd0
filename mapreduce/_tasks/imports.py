"""Note which code a process has imported, so that `resume` can tell when any of it has changed."""

import os
import sys
import time

from .._storage import files

_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep
_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep


def is_installed(path: str) -> bool:
    return f"{os.sep}site-packages{os.sep}" in path or f"{os.sep}dist-packages{os.sep}" in path


def is_users(path: str) -> bool:
    """Whether a module is neither installed, nor Python's, nor ours."""
    return not is_installed(path) and not path.startswith((_STANDARD_LIBRARY, _PACKAGE))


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

    def modules(self) -> tuple[tuple[str, str, str], ...]:
        """The name, file and stamp of each."""
        found = self._found
        for name in sys.modules.keys() - self._seen:
            self._seen.add(name)
            path = getattr(sys.modules.get(name), "__dict__", {}).get("__file__")
            if isinstance(path, str) and os.path.isfile(path) and (is_installed(path) or is_users(path)):
                edited = os.path.getmtime(path) > self._since  # perhaps after it was imported
                found.append((name, os.path.abspath(path), "edited" if edited else stamp(path)))
        return tuple(found)
