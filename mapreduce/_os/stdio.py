"""Use the standard streams safely, although the caller may have closed them."""

import os
import sys

from ..errors import printable


def say(message: str) -> None:
    """Print a message for the user on stderr. If there is no stderr, drop it, since `print` would use stdout."""
    if sys.stderr is not None:
        print(f"mapreduce: {printable(message)}", file=sys.stderr)


def occupy_closed_streams() -> None:
    """Open the null device in place of each standard stream that is closed.

    Otherwise one of our files would get that stream's number, and with it whatever is written to the stream.
    """
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(descriptor, True)
    os.close(descriptor)
