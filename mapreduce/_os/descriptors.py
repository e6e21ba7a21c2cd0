"""Find the files that this process has open."""

import os
from contextlib import suppress


def open_files() -> dict[tuple[int, int], int]:
    """Return one descriptor for each open file, by the file's device and inode."""
    descriptors = {}
    for descriptor in map(int, os.listdir("/dev/fd")):
        with suppress(OSError):  # such as the one that listed them
            status = os.fstat(descriptor)
            descriptors[status.st_dev, status.st_ino] = descriptor
    return descriptors
