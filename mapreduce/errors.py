"""The exceptions that a job raises."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

_LOGIN = r"(?<=://)(?:[^/\s'\"]+|[^/\s'\":]+:(?!\d+/)[^\s'\"@]{1,512})@"  # a secret may hold a slash
_QUERY = r"(://[^\s?'\"]{1,2048})\?[^\s='\"]{1,256}=[^\s'\"]*"
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f]")


def redact(text: str) -> str:
    """Hide the login and query of every URL in `text`: both can hold credentials."""
    return re.sub(_QUERY, r"\1?***", re.sub(_LOGIN, "***@", text)) if "://" in text else text


def how_to_install(extra: str) -> str:
    return f"pip install 'plain-mapreduce[{extra}]'"


def printable(text: str, keep: str = "\n\t") -> str:
    """With control characters spelled out, so that a file's name cannot steer the terminal."""
    return _CONTROL.sub(lambda found: found[0] if found[0] in keep else ascii(found[0])[1:-1], text)


class MapReduceError(Exception):
    """A job failed, or was cancelled."""

    def __init__(self, message: str) -> None:
        super().__init__(printable(redact(message)))


class InputError(MapReduceError):
    """An input is missing or unreadable, changed under the job, or does not parse."""


class BadFileError(InputError):
    """A file cannot be read or decompressed, which `skip_bad_files` may pass over."""

    def fatal(self) -> InputError:
        return InputError(f"{str(self).rstrip('.')}. To go on without such files, set `skip_bad_files`")


class TaskError(MapReduceError):
    """The user's code raised, or ran past `task_timeout`. The message holds its traceback."""


class UnwritableError(TaskError):
    """A sink refused a pair, or a job is wrong for any record. The task adds the record or key that was in hand."""


class WorkerLostError(MapReduceError):
    """A task lost its worker `max_attempts` times."""


class StorageError(MapReduceError):
    """Scratch space, the output, the cache or the resume state could not be used."""


class ChangedError(InputError):
    """A file is no longer the one that was planned on."""


class FetchError(InputError):
    """The disk or store failed to deliver an input. That says nothing about the file, so it is never skipped."""


class LostSliceError(StorageError):
    """What a reader put in scratch space cannot be read, so it must be put there again."""


class DamagedRunError(StorageError):
    """A run file is missing, short or altered. `task` is the map task that can write it again."""

    task: int | None = None


class CallbackError(Exception):
    """Carries an exception of user code other than map or reduce, with its key if it had one."""

    def __init__(self, role: str, *key: object) -> None:
        super().__init__(role)
        self.role, self.key = role, key


@contextmanager
def blaming(role: str) -> Iterator[None]:
    try:
        yield
    except (Exception, SystemExit) as error:
        raise CallbackError(role) from error
