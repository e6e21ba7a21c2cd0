"""The process pool's handle on one worker process. Nothing here blocks on a worker that has frozen."""

import signal
import socket
import sys
from contextlib import ExitStack, suppress
from typing import NamedTuple

from .._fs import files, names
from .._os.environment import ProcessEnvironment, keep_from_forks
from .._os.spawning import CONTEXT, SpawnSettings
from .._plan.messages import Assignment, Event, Logged
from .._worker import channel
from ..errors import WorkerLostError

_NO_SIGPIPE = getattr(socket, "MSG_NOSIGNAL", 0)


class SpawnOptions(NamedTuple):
    """Holds the settings that all workers of a process pool share."""

    stderr: int | None  # a file descriptor, or None for the caller's stderr
    persistent: bool  # whether the workers outlive a job


class WorkerProcess:
    """Starts a worker process, and holds its non-blocking socket and what the pool knows of its state."""

    def __init__(self, options: SpawnOptions, environment: ProcessEnvironment, number: int, mark: str) -> None:
        self.number = number
        self.mark = mark  # identifies the worker and its descendants, which have it in their environment
        self.config: channel.JobConfig | None = None  # of the job that it is in
        self.assignment: Assignment | None = None  # None while it is idle
        self.reader: int | None = None  # the reader whose file it has open
        self.has_started_assignment = False
        self.has_ever_started = False  # it has started some assignment, which proves that workers can start
        self.had_children = False
        self.last_heard = 0.0
        self.stopped_since: float | None = None
        self._inbox = bytearray()
        self._outbox = bytearray()
        try:
            self._spawn(options, environment)
        except OSError as error:
            raise WorkerLostError(f"cannot start a worker: {error}; a smaller `n_mappers` needs fewer") from None

    def _spawn(self, options: SpawnOptions, environment: ProcessEnvironment) -> None:
        self.socket, worker_socket = socket.socketpair()
        with worker_socket, ExitStack() as on_error:
            on_error.enter_context(self.socket)
            self.socket.setblocking(False)
            keep_from_forks(self.socket)
            settings = SpawnSettings(environment.marked(self.mark), options.stderr, [worker_socket.fileno()])
            arguments = worker_socket.fileno(), self.number, self.mark, options.persistent
            name = f"mapreduce-worker-{self.number}"
            self._process = CONTEXT.Process(channel.WORKER_MODULE, arguments, name, settings)
            self._process.start()
            on_error.pop_all()

    def send(self, message: channel.JobConfig | Assignment | None) -> None:
        """Queue a message for `flush` to send. None ends the worker's current job."""
        self._outbox += channel.pack(message)

    def flush(self) -> bool:
        """Send as much as the socket takes without blocking. Returns whether more is waiting."""
        try:
            while self._outbox:
                del self._outbox[: self.socket.send(self._outbox, _NO_SIGPIPE)]
        except BlockingIOError:
            return True
        except OSError:
            self._outbox.clear()  # the worker has died, as the next read will show
        return False

    def receive(self) -> list[Event | Logged | channel.HadChildren] | None:
        """Return the complete messages that have arrived, or None if the worker's end of the socket has closed."""
        try:
            data = self.socket.recv(channel.AT_ONCE)
        except BlockingIOError:
            return []
        except OSError:
            return None
        if not data:
            return None
        self._inbox += data
        return channel.unpack(self._inbox)

    def has_exited(self) -> bool:
        return self._process.exitcode is not None

    def is_stopped(self) -> bool:
        """Return whether a signal or a debugger has suspended the process."""
        import psutil

        with suppress(psutil.Error):
            status = psutil.Process(self._process.pid).status()
            return status in (psutil.STATUS_STOPPED, psutil.STATUS_TRACING_STOP)
        return False

    def current_record(self) -> int | None:
        """Return the position in its shard of the record that the worker was mapping, or None if that is unknown.

        Only for `skip_bad_records` and `imap` does a worker keep a marker file. It holds the position plus one, or 0.
        """
        if self.config is None:
            return None
        try:
            marker = files.read_whole(names.marker(self.config.local_dir, self.mark))
        except OSError:
            return None
        number = int.from_bytes(marker, sys.byteorder)
        return number - 1 if number else None

    def hang_up(self) -> None:
        """Ask an idle worker to exit in good order, which flushes the files that user code left open."""
        with suppress(OSError):
            self.socket.shutdown(socket.SHUT_WR)

    def end(self) -> str:
        """Kill the process if it still runs, and return a phrase that says how it ended."""
        self._process.kill()
        self._process.join()
        status = self._process.exitcode or 0
        self._process.close()
        self.socket.close()
        if status >= 0:
            return f"it exited with status {status}"
        signal_names = {member.value: member.name for member in signal.Signals}
        signal_name = signal_names.get(-status, f"signal {-status}")
        return f"it was killed by {signal_name}"
