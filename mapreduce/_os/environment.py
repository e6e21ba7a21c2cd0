"""Describe what a fresh Python needs in order to see what the caller sees, and keep our own pipes out of forks."""

import os
import sys
import time
import weakref
from typing import IO, TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from socket import socket

MARK = "MAPREDUCE_WORKER"  # the variable that holds a process's mark; see `cleanup/marks.py`
# OpenBLAS, MKL, BLIS, NumExpr and Arrow follow the first, unless the user has set their own.
_THREAD_LIMITS = "OMP_NUM_THREADS VECLIB_MAXIMUM_THREADS RAYON_NUM_THREADS POLARS_MAX_THREADS NUMBA_NUM_THREADS"
SET_FOR_WORKERS = frozenset((MARK, "PYTHONHASHSEED", "MAPREDUCE_PURE_PYTHON", *_THREAD_LIMITS.split()))
_PACKAGE_PARENT = os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))
_kept_from_forks: "weakref.WeakSet[IO[bytes] | socket]" = weakref.WeakSet()


class ProcessEnvironment(NamedTuple):
    """Holds the `sys.path`, working directory and environment variables that a process is to have."""

    path: list[str]
    cwd: str
    env: dict[str, str]

    @classmethod
    def of_this_process(cls) -> "ProcessEnvironment":
        """Return this process's environment, for a child. It has no mark, fixes the hash seed, and can import us."""
        env = {name: value for name, value in os.environ.items() if name != MARK}
        path = [os.path.abspath(entry) for entry in sys.path if isinstance(entry, str)]
        if _PACKAGE_PARENT not in path:
            path.append(_PACKAGE_PARENT)
        return cls(path, os.getcwd(), env | {"PYTHONHASHSEED": "0"})

    def with_threads(self, count: int) -> "ProcessEnvironment":
        """Return a copy that limits numerical libraries to `count` threads, except where the user has set a limit."""
        limits = dict.fromkeys(_THREAD_LIMITS.split(), str(max(1, count)))
        return self._replace(env=limits | self.env)

    def marked(self, mark: str) -> "ProcessEnvironment":
        """Return a copy with the mark by which clean-up finds a process and its descendants."""
        return self._replace(env=self.env | {MARK: mark})

    def command(self, module: str) -> list[str]:
        """Return a command line that calls a module's `main`, with this interpreter and its flags.

        The garbage collector starts out disabled, since imports leave it little to find.
        """
        flags = ["-u"]  # which makes C's stdout unbuffered too
        flags.extend("-O" for _ in range(sys.flags.optimize))
        if sys.dont_write_bytecode:
            flags.append("-B")
        if sys.flags.utf8_mode:
            flags.append("-Xutf8")
        code = f"import gc, sys; gc.disable(); sys.path[:] = {self.path!a}; from {module} import main; main()"
        return [sys.executable, "-P", *flags, "-c", code]

    def enter(self) -> None:
        """Give this process the path, directory and variables. It keeps its own mark."""
        sys.path[:] = self.path
        os.chdir(self.cwd)
        now = dict(os.environ)
        for name in now.keys() - self.env.keys() - {MARK}:
            del os.environ[name]
        os.environ.update(self.env.items() - now.items())
        time.tzset()


def keep_from_forks(end: "IO[bytes] | socket") -> None:
    """Have our end of a pipe or socket closed in every fork of this process.

    The other side learns of our death when this end closes, so no fork may hold it open.
    """
    _kept_from_forks.add(end)


def _close_in_fork() -> None:
    for end in list(_kept_from_forks):
        end.close()


os.register_at_fork(after_in_child=_close_in_fork)
