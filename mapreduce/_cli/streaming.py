"""Shell commands as map and reduce, over lines of `key<TAB>value`. Uses the public interface only."""

import os
import re
import selectors
import subprocess
import sys
from collections import deque
from collections.abc import Callable, Iterator
from typing import IO

from mapreduce import TaskError, context, count, emit

_PIPE_BYTES = 64 << 10
_STDERR_LINES = 20
_COUNTER = re.compile(rb"reporter:counter:(.*),\s*([-+]?\d+)\s*")


class _Child:
    """A command that is fed and drained in turn by one thread, so that no pipe can fill and block both sides."""

    def __init__(self, role: str, command: str, on_lines: Callable[[list[bytes]], None]) -> None:
        self._role, self._command = role, command
        pipe = subprocess.PIPE
        self._process = process = subprocess.Popen(command, shell=True, bufsize=0, stdin=pipe, stdout=pipe, stderr=pipe)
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
            on_lines((bytes(partial) + whole).split(b"\n"))
            partial.clear()
        partial += rest

    def _on_errors(self, lines: list[bytes]) -> None:
        for line in lines:
            if counter := _COUNTER.fullmatch(line):
                count(counter[1].decode(errors="replace").replace(",", ".", 1), int(counter[2]))
            elif not line.startswith(b"reporter:status:"):
                self._last_errors.append(line[-1000:])
                print(line.decode(errors="replace"), file=sys.stderr)


def _emit_keyed(lines: list[bytes]) -> None:
    for line in lines:
        key, tab, value = line.partition(b"\t")
        emit(key, tab + value)


def _emit_whole(lines: list[bytes]) -> None:
    emit(None, b"\n".join(lines))


class _Command:
    """Starts its command at a task's first record or key, and waits for it after the last."""

    def __init__(self, role: str, command: str, on_lines: Callable[[list[bytes]], None]) -> None:
        self._role, self._command, self._on_lines = role, command, on_lines
        self._task: object = None

    def _child_of_task(self) -> _Child:
        if self._task is not context():
            self._task, self._child = context(), _Child(self._role, self._command, self._on_lines)
            context().on_finish(self._child.finish)
        return self._child


class Mapper(_Command):
    def __init__(self, command: str, shuffled: bool) -> None:
        super().__init__("mapper", command, _emit_keyed if shuffled else _emit_whole)

    def __call__(self, chunk: str) -> None:
        self._child_of_task().feed(chunk.removesuffix("\n").encode("utf-8", "surrogateescape") + b"\n")


class Reducer(_Command):
    def __init__(self, command: str) -> None:
        super().__init__("reducer", command, _emit_whole)

    def __call__(self, key: bytes, rests: Iterator[bytes]) -> None:
        feed = self._child_of_task().feed
        for rest in rests:
            feed(key + rest + b"\n")
