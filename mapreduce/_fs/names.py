"""The names of all files and directories that a job makes."""

import os
import posixpath
import zlib

SCRATCH_PREFIX = "mapreduce-scratch-"
STAGING_PREFIX = ".mapreduce-staging-"  # hidden, so that no job reads it as input
OUTPUT_LOCK_PREFIX = ".mapreduce-lock-"
STDIN = "-"
LOCK = "lock"
REMOTE_NOTE = "remote"
SUCCESS = "_SUCCESS"
PUBLISHING = "_PUBLISHING"
JOINT = "joint"
RESUME_DIR = "mapreduce-resume"
CACHE_DIR = "mapreduce-cache"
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


def marker(directory: str, mark: str) -> str:
    """Where a worker shows which record it has in hand."""
    return join(directory, f"marker-{mark}")


def output_lock(target: str) -> str:
    """Return the lock file of a commit's target. Names that a file system may take for one share a lock."""
    import unicodedata

    directory, name = posixpath.split(target)
    folded = unicodedata.normalize("NFD", name).casefold()
    return join(directory, f"{OUTPUT_LOCK_PREFIX}{zlib.crc32(os.fsencode(folded)):08x}")


def is_staging(name: str) -> bool:
    return name.startswith(STAGING_PREFIX)


def probe(directory: str) -> str:
    return join(directory, unique("probe-"))
