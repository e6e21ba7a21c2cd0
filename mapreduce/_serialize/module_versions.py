"""Tell whether one of the user's modules has changed.

Workers import the user's modules from their files, so an edit could make two processes run different code. The version
of a module's file is its size and modification time (`file_version`). The version of a loaded module adds which import
of that file it came from (`module_version`). Four moments need a check:

- When a job starts, `edited_modules` refuses a file that is no longer what the caller imported.
- While it runs, `MidJobEditDetector` refuses a file that was edited before a new worker imported it.
- Between a Pool's jobs, a worker exits if the `module_version` of a module that it has imported has changed.
- Between runs, the cache compares the `file_version` of installed modules. It compares the user's modules by their
  syntax trees, so that editing a comment costs no work.
"""

import os
import sys
import time
from collections.abc import Mapping
from importlib.machinery import ModuleSpec

from ..errors import TaskError
from .module_origins import globals_of, user_module_files

SizeAndTime = tuple[int, int]
ModuleVersion = tuple[int | None, SizeAndTime | None, int | None]  # an import count, the file's version, its inode

_latest_imports: dict[str, tuple[ModuleSpec, int]] = {}  # by name: the spec of the last import seen, and its count


def file_version(status: os.stat_result) -> SizeAndTime:
    """Return a file's size and its modification time in nanoseconds."""
    return status.st_size, status.st_mtime_ns


def import_counts() -> dict[str, int]:
    """Return a number for each of the user's modules, which grows when the module is reloaded or imported anew."""
    counts = {}
    for name in user_module_files():
        spec = globals_of(sys.modules.get(name))["__spec__"]  # each import makes a new one
        earlier_spec, count = _latest_imports.get(name, (None, 0))
        counts[name] = count if spec is earlier_spec else count + 1
        _latest_imports[name] = spec, counts[name]
    return counts


def module_version(name: str, path: str, callers_counts: Mapping[str, int]) -> ModuleVersion:
    """Return a value that changes when a module's file is edited or replaced, or the caller imports the module again.

    `callers_counts` is what `import_counts` returned in the caller.
    """
    try:
        status = os.stat(path)
    except OSError:
        return callers_counts.get(name), None, None
    return callers_counts.get(name), file_version(status), status.st_ino


class MidJobEditDetector:
    """Detects that a process which joined a job late has imported newer code than the job's first processes did."""

    def __init__(self) -> None:
        self._joined = time.time()
        self._checked: set[str] = set()

    def check(self, job_began: float) -> None:
        """Raise TaskError if an imported module was edited after the job began and before this process joined it."""
        for name, path in user_module_files().items():
            if name in self._checked:
                continue
            if os.path.isfile(path) and job_began < os.path.getmtime(path) <= self._joined:
                raise TaskError(f"{path} was edited while the job ran, so a new worker would not run the same code")
            self._checked.add(name)
