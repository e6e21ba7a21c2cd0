"""What the programs of the suite `sweep` have in common. Each is run as:  PROGRAM ours|loop CASE INPUT OUTPUT"""

import os
import sys
from collections.abc import Callable
from typing import NamedTuple


class Case(NamedTuple):
    """One job, written with mapreduce and as a plain loop.

    Each function takes the input's path, and leaves its answer in a file or directory whose name starts with `out`.
    """

    input: str  # as data.py names it
    ours: Callable[[str], object]
    loop: Callable[[str], object]
    share: float = 1  # of the suite's input size, for a case that would take too long


def is_ours():
    """Return whether this process is to run mapreduce. A loop must not pay for importing it."""
    return sys.argv[1:2] == ["ours"]


def main(cases):
    tool, name, path, out = sys.argv[1:]
    os.makedirs(out)
    os.chdir(out)
    getattr(cases[name], tool)(path)
