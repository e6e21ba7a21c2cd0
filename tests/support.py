"""Helpers that workers may import too, so nothing here imports pytest."""

import os
import select
import signal
import time
from collections import defaultdict
from pathlib import Path

from mapreduce import emit, run

TESTS = Path(__file__).parent
FIXTURES = TESTS / "fixtures"
ROOT = TESTS.parent


def words(line):
    for word in line.split():
        emit(word, 1)


def total(key, values):
    return sum(values)


def collect(key, values):
    return list(values)


def keep(record):
    emit(None, record)


def records(source, backend="inline", **options):
    return [value for _, value in run(keep, inputs=source, backend=backend, **options)]


def emit_pair(pair):
    emit(*pair)


def sequential(pairs):
    """The reference: each key, as first seen, with its values in order."""
    groups = defaultdict(list)
    for key, value in pairs:
        groups[key].append(value)
    return dict(groups)


def first_time(path):
    """True once, among all processes that ask with this path."""
    try:
        os.close(os.open(path, os.O_CREAT | os.O_EXCL))
        return True
    except FileExistsError:
        return False


def note(directory, text=""):
    """Leave a trace that no retry undoes."""
    Path(directory, f"{os.getpid()}-{time.monotonic_ns()}").write_text(str(text))


def notes(directory):
    return sorted(path.read_text() for path in Path(directory).iterdir())


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def wait_until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds} s")
        time.sleep(0.02)
    return result


def wait_for_a_line():
    """Not input(): Python leaves a signal's handler waiting if the signal comes just before a read that blocks."""
    while not select.select([0], [], [], 0.05)[0]:
        pass


def meet(directory, parties):
    """Returns only if that many processes are here at once."""
    Path(directory, str(os.getpid())).touch()
    wait_until(lambda: len(os.listdir(directory)) >= parties)


def is_alive(pid):
    import psutil

    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def output_text(directory):
    return "".join(path.read_text() for path in sorted(Path(directory).glob("part-*")))


def peak_megabytes(caller):
    """Wait for a process to end, and return the most memory that it and its children had at once."""
    import psutil  # Workers import this module too, and need not load it.

    root, peak = psutil.Process(caller.pid), 0
    while caller.poll() is None:
        try:
            peak = max(peak, sum(process.memory_info().rss for process in [root, *root.children()]))
        except psutil.Error:
            continue
        time.sleep(0.01)
    return peak / 2**20
