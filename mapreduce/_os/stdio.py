"""The standard streams, which a caller may have closed."""

import os
import sys

from ..errors import printable


def say(message: str) -> None:
    """On stderr, if there is one: `print` would fall back on stdout."""
    if sys.stderr is not None:
        print(f"mapreduce: {printable(message)}", file=sys.stderr)


def occupy_closed_streams() -> None:
    """Or one of our files would get a stream's number, and with it whatever is written to that stream."""
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(descriptor, True)
    os.close(descriptor)
