"""Locks on files, which go when their process does."""

import fcntl
import os


def try_lock(path: str, create: bool) -> int | None:
    """A descriptor that holds the lock until it is closed, or None if another holds it."""
    descriptor = os.open(path, os.O_RDWR | os.O_NOFOLLOW | (os.O_CREAT if create else 0), 0o600)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        return None
    except OSError:
        if not create:  # a file system without locks: its directories are usable, but never swept
            os.close(descriptor)
            raise
    return descriptor
