"""A process that outlives a killed caller, just long enough to end its workers and remove its files.

Until then it is a shell that waits on a pipe, which costs next to nothing. Each line says all there is to do.
"""

import os
import pickle
import subprocess
import sys
import threading
import time
from contextlib import suppress

from ..._commit import recovery
from ..._fs import files, logins, masked_urls, names
from ..environment import ProcessEnvironment, keep_from_forks
from . import marks, scratch

_WAIT = 'while read -r line; do last=$line; done; echo "$last" | "$@"'
_STRAGGLER_SECONDS = 3  # for a cluster's workers to notice that the caller is gone


def _orders(token: str, directories: list[str]) -> bytes:
    return pickle.dumps((token, directories, logins.capture(), masked_urls.known_logins)).hex().encode() + b"\n"


class Janitor:
    """It starts when it first has something to watch. Every process whose mark starts with `token` is its charge."""

    def __init__(self) -> None:
        self.token = names.unique("")
        self._directories: list[str] = []
        self._process: subprocess.Popen[bytes] | None = None
        self._dismissed = False
        self._lock = threading.RLock()

    def watch(self, *directories: scratch.Scratch) -> None:
        with self._lock:
            self._directories += [directory.local for directory in directories]
            self._tell()

    def forget(self, directory: scratch.Scratch) -> None:
        with self._lock:
            self._directories.remove(directory.local)
            self._tell()

    def _tell(self) -> None:
        if self._dismissed:
            return
        if self._process is None:
            surroundings = ProcessEnvironment.of_this_process()
            self._process = subprocess.Popen(
                ["/bin/sh", "-c", _WAIT, "mapreduce-janitor", *surroundings.command(__name__)],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env=surroundings.env,
                start_new_session=True,  # out of reach of signals to the caller's group
            )
            keep_from_forks(self._process.stdin)
        assert self._process.stdin is not None
        with suppress(BrokenPipeError):
            self._process.stdin.write(_orders(self.token, self._directories))

    def dismiss(self) -> None:
        with self._lock:
            self._dismissed = True
            if self._process is not None:
                with self._process:
                    self._process.kill()


def dispose(directory: scratch.Scratch) -> None:
    """A store's driver needs threads, which an exiting Python no longer starts. A fresh one can."""
    if not directory.remove():
        surroundings = ProcessEnvironment.of_this_process()
        orders = _orders("", [directory.local])
        subprocess.run(surroundings.command(__name__), input=orders, env=surroundings.env, capture_output=True)


def main() -> None:
    """With no token, the job's processes are known to have ended."""
    token, directories, configuration, url_logins = pickle.loads(bytes.fromhex(sys.stdin.read()))
    if token:
        marks.kill_marked(token)
    logins.apply(configuration)
    masked_urls.known_logins.update(url_logins)
    if token:
        for directory in directories:
            if (url := scratch.remote_twin(directory)) is None:
                scratch.discard(directory)
            elif recovery.settle(url):  # its stand-in stays, for a second look
                files.remove_tree(url)
        if any(map(os.path.exists, directories)):
            time.sleep(_STRAGGLER_SECONDS)
    for directory in directories:
        scratch.discard(directory)
        if names.is_staging(os.path.basename(directory)):
            with suppress(OSError):  # the caller may have left an output's lock file there
                scratch.sweep(os.path.dirname(directory), reachable=directory)
