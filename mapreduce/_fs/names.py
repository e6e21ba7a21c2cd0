"""The names of all files and directories that a job makes."""

import os
import posixpath
import zlib

SCRATCH_PREFIX = "mapreduce-scratch-"
STAGING_PREFIX = ".mapreduce-staging-"  # hidden, so that no job reads it as input
OUTPUT_LOCK_PREFIX = ".mapreduce-lock-"
STDIN = "-"
LOCK = "lock"  # locked for as long as its directory is in use
REMOTE_NOTE = "remote"  # in a local stand-in for a directory at a URL; it holds that URL
SUCCESS = "_SUCCESS"  # marks an output directory as complete
PUBLISHING = "_PUBLISHING"  # lists the new parts of an output directory, while they are moved into place
JOURNAL = "joint"  # in a staging directory; it lists the moves that commit several outputs together
RESUME_DIR = "mapreduce-resume"
CACHE_DIR = "mapreduce-cache"
SHIPPED_MODULES = "modules"  # holds the user's modules, for the workers of a cluster

join = posixpath.join


def unique(prefix: str) -> str:
    """Return `prefix` followed by 16 random hex digits."""
    return prefix + os.urandom(8).hex()


def attempt_file(directory: str, stage: str, task: int, number: int, kind: str) -> str:
    """Return a location for a file of an attempt. Each is new, so not even two executions of an attempt share one."""
    stem = unique(f"{stage}-{task:05}-{number}-")
    return join(directory, f"{stem}.{kind}")


def skipped_part(directory: str) -> str:
    """Return a new location for the file that lists a job's skipped records."""
    return join(directory, unique("skipped-") + ".part")


def manifest(directory: str) -> str:
    """Return a new location for a manifest, which tells reducers the runs to read."""
    return join(directory, unique("manifest-"))


def bundle(directory: str) -> str:
    """Return a new location for a bundle of the user's code and data."""
    return join(directory, unique("bundle-"))


def spool(directory: str) -> str:
    """Return a new location for the copy of an input that can be read only once."""
    return join(directory, unique("input-"))


def marker(directory: str, mark: str) -> str:
    """Return the location of the file in which the worker with this mark shows its current record."""
    return join(directory, f"marker-{mark}")


def output_lock(target: str) -> str:
    """Return the lock file of a commit's target. Names that a file system may take for one share a lock."""
    import unicodedata

    directory, name = posixpath.split(target)
    folded = unicodedata.normalize("NFD", name).casefold()
    return join(directory, f"{OUTPUT_LOCK_PREFIX}{zlib.crc32(os.fsencode(folded)):08x}")


def is_staging(name: str) -> bool:
    """Return whether this is the name of a staging directory, in which an output waits for its commit."""
    return name.startswith(STAGING_PREFIX)


def probe(directory: str) -> str:
    """Return a new location for a short-lived file, such as one that tests whether a directory can be written."""
    return join(directory, unique("probe-"))
