"""Find a job's processes by a mark in their environment, which also reaches those that lost their parent."""

import os
from contextlib import suppress

VARIABLE = "MAPREDUCE_WORKER"


def kill_marked(*prefixes: str) -> None:
    import psutil

    killed = {os.getpid()}
    for _ in range(10):  # again, in case one was forking at the time
        before = len(killed)
        for pid in set(psutil.pids()) - killed:
            with suppress(psutil.Error, OSError):
                process = psutil.Process(pid)
                if process.environ().get(VARIABLE, "").startswith(prefixes):
                    process.kill()
                    killed.add(pid)
        if len(killed) == before:
            return


def kill_own_children() -> None:
    """For a worker that is exiting."""
    with suppress(ChildProcessError):  # it has none, which spares the search
        os.waitpid(-1, os.WNOHANG)
        kill_marked(os.environ[VARIABLE])
