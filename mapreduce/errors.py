"""The exceptions that a job raises, and the functions that make their messages safe to show."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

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
    """A job failed, or was cancelled."""

    def __init__(self, message: str) -> None:
        super().__init__(printable(redact(message)))


class InputError(MapReduceError):
    """An input is missing or unreadable, changed under the job, or does not parse."""


class BadFileError(InputError):
    """A file cannot be read or decompressed, which `skip_bad_files` may skip."""

    def fatal(self) -> InputError:
        """Return the error that fails the job when this file is not skipped. It points to `skip_bad_files`."""
        return InputError(f"{str(self).rstrip('.')}. To go on without such files, set `skip_bad_files`")


class TaskError(MapReduceError):
    """The user's code raised, or ran past `task_timeout`. The message holds its traceback."""


class UnattributedPrintError(MapReduceError):
    """A task cannot tell which record made some output of C code. Its next attempt checks after every record."""


class UnwritableError(TaskError):
    """A sink refused a pair, or a job is wrong for any record. The task adds the current record or key."""


class WorkerLostError(MapReduceError):
    """A task lost its worker `max_attempts` times."""


class StorageError(MapReduceError):
    """Scratch space, the output, the cache or the resume state could not be used."""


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
