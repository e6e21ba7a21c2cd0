"""The names of all files and directories that a job makes."""

import os
import posixpath

from ..errors import InputError

SCRATCH_PREFIX = "mapreduce-scratch-"
STAGING_PREFIX = ".mapreduce-staging-"  # hidden, so that no job reads it as input
LOCK = "lock"
REMOTE_NOTE = "remote"
SUCCESS = "_SUCCESS"
PUBLISHING = "_PUBLISHING"
RESUME_DIR = "mapreduce-resume"
JOURNAL = "journal"
TASK_FILES = "files"
SHIPPED_MODULES = "modules"

join = posixpath.join


def unique(prefix: str) -> str:
    return prefix + os.urandom(8).hex()


def attempt_file(directory: str, stage: str, task: int, number: int, kind: str) -> str:
    """A fresh name each time, so that not even two executions of one attempt share a file."""
    return join(directory, f"{unique(f'{stage}-{task:05}-{number}-')}.{kind}")


def manifest(directory: str) -> str:
    return join(directory, unique("manifest-"))


def bundle(directory: str) -> str:
    return join(directory, unique("bundle-"))


def spool(directory: str) -> str:
    """For an input that can be read only once."""
    return join(directory, unique("input-"))


def probe(directory: str) -> str:
    return join(directory, unique("probe-"))


def is_hidden(name: str) -> bool:
    """Whether a directory's listing passes over it."""
    return name.startswith((".", "_", SCRATCH_PREFIX, RESUME_DIR))


def no_match(pattern: str) -> InputError:
    return InputError(f"no file matches {pattern}")


def half_published(directory: str) -> InputError:
    return InputError(f"{directory} is the output of a job that did not finish; run that job again")
