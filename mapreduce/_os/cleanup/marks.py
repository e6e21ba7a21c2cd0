"""Find a job's processes by a mark in their environment, which also reaches those that lost their parent.

Where a system hides environments, a worker shows its mark on its command line, and its descendants count too.
"""

import os
import resource
import sys
from contextlib import suppress
from typing import TYPE_CHECKING

from ..environment import MARK

if TYPE_CHECKING:
    from psutil import Process

_OWN_MARK = os.environ.get(MARK)
MAY_HIDE_ENVIRONMENTS = sys.platform != "linux"


def kill_marked(*prefixes: str, spares_trackers: bool = False) -> None:
    """Kill every other process whose mark starts with one of these prefixes."""
    import psutil

    killed = {os.getpid()}
    for _ in range(10):  # again, in case one was forking at the time
        before = len(killed)
        for pid in set(psutil.pids()) - killed:
            with suppress(psutil.Error, OSError):
                process = psutil.Process(pid)
                if _mark_of(process).startswith(prefixes) and not (spares_trackers and _is_resource_tracker(process)):
                    for member in [*_unreadable_descendants(process), process]:
                        if member.pid not in killed:
                            killed.add(member.pid)
                            with suppress(psutil.Error):
                                member.kill()
        if len(killed) == before:
            return


def _is_resource_tracker(process: "Process") -> bool:
    """Return whether a process is the helper that removes the semaphores of multiprocessing, or of joblib."""
    return any("resource_tracker import main" in word for word in process.cmdline())


def _environment(process: "Process") -> dict[str, str]:
    """Return a process's environment variables, or none if the system does not show them."""
    with suppress(Exception):
        return dict(process.environ())
    return {}


def _unreadable_descendants(process: "Process") -> "list[Process]":
    """Return the descendants whose environments are hidden, so that only their ancestry shows whose they are."""
    return [child for child in process.children(recursive=True) if not _environment(child)]


def _mark_of(process: "Process") -> str:
    """Return the mark in a process's environment or, if that is hidden, on its command line. Empty if it has none."""
    environment = _environment(process)
    if environment:
        return environment.get(MARK, "")
    return next((word.partition("=")[2] for word in process.cmdline() if word.startswith(f"{MARK}=")), "")


def has_had_children() -> bool:
    """Return whether this process may have, or have had, a child.

    A child that has ended counts, because it may have left others behind, as `sh -c "command &"` does.
    """
    try:
        # Not waitpid, which would take a status from whoever is waiting for it. macOS has no waitid before 3.13.
        if hasattr(os, "waitid"):
            os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss > 0
    return True


def kill_own_children() -> None:
    """Kill the processes that this worker started, and their descendants. A worker calls this as it exits.

    A resource tracker is spared, since the worker's exit handlers still write to it. It ends when the worker does.
    """
    if _OWN_MARK and has_had_children():  # which spares most workers the search
        if MAY_HIDE_ENVIRONMENTS:
            import psutil

            with suppress(psutil.Error):
                for child in _unreadable_descendants(psutil.Process()):
                    with suppress(psutil.Error):
                        child.kill()
        kill_marked(_OWN_MARK, spares_trackers=True)
