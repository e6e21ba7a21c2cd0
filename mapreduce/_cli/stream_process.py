"""A shell command that reads and prints lines."""

import os
import re
import selectors
import subprocess
import sys
from collections import deque
from collections.abc import Callable
from typing import IO

from mapreduce import TaskError, count

_PIPE_BYTES = 64 << 10
_STDERR_LINES = 20
_COUNTER = re.compile(rb"reporter:counter:(.*),\s*([-+]?\d+)\s*")


class Child:
    """It is fed and drained in turn by one thread, so that no pipe can fill and block both sides."""

    def __init__(
        self, role: str, command: str, variables: dict[str, str], on_lines: Callable[[list[bytes]], None]
    ) -> None:
        self._role, self._command = role, command
        pipe = subprocess.PIPE
        # Hadoop finds a script in the working directory by its bare name.
        env = os.environ | variables | {"PATH": os.pathsep.join([*os.get_exec_path(), os.curdir])}
        self._process = process = subprocess.Popen(
            command, shell=True, bufsize=0, stdin=pipe, stdout=pipe, stderr=pipe, env=env
        )
        assert process.stdin and process.stdout and process.stderr
        self._stdin: IO[bytes] = process.stdin
        os.set_blocking(self._stdin.fileno(), False)
        self._unsent = bytearray()
        self._last_errors: deque[bytes] = deque(maxlen=_STDERR_LINES)
        self._selector = selectors.DefaultSelector()
        self._selector.register(self._stdin, selectors.EVENT_WRITE)
        self._selector.register(process.stdout, selectors.EVENT_READ, (bytearray(), on_lines))
        self._selector.register(process.stderr, selectors.EVENT_READ, (bytearray(), self._on_errors))

    def feed(self, data: bytes) -> None:
        if not self._stdin.closed:
            self._unsent += data
            while len(self._unsent) >= _PIPE_BYTES:
                self._pump()

    def finish(self) -> None:
        while self._unsent:
            self._pump()
        self._close_stdin()
        while self._selector.get_map():
            self._pump()
        self._selector.close()
        with self._process:
            status = self._process.wait()
        if status:
            ending = f"exited with status {status}" if status > 0 else f"was killed by signal {-status}"
            said = b"\n".join(self._last_errors).decode(errors="replace")
            raise TaskError(f"the {self._role} `{self._command}` {ending}" + (said and f". Its stderr ends:\n{said}"))

    def _close_stdin(self) -> None:
        if not self._stdin.closed:
            self._selector.unregister(self._stdin)
            self._stdin.close()
            self._unsent.clear()

    def _pump(self) -> None:
        for key, _ in self._selector.select():
            if key.data is not None:
                self._drain(key)
                continue
            try:
                del self._unsent[: self._stdin.write(self._unsent) or 0]
            except BrokenPipeError:  # like `head`, it has read enough; its status will tell
                self._close_stdin()

    def _drain(self, key: selectors.SelectorKey) -> None:
        partial, on_lines = key.data
        data = os.read(key.fd, _PIPE_BYTES)
        if not data:
            self._selector.unregister(key.fileobj)
            data = b"\n" if partial else b""
        whole, newline, rest = data.rpartition(b"\n")
        if newline:
            on_lines((bytes(partial) + whole + newline).splitlines())
            partial.clear()
        partial += rest

    def _on_errors(self, lines: list[bytes]) -> None:
        for line in lines:
            if counter := _COUNTER.fullmatch(line):
                count(counter[1].decode(errors="replace").replace(",", ".", 1), int(counter[2]))
            elif not line.startswith(b"reporter:status:"):
                self._last_errors.append(line[-1000:])
                print(line.decode(errors="replace"), file=sys.stderr)
