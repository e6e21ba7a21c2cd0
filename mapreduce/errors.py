"""The exceptions that a job raises. Catch `MapReduceError` to catch them all.

    MapReduceError      The base class. A cancelled job raises it directly.
    InputError          An input is missing, unreadable or malformed.
    TaskError           Your code raised an exception, or timed out.
    WorkerLostError     A task's worker died in every attempt.
    StorageError        Scratch space, an output or a cache could not be used.

A bad argument raises a plain TypeError or ValueError, before any work starts.

The module's other names are internal: finer kinds of these errors, and the functions that make messages safe to show.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager

__all__ = ["InputError", "MapReduceError", "StorageError", "TaskError", "WorkerLostError"]

_LOGIN = r"(?<=://)(?:[^/\s'\"]+|[^/\s'\":]+:(?!\d+/)[^\s'\"@]{1,512})@"  # a secret may hold a slash
_QUERY = r"(://[^\s?'\"]{1,2048})\?[^\s='\"]{1,256}=[^\s'\"]*"
_CONTROL = "[\x00-\x1f\x7f-\x9f]"


def redact(text: str) -> str:
    """Hide the login and query of every URL in `text`: both can hold credentials."""
    if "://" not in text:
        return text
    without_logins = re.sub(_LOGIN, "***@", text)
    return re.sub(_QUERY, r"\1?***", without_logins)


def how_to_install(extra: str) -> str:
    """Return the command that installs one of the package's extras."""
    return f"pip install 'plain-mapreduce[{extra}]'"


def printable(text: str, keep: str = "\n\t") -> str:
    """Escape the control characters that are not in `keep`, so that a file's name cannot steer the terminal."""

    def escaped(match: re.Match[str]) -> str:
        character = match[0]
        return character if character in keep else ascii(character)[1:-1]

    return re.sub(_CONTROL, escaped, text)


class MapReduceError(Exception):
    """A job failed or was cancelled. This is the base class of all the errors of a job.

    Args:
        message: What went wrong. The login and the query of any URL in it are hidden, since they may be secret.

    Example:
        >>> from mapreduce import MapReduceError, read, run
        >>> try:
        ...     run(lambda n: 1 / n, inputs=read.items([0]))
        ... except MapReduceError as error:
        ...     print(type(error).__name__)
        TaskError
    """

    def __init__(self, message: str) -> None:
        super().__init__(printable(redact(message)))


class InputError(MapReduceError):
    """An input is missing or unreadable, changed while the job ran, or could not be decoded or parsed.

    The message names the file and, where there is one, the line. To go on past malformed records or damaged files, give
    the job `skip_bad_records` or `skip_bad_files`.

    Example:
        >>> from mapreduce import InputError, run
        >>> try:
        ...     run(print, inputs="missing.txt")
        ... except InputError as error:
        ...     print("missing.txt" in str(error))
        True
    """


class BadFileError(InputError):
    """A file cannot be read or decompressed, which `skip_bad_files` may skip."""

    def fatal(self) -> InputError:
        """Return the error that fails the job when this file is not skipped. It points to `skip_bad_files`."""
        return InputError(f"{str(self).rstrip('.')}. To go on without such files, set `skip_bad_files`")


class TaskError(MapReduceError):
    """Your code raised an exception, or ran past `task_timeout`.

    The message names the record or key, and has the traceback. `__cause__` is your exception, if it can be pickled. To
    retry a transient error, list its class in the job's `retry_on`.

    Example:
        >>> from mapreduce import TaskError, read, run
        >>> try:
        ...     run(lambda n: 1 / n, inputs=read.items([0]))
        ... except TaskError as error:
        ...     print(repr(error.__cause__))
        ZeroDivisionError('division by zero')
    """


class UnattributedPrintError(MapReduceError):
    """A task cannot tell which record made some output of C code. Its next attempt checks after every record."""


class UnwritableError(TaskError):
    """A sink refused a pair, or a job is wrong for any record. The task adds the current record or key."""


class WorkerLostError(MapReduceError):
    """A task's worker died in each of its `max_attempts` attempts, or the job's cluster is gone.

    The usual causes are a crash in compiled code, and the operating system killing a worker that is out of memory.

    Example:
        >>> import os
        >>> from mapreduce import WorkerLostError, read, run
        >>> try:
        ...     run(lambda n: os._exit(1), inputs=read.items([0]), max_attempts=1)
        ... except WorkerLostError:
        ...     print("the worker died")
        the worker died
    """


class StorageError(MapReduceError):
    """Scratch space, an output, the cache, the resume state or the files of a `Result` could not be used.

    For example, a disk is full, or an output already exists and its sink does not have `overwrite=True`.

    Example:
        >>> from pathlib import Path
        >>> from mapreduce import StorageError, read, run
        >>> Path("taken.csv").touch()
        >>> try:
        ...     run(lambda n: [(n, n)], inputs=read.items([1]), output="taken.csv")
        ... except StorageError as error:
        ...     print("overwrite" in str(error))
        True
    """


class ChangedError(InputError):
    """A file is no longer the one that was planned on."""


class FetchError(InputError):
    """The disk or store failed to deliver an input. That says nothing about the file, so it is never skipped."""


class LostSliceError(StorageError):
    """A slice that a reader put in scratch space cannot be read, so the reader must write it again."""


class DamagedRunError(StorageError):
    """A run file is missing, short or altered. `task` is the map task that can write it again."""

    task: int | None = None


class CallbackError(Exception):
    """Carries, as its cause, an exception of user code other than map or reduce, such as a partitioner.

    `role` names that code for the message. `key` holds the key that the code was working on, or is empty.
    """

    def __init__(self, role: str, *key: object) -> None:
        super().__init__(role)
        self.role = role
        self.key = key


@contextmanager
def blaming(role: str) -> Iterator[None]:
    """Turn an exception or a `sys.exit` in the block into a CallbackError that names `role`."""
    try:
        yield
    except (Exception, SystemExit) as error:
        raise CallbackError(role) from error
