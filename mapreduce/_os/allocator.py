"""Tune the C library's memory allocator for a worker."""

_LARGEST_REUSED_BLOCK = 3 << 20


def keep_freed_memory() -> None:
    """Make the allocator reuse blocks of a few megabytes, so that each batch does not fault in fresh pages.

    glibc returns such blocks to the system, unless it has seen a larger one freed. It then keeps up to twice that
    size. This block is never touched, so it costs next to nothing under any other allocator.
    """
    bytes(_LARGEST_REUSED_BLOCK)
