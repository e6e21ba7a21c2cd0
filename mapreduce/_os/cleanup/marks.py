"""Find a job's processes by a mark in their environment, which also reaches those that lost their parent."""

import os
import resource
from contextlib import suppress

from ..surroundings import MARK

_OWN_MARK = os.environ.get(MARK)


def kill_marked(*prefixes: str) -> None:
    import psutil

    killed = {os.getpid()}
    for _ in range(10):  # again, in case one was forking at the time
        before = len(killed)
        for pid in set(psutil.pids()) - killed:
            with suppress(psutil.Error, OSError):
                process = psutil.Process(pid)
                if process.environ().get(MARK, "").startswith(prefixes):
                    process.kill()
                    killed.add(pid)
        if len(killed) == before:
            return


def has_had_children() -> bool:
    """One that has ended may have left others behind, as `sh -c "command &"` does."""
    try:
        # Not waitpid, which would take a status from whoever is waiting for it. macOS has no waitid before 3.13.
        if hasattr(os, "waitid"):
            os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss > 0
    return True


def kill_own_children() -> None:
    """For a worker that is exiting."""
    if _OWN_MARK and has_had_children():  # which spares most workers the search
        kill_marked(_OWN_MARK)
