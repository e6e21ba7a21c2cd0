"""A multiprocessing context whose processes are fresh interpreters.

The standard ones either fork the caller or run its script again, and cannot give children a hash seed.
"""

import multiprocessing.process
import os
import pickle
import signal
import socket
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from multiprocessing.context import BaseContext
from multiprocessing.process import BaseProcess
from typing import Any, NamedTuple, NoReturn

from .environment import MARK, ProcessEnvironment, keep_from_forks


class SpawnSettings(NamedTuple):
    """Where a process starts, and the descriptors that it gets."""

    surroundings: ProcessEnvironment
    stderr: int | None  # None for the caller's
    descriptors: Sequence[int]


class _Popen:
    """What multiprocessing needs of a start method. Each end of the lifeline is the other process's sentinel."""

    method = "mapreduce"

    def __init__(self, process: Any) -> None:
        setting: SpawnSettings = process.setting
        self._lifeline, theirs = socket.socketpair()
        keep_from_forks(self._lifeline)
        self.sentinel = self._lifeline.fileno()
        parent = process._parent_name, process._parent_pid
        self._lifeline.sendall(pickle.dumps((process._args, process.name, bytes(process.authkey), parent)))
        stderr = subprocess.DEVNULL if setting.stderr is None and not os.get_inheritable(2) else setting.stderr
        # The child inherits the mask, so Ctrl-C cannot reach it before it has set its handler.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        try:
            self._child = subprocess.Popen(
                [
                    *setting.surroundings.command(__name__),
                    f"{MARK}={setting.surroundings.env[MARK]}",
                    process.name,
                    str(theirs.fileno()),
                ],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=stderr,
                pass_fds=[theirs.fileno(), *setting.descriptors],
                cwd=setting.surroundings.cwd,
                env=setting.surroundings.env,
            )
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
            theirs.close()
        self.pid = self._child.pid

    @property
    def returncode(self) -> int | None:
        return self._child.returncode

    def poll(self) -> int | None:
        return self._child.poll()

    def wait(self, timeout: float | None = None) -> int | None:
        with suppress(subprocess.TimeoutExpired):
            return self._child.wait(timeout)
        return None

    def kill(self) -> None:
        self._child.kill()

    terminate = kill  # multiprocessing waits for it at exit, and a frozen process would not act on SIGTERM

    def close(self) -> None:
        self._lifeline.close()


def _call_main(module: str, *args: Any) -> None:
    import_module(module).main(*args)


class FreshProcess(BaseProcess):
    """Calls `main` of a module. The arguments must be small, and go by plain pickle."""

    _start_method = None  # what the child starts in turn follows Python's default

    def __init__(self, module: str, args: Sequence[Any], name: str, setting: SpawnSettings | None) -> None:
        # A daemon to its parent, which then never waits for it; not to itself, so that it may have children.
        super().__init__(target=_call_main, args=(module, *args), name=name, daemon=setting is not None)
        self.setting = setting

    def start(self) -> None:
        """Also from a daemon, such as a Dask worker: the janitor sees to it that no child is orphaned.

        The standard way would also poll every other child first.
        """
        self._popen = _Popen(self)
        self._sentinel = self._popen.sentinel
        multiprocessing.process._children.add(self)  # type: ignore[attr-defined]


class FreshContext(BaseContext):
    _name = _Popen.method
    Process = FreshProcess


CONTEXT = FreshContext()


def main() -> NoReturn:
    # Ctrl-C is the caller's to act on. Unlike SIG_IGN, a handler does not pass to programs that this one runs.
    signal.signal(signal.SIGINT, lambda number, frame: None)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])
    lifeline = int(sys.argv[-1])
    os.set_inheritable(lifeline, False)
    with open(lifeline, "rb", closefd=False) as birth:
        (module, *args), name, authkey, parent = pickle.load(birth)
    process: Any = FreshProcess(module, args, name, None)
    process.authkey, (process._parent_name, process._parent_pid) = authkey, parent
    sys.exit(process._bootstrap(parent_sentinel=lifeline))
