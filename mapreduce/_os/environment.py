"""What a fresh Python needs in order to see what the caller sees."""

import os
import sys
import time
import weakref
from typing import Any, NamedTuple

MARK = "MAPREDUCE_WORKER"  # the variable that holds a process's mark
# OpenBLAS, MKL, BLIS, NumExpr and Arrow follow the first, unless the user has set their own.
_THREAD_LIMITS = "OMP_NUM_THREADS VECLIB_MAXIMUM_THREADS RAYON_NUM_THREADS POLARS_MAX_THREADS NUMBA_NUM_THREADS"
SET_FOR_WORKERS = frozenset((MARK, "PYTHONHASHSEED", "MAPREDUCE_PURE_PYTHON", *_THREAD_LIMITS.split()))
_PACKAGE_PARENT = os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))
_private: "weakref.WeakSet[Any]" = weakref.WeakSet()


class ProcessEnvironment(NamedTuple):
    path: list[str]
    cwd: str
    env: dict[str, str]

    @classmethod
    def of_this_process(cls) -> "ProcessEnvironment":
        env = {name: value for name, value in os.environ.items() if name != MARK}
        path = [os.path.abspath(entry) for entry in sys.path if isinstance(entry, str)]
        if _PACKAGE_PARENT not in path:
            path.append(_PACKAGE_PARENT)
        return cls(path, os.getcwd(), env | {"PYTHONHASHSEED": "0"})

    def with_threads(self, count: int) -> "ProcessEnvironment":
        return self._replace(env=dict.fromkeys(_THREAD_LIMITS.split(), str(max(1, count))) | self.env)

    def marked(self, mark: str) -> "ProcessEnvironment":
        return self._replace(env=self.env | {MARK: mark})

    def command(self, module: str) -> list[str]:
        """A command line that calls a module's `main`, with the collector off: imports leave it little to find."""
        flags = ["-u", *["-O"] * sys.flags.optimize]  # C's stdout too is then unbuffered
        if sys.dont_write_bytecode:
            flags.append("-B")
        if sys.flags.utf8_mode:
            flags.append("-Xutf8")
        code = f"import gc, sys; gc.disable(); sys.path[:] = {self.path!a}; from {module} import main; main()"
        return [sys.executable, "-P", *flags, "-c", code]

    def enter(self) -> None:
        """Make them this process's own."""
        sys.path[:] = self.path
        os.chdir(self.cwd)
        now = dict(os.environ)
        for name in now.keys() - self.env.keys() - {MARK}:
            del os.environ[name]
        os.environ.update(self.env.items() - now.items())
        time.tzset()


def keep_from_forks(end: Any) -> None:
    """The other side learns of our death when this file or socket closes, so no fork may hold it open."""
    _private.add(end)


def _close_private() -> None:
    for end in list(_private):
        end.close()


os.register_at_fork(after_in_child=_close_private)
