"""A process that outlives a killed caller, just long enough to end its workers and remove its files.

Until then it is a shell that waits on a pipe, which costs next to nothing. The caller sends it lines of
*orders*, each of which replaces the last. When the pipe closes, the shell runs `main` in Python on the last line.
"""

import os
import pickle
import subprocess
import sys
import threading
import time
from contextlib import suppress

from ..._fs import files, logins, masked_urls, names
from ..environment import ProcessEnvironment, keep_from_forks
from . import marks, scratch

_SHELL_SCRIPT = 'while read -r line; do last=$line; done; echo "$last" | "$@"'
_STRAGGLER_SECONDS = 3  # for a cluster's workers to notice that the caller is gone


def _orders(token: str, directories: list[str]) -> bytes:
    """Return a line that tells the janitor which processes to kill, which directories to remove, and how to log in."""
    return pickle.dumps((token, directories, logins.capture(), masked_urls.known_logins)).hex().encode() + b"\n"


class Janitor:
    """Controls the janitor process, which starts at the first call of `watch`.

    If the caller dies, it kills every process whose mark starts with `token`, and removes the watched directories.
    """

    def __init__(self) -> None:
        self.token = names.unique("")
        self._directories: list[str] = []
        self._process: subprocess.Popen[bytes] | None = None
        self._dismissed = False
        self._lock = threading.RLock()

    def watch(self, *directories: scratch.Scratch) -> None:
        """Have these directories removed if the caller dies. With none, this only starts the janitor."""
        with self._lock:
            self._directories += [directory.local for directory in directories]
            self._tell()

    def forget(self, directory: scratch.Scratch) -> None:
        """Stop watching a directory."""
        with self._lock:
            self._directories.remove(directory.local)
            self._tell()

    def _tell(self) -> None:
        """Send the current orders, and start the process first if need be. The caller holds the lock."""
        if self._dismissed:
            return
        if self._process is None:
            environment = ProcessEnvironment.of_this_process()
            self._process = subprocess.Popen(
                ["/bin/sh", "-c", _SHELL_SCRIPT, "mapreduce-janitor", *environment.command(__name__)],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env=environment.env,
                start_new_session=True,  # out of reach of signals to the caller's group
            )
            assert self._process.stdin is not None
            keep_from_forks(self._process.stdin)
        assert self._process.stdin is not None
        with suppress(BrokenPipeError):
            self._process.stdin.write(_orders(self.token, self._directories))

    def dismiss(self) -> None:
        """End the janitor process for good, without letting it clean up."""
        with self._lock:
            self._dismissed = True
            if self._process is not None:
                with self._process:
                    self._process.kill()


def dispose(directory: scratch.Scratch) -> None:
    """Remove a directory, and if that fails, try again in a fresh Python process.

    A store's driver needs threads, which an exiting Python no longer starts.
    """
    if not directory.remove():
        environment = ProcessEnvironment.of_this_process()
        orders = _orders("", [directory.local])
        subprocess.run(environment.command(__name__), input=orders, env=environment.env, capture_output=True)


def main() -> None:
    """Carry out the orders on stdin. Those without a token say that the job's processes have already ended."""
    from ..._commit import recovery

    token, directories, configuration, url_logins = pickle.loads(bytes.fromhex(sys.stdin.read()))
    if token:
        marks.kill_marked(token)
    logins.apply(configuration)
    masked_urls.known_logins.update(url_logins)
    if token:
        for directory in directories:
            url = scratch.remote_url(directory)
            if url is None:
                scratch.discard(directory)
            elif recovery.settle(url):  # its local stand-in stays, so that what stragglers write is removed below
                files.remove_tree(url)
        if any(map(os.path.exists, directories)):
            time.sleep(_STRAGGLER_SECONDS)
    for directory in directories:
        scratch.discard(directory)
        if names.is_staging(os.path.basename(directory)):
            with suppress(OSError):  # the caller may have left an output's lock file there
                scratch.sweep(os.path.dirname(directory), reachable=directory)
