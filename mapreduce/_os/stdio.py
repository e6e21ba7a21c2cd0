"""The standard streams, which a caller may have closed, and which C code buffers for itself."""

import os
import sys


def say(message: str) -> None:
    """On stderr, if there is one: `print` would fall back on stdout."""
    if sys.stderr is not None:
        print(f"mapreduce: {message}", file=sys.stderr)


def occupy_closed_streams() -> None:
    """Or one of our files would get a stream's number, and with it whatever is written to that stream."""
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(descriptor, True)
    os.close(descriptor)


def flush_stdout() -> None:
    if sys.__stdout__ is not None and not sys.__stdout__.closed:
        sys.__stdout__.flush()
    import ctypes

    ctypes.pythonapi.fflush(None)
