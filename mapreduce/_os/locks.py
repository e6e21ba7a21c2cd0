"""Lock files. The system releases such a lock when its process ends, however that happens."""

import fcntl
import os


def try_lock(path: str, create: bool) -> int | None:
    """Return a descriptor that holds a file's lock until it is closed, or None if the lock is taken.

    On a file system without locks, a caller that may `create` the file gets a descriptor all the same, and any other
    gets an OSError. So directories there are usable, but never swept.
    """
    flags = os.O_RDWR | os.O_NOFOLLOW
    if create:
        flags |= os.O_CREAT
    descriptor = os.open(path, flags, 0o600)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        return None
    except OSError:
        if not create:
            os.close(descriptor)
            raise
    return descriptor
