"""One worker process, as its pool sees it. Nothing here blocks on a worker that has frozen."""

import os
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack, suppress
from typing import Any

from .._messages import Assignment
from ..errors import WorkerLostError
from . import channel, marks
from .base import nameless_file
from .spawning import Surroundings, keep_from_forks

_NO_SIGPIPE = getattr(socket, "MSG_NOSIGNAL", 0)


class WorkerProcess:
    def __init__(
        self, surroundings: Surroundings, local_dir: str, track_records: bool, stderr: int | None, mark: str
    ) -> None:
        self.mark = mark
        self.assignment: Assignment | None = None
        self.started = False  # on this assignment
        self.proven = False  # it has started an assignment before, so the job does load
        self.last_heard = 0.0
        self.stopped_since: float | None = None
        self._inbox, self._outbox = bytearray(), bytearray()
        self.marker = nameless_file(local_dir) if track_records else None
        try:
            with ExitStack() as stack:
                self._spawn(stack, surroundings, local_dir, stderr)
        except OSError as error:
            raise WorkerLostError(f"cannot start a worker: {error}; a smaller `n_mappers` needs fewer") from None

    def _spawn(self, stack: ExitStack, surroundings: Surroundings, local_dir: str, stderr: int | None) -> None:
        prints = nameless_file(local_dir)
        stack.callback(os.close, prints)
        self.socket, theirs = socket.socketpair()
        stack.enter_context(theirs)
        self.socket.setblocking(False)
        keep_from_forks(self.socket)
        if self.marker is not None:
            os.write(self.marker, bytes(8))
        # The worker inherits the mask, so Ctrl-C cannot reach it before it has set its handler.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        stack.callback(signal.pthread_sigmask, signal.SIG_SETMASK, mask)
        self._process = subprocess.Popen(
            surroundings.command("worker", str(theirs.fileno())),
            stdin=subprocess.DEVNULL,
            stdout=prints,
            stderr=stderr,
            pass_fds=[theirs.fileno(), *([] if self.marker is None else [self.marker])],
            cwd=surroundings.cwd,
            env=surroundings.env | {marks.VARIABLE: self.mark},
        )

    def send(self, message: Any) -> None:
        self._outbox += channel.pack(message)

    def flush(self) -> bool:
        """Send what the socket will take. Returns whether more is waiting."""
        try:
            while self._outbox:
                del self._outbox[: self.socket.send(self._outbox, _NO_SIGPIPE)]
        except BlockingIOError:
            return True
        except OSError:
            self._outbox.clear()  # it has died, as the next read will show
        return False

    def receive(self) -> list[Any] | None:
        """None once the worker has gone."""
        try:
            data = self.socket.recv(1 << 18)
        except BlockingIOError:
            return []
        except OSError:
            return None
        self._inbox += data
        return channel.unpack(self._inbox) if data else None

    def has_exited(self) -> bool:
        return self._process.poll() is not None

    def is_stopped(self) -> bool:
        import psutil

        with suppress(psutil.Error):
            return psutil.Process(self._process.pid).status() in (
                psutil.STATUS_STOPPED,
                psutil.STATUS_TRACING_STOP,
            )
        return False

    def record_in_hand(self) -> int | None:
        number = 0 if self.marker is None else int.from_bytes(os.pread(self.marker, 8, 0), sys.byteorder)
        return number - 1 if number else None

    def hang_up(self) -> None:
        """An idle worker then exits in good order, flushing the files that user code left open."""
        with suppress(OSError):
            self.socket.shutdown(socket.SHUT_WR)

    def end(self) -> str:
        """Kill it if it still runs, and say how it ended."""
        self._process.kill()
        status = self._process.wait()
        self.socket.close()
        if self.marker is not None:
            os.close(self.marker)
            self.marker = None
        if status >= 0:
            return f"it exited with status {status}"
        names = {member.value: member.name for member in signal.Signals}
        return f"it was killed by {names.get(-status, f'signal {-status}')}"
