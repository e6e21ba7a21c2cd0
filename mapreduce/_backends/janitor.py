"""A process that outlives a killed caller, just long enough to end its workers and remove its files.

Until then it is a shell that waits on a pipe, which costs next to nothing.
"""

import os
import subprocess
import time
from contextlib import suppress

from .._storage import files, scratch
from . import marks
from .spawning import Surroundings, keep_from_forks

_WAIT = 'while read -r line; do set -- "$@" "$line"; done; exec "$@"'
_STRAGGLER_SECONDS = 3  # for a cluster's workers to notice that the caller is gone


class Janitor:
    def __init__(self, token: str, surroundings: Surroundings) -> None:
        self._process = subprocess.Popen(
            [
                "/bin/sh",
                "-c",
                _WAIT,
                "mapreduce-janitor",
                *surroundings.command("janitor", "sys.argv[1:]"),
                token,
            ],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env=surroundings.env,
            start_new_session=True,  # out of reach of signals to the caller's group
        )
        keep_from_forks(self._process.stdin)

    def watch(self, directory: scratch.Scratch) -> None:
        assert self._process.stdin is not None
        with suppress(BrokenPipeError):
            self._process.stdin.write(os.fsencode(directory.local).hex().encode() + b"\n")

    def dismiss(self) -> None:
        with self._process:
            self._process.kill()


def dispose(directory: scratch.Scratch) -> None:
    """A store's driver needs threads, which an exiting Python no longer starts. A fresh one can."""
    if not directory.remove():
        surroundings = Surroundings.of_this_process()
        command = [*surroundings.command("janitor", "sys.argv[1:]"), "", os.fsencode(directory.local).hex()]
        subprocess.run(command, env=surroundings.env, capture_output=True, check=False)


def main(arguments: list[str]) -> None:
    """With no token, the job's processes are known to have ended."""
    token, *encoded = arguments
    directories = [os.fsdecode(bytes.fromhex(line)) for line in encoded]
    if token:
        marks.kill_marked(token)
        for directory in directories:
            files.remove_tree(scratch.remote_twin(directory) or directory)
        if any(map(os.path.exists, directories)):
            time.sleep(_STRAGGLER_SECONDS)
    for directory in directories:
        url = scratch.remote_twin(directory)
        if url is None or files.remove_tree(url):
            files.remove_tree(directory)
