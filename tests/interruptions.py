"""Kill or hold a job before one of the file operations of its commit. For scripts, since audit hooks are for good."""

import fcntl
import os
import stat
import sys

from support import die

from mapreduce._os.cleanup import janitor
from mapreduce.write import _publish

janitor.Janitor._tell = lambda *given: None  # a killed job's commit stays as it is, as in a power cut


def _interrupt_commit(steps, interrupt):
    """Call `interrupt` once this process has made so many file operations in publishing."""

    def step(event, arguments):
        nonlocal steps
        if event == "open" or event.startswith(("os.", "shutil.", "fcntl.")):
            steps -= 1
            if steps == -1:
                interrupt()

    def publish(publishers, real=_publish.publish):
        sys.addaudithook(step)
        return real(publishers)

    _publish.publish = publish


def is_killed(job, steps):
    """Run a job in a fork that is killed after so many steps of its commit. Return False if it ended before that."""
    child = os.fork()
    if not child:
        _interrupt_commit(steps, die)
        job()
        os._exit(0)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert status in (0, -9)
    return status == -9


class Racer:
    """Runs a job in a fork, which is held after so many steps of its commit. What the job returns is its status."""

    def __init__(self, job, steps):
        self._news, self._tell = os.pipe()
        self._gate, self._opener = os.pipe()
        self._pid = os.fork()
        if not self._pid:
            self._flock, fcntl.flock = fcntl.flock, self._flock_as_on_nfs
            _interrupt_commit(steps, self._hold)
            os._exit(job() or 0)
        os.close(self._tell)
        os.close(self._gate)

    def _hold(self):
        os.write(self._tell, b"h")
        if os.read(self._gate, 1) == b"k":
            die()

    def _flock_as_on_nfs(self, descriptor, operation):
        if stat.S_ISDIR(os.fstat(descriptor).st_mode):
            return  # another host would not see this lock
        assert fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE != os.O_RDONLY
        try:
            self._flock(descriptor, operation | fcntl.LOCK_NB)
        except BlockingIOError:
            if not operation & fcntl.LOCK_NB:
                os.write(self._tell, b"b")
            self._flock(descriptor, operation)

    def wait(self):
        """Return what the job does next: it is "held", is "blocked" by another's lock, or has "ended"."""
        return {b"h": "held", b"b": "blocked", b"": "ended"}[os.read(self._news, 1)]

    def release(self, kill=False):
        os.write(self._opener, b"k" if kill else b"g")

    def end(self):
        status = os.waitstatus_to_exitcode(os.waitpid(self._pid, 0)[1])
        os.close(self._news)
        os.close(self._opener)
        return status
