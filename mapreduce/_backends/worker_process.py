"""One worker process, as its crew sees it. Nothing here blocks on a worker that has frozen."""

import signal
import socket
import sys
from contextlib import ExitStack, suppress
from typing import Any, NamedTuple

from .._fs import files, names
from .._os.environment import ProcessEnvironment, keep_from_forks
from .._os.spawning import CONTEXT, SpawnSettings
from .._plan.messages import Assignment
from .._worker import channel
from ..errors import WorkerLostError

_NO_SIGPIPE = getattr(socket, "MSG_NOSIGNAL", 0)


class SpawnOptions(NamedTuple):
    """What is the same for all of a crew's workers."""

    stderr: int | None
    lasting: bool


class WorkerProcess:
    def __init__(self, berth: SpawnOptions, surroundings: ProcessEnvironment, number: int, mark: str) -> None:
        self.number, self.mark = number, mark
        self.ticket: channel.JobConfig | None = None  # of the job that it is in
        self.assignment: Assignment | None = None
        self.reader: int | None = None  # whose file it has open
        self.started = False  # on this assignment
        self.proven = False  # it has started an assignment before, so workers do start
        self.had_children = False
        self.last_heard = 0.0
        self.stopped_since: float | None = None
        self._inbox, self._outbox = bytearray(), bytearray()
        try:
            self.socket, theirs = socket.socketpair()
            with theirs, ExitStack() as on_error:
                on_error.enter_context(self.socket).setblocking(False)
                keep_from_forks(self.socket)
                setting = SpawnSettings(surroundings.marked(mark), berth.stderr, [theirs.fileno()])
                arguments = theirs.fileno(), number, mark, berth.lasting
                self._process = CONTEXT.Process(channel.WORKER_MODULE, arguments, f"mapreduce-worker-{number}", setting)
                self._process.start()
                on_error.pop_all()
        except OSError as error:
            raise WorkerLostError(f"cannot start a worker: {error}; a smaller `n_mappers` needs fewer") from None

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
            data = self.socket.recv(channel.AT_ONCE)
        except BlockingIOError:
            return []
        except OSError:
            return None
        self._inbox += data
        return channel.unpack(self._inbox) if data else None

    def has_exited(self) -> bool:
        return self._process.exitcode is not None

    def is_stopped(self) -> bool:
        import psutil

        with suppress(psutil.Error):
            return psutil.Process(self._process.pid).status() in (
                psutil.STATUS_STOPPED,
                psutil.STATUS_TRACING_STOP,
            )
        return False

    def record_in_hand(self) -> int | None:
        number = 0
        if self.ticket is not None:
            with suppress(OSError):  # there is a marker only under skip_bad_records
                number = int.from_bytes(files.read_whole(names.marker(self.ticket.local_dir, self.mark)), sys.byteorder)
        return number - 1 if number else None

    def hang_up(self) -> None:
        """An idle worker then exits in good order, flushing the files that user code left open."""
        with suppress(OSError):
            self.socket.shutdown(socket.SHUT_WR)

    def end(self) -> str:
        """Kill it if it still runs, and say how it ended."""
        self._process.kill()
        self._process.join()
        status = self._process.exitcode or 0
        self._process.close()
        self.socket.close()
        if status >= 0:
            return f"it exited with status {status}"
        signals = {member.value: member.name for member in signal.Signals}
        return f"it was killed by {signals.get(-status, f'signal {-status}')}"
