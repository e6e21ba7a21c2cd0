"""Run one mapper, combiner or reducer of `mapreduce stream` as a shell command that reads and prints lines."""

import os
import re
import selectors
import subprocess
import sys
from collections import deque
from collections.abc import Callable, Iterator
from typing import IO

from mapreduce import TaskError, count

LineHandler = Callable[[list[bytes]], None]  # takes complete lines, without their line ends

_PIPE_BYTES = 64 << 10
# An error quotes this many of the last lines of stderr, and this many of the last bytes of each.
_STDERR_LINES = 20
_STDERR_LINE_BYTES = 1000
_COUNTER_LINE = re.compile(rb"reporter:counter:(.*),\s*([-+]?\d+)\s*")


class ShellCommand:
    """Starts a command, feeds its stdin, and passes the lines of its stdout to `on_lines`.

    One thread writes and reads in turn, so that no pipe can fill up and block both processes. `role` is what an error
    calls the command, and `variables` are added to its environment.
    """

    def __init__(self, role: str, command: str, variables: dict[str, str], on_lines: LineHandler) -> None:
        self._role = role
        self._command = command
        # Hadoop finds a script in the working directory by its bare name.
        search_path = os.pathsep.join([*os.get_exec_path(), os.curdir])
        process = subprocess.Popen(
            command,
            shell=True,
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env=os.environ | variables | {"PATH": search_path},
        )
        assert process.stdin and process.stdout and process.stderr
        self._process = process
        self._stdin: IO[bytes] = process.stdin
        os.set_blocking(self._stdin.fileno(), False)
        self._unsent = bytearray()
        self._stderr_tail: deque[bytes] = deque(maxlen=_STDERR_LINES)
        # Each pipe that is read is registered with a buffer for its unfinished line, and the handler of its lines.
        self._selector = selectors.DefaultSelector()
        self._selector.register(self._stdin, selectors.EVENT_WRITE)
        self._selector.register(process.stdout, selectors.EVENT_READ, (bytearray(), on_lines))
        self._selector.register(process.stderr, selectors.EVENT_READ, (bytearray(), self._on_stderr_lines))

    def feed(self, data: bytes) -> None:
        """Send data to the command's stdin, or drop it if the command has stopped reading."""
        if not self._stdin.closed:
            self._unsent += data
            self._send_full_blocks()

    def feed_lines(self, prefix: bytes, lines: Iterator[bytes]) -> None:
        """Send each line after the prefix, as `feed` would."""
        if self._stdin.closed:
            return
        unsent = self._unsent
        for line in lines:
            unsent += prefix
            unsent += line
            unsent += b"\n"
            if len(unsent) >= _PIPE_BYTES:
                self._send_full_blocks()
                if self._stdin.closed:
                    return

    def finish(self) -> None:
        """Send the rest of the input, read all output, and wait for the command. Raise TaskError if it failed."""
        while self._unsent:
            self._serve_pipes()
        self._close_stdin()
        while self._selector.get_map():
            self._serve_pipes()
        self._selector.close()
        with self._process:
            status = self._process.wait()
        if status:
            raise TaskError(self._describe_failure(status))

    def _describe_failure(self, status: int) -> str:
        message = f"the {self._role} `{self._command}` "
        if status > 0:
            message += f"exited with status {status}"
        else:
            message += f"was killed by signal {-status}"
        stderr_tail = b"\n".join(self._stderr_tail).decode(errors="replace")
        if stderr_tail:
            message += f". Its stderr ends:\n{stderr_tail}"
        return message

    def _send_full_blocks(self) -> None:
        while len(self._unsent) >= _PIPE_BYTES:
            self._serve_pipes()

    def _close_stdin(self) -> None:
        if not self._stdin.closed:
            self._selector.unregister(self._stdin)
            self._stdin.close()
            self._unsent.clear()

    def _serve_pipes(self) -> None:
        """Wait until some pipes are ready, and read from or write to each of them once."""
        for pipe, _ in self._selector.select():
            if pipe.data is not None:
                self._read_lines(pipe)
                continue
            try:
                sent = self._stdin.write(self._unsent) or 0
                del self._unsent[:sent]
            except BrokenPipeError:  # like `head`, it may have read enough; its exit status tells whether it failed
                self._close_stdin()

    def _read_lines(self, pipe: selectors.SelectorKey) -> None:
        """Read from stdout or stderr, and pass on the lines that are now complete."""
        unfinished, on_lines = pipe.data
        data = os.read(pipe.fd, _PIPE_BYTES)
        if not data:
            self._selector.unregister(pipe.fileobj)
            if unfinished:  # the last line has no line end
                data = b"\n"
        complete, newline, rest = data.rpartition(b"\n")
        if newline:
            on_lines((bytes(unfinished) + complete + newline).splitlines())
            unfinished.clear()
        unfinished += rest

    def _on_stderr_lines(self, lines: list[bytes]) -> None:
        """Apply Hadoop's counter lines, drop its status lines, and print all others."""
        for line in lines:
            counter = _COUNTER_LINE.fullmatch(line)
            if counter:
                group_and_name = counter[1].decode(errors="replace")
                count(group_and_name.replace(",", ".", 1), int(counter[2]))
            elif not line.startswith(b"reporter:status:"):
                self._stderr_tail.append(line[-_STDERR_LINE_BYTES:])
                print(line.decode(errors="replace"), file=sys.stderr)
