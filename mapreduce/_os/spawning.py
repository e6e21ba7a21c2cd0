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
    """Holds the environment in which a process starts, and the descriptors that it inherits."""

    environment: ProcessEnvironment
    stderr: int | None  # None for the caller's
    descriptors: Sequence[int]


class _Popen:
    """Starts a process, and gives multiprocessing the interface that it expects of a start method.

    The *lifeline* is a socket pair between parent and child. It carries the child's arguments, and after that each
    end is a sentinel, which becomes readable when the other process ends.
    """

    method = "mapreduce"

    def __init__(self, process: Any) -> None:
        settings: SpawnSettings = process.setting
        environment = settings.environment
        self._lifeline, child_end = socket.socketpair()
        keep_from_forks(self._lifeline)
        self.sentinel = self._lifeline.fileno()
        parent = process._parent_name, process._parent_pid
        self._lifeline.sendall(pickle.dumps((process._args, process.name, bytes(process.authkey), parent)))
        stderr = settings.stderr
        if stderr is None and not os.get_inheritable(2):
            stderr = subprocess.DEVNULL
        # The child inherits the mask, so Ctrl-C cannot reach it before it has set its handler.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        try:
            self._child = subprocess.Popen(
                [
                    *environment.command(__name__),
                    f"{MARK}={environment.env[MARK]}",  # for systems that hide a process's environment
                    process.name,
                    str(child_end.fileno()),
                ],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=stderr,
                pass_fds=[child_end.fileno(), *settings.descriptors],
                cwd=environment.cwd,
                env=environment.env,
            )
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
            child_end.close()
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
    """Calls the `main` of a module in a fresh interpreter. The arguments must be small, and go by plain pickle.

    `setting` is None in the object that stands for the process inside the child itself.
    """

    _start_method = None  # what the child starts in turn follows Python's default

    def __init__(self, module: str, args: Sequence[Any], name: str, setting: SpawnSettings | None) -> None:
        # The parent sees a daemon, and so never waits for it. The child does not, since a daemon may have no children.
        super().__init__(target=_call_main, args=(module, *args), name=name, daemon=setting is not None)
        self.setting = setting

    def start(self) -> None:
        """Start the process, even from a daemon such as a Dask worker, since the janitor leaves no child orphaned.

        The standard method would refuse that, and would also poll every other child first.
        """
        self._popen = _Popen(self)
        self._sentinel = self._popen.sentinel
        multiprocessing.process._children.add(self)  # type: ignore[attr-defined]


class FreshContext(BaseContext):
    """Makes processes that are fresh interpreters."""

    _name = _Popen.method
    Process = FreshProcess


CONTEXT = FreshContext()


def main() -> NoReturn:
    """Run in the child: read the arguments from the lifeline, whose number is last on the command line, and start."""
    # Ctrl-C is the caller's to act on. Unlike SIG_IGN, a handler does not pass to programs that this one runs.
    signal.signal(signal.SIGINT, lambda number, frame: None)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])
    lifeline = int(sys.argv[-1])
    os.set_inheritable(lifeline, False)
    with open(lifeline, "rb", closefd=False) as from_parent:
        (module, *args), name, authkey, parent = pickle.load(from_parent)
    process: Any = FreshProcess(module, args, name, setting=None)
    process.authkey = authkey
    process._parent_name, process._parent_pid = parent
    sys.exit(process._bootstrap(parent_sentinel=lifeline))
