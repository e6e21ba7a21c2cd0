"""Let our own code say what a report should count its time as, such as "reading" or "shuffle".

A module or package does so by setting `ACTIVITY`, and a single function with the decorator `counts_as`. Code that does
neither, such as that of the file systems, works for whichever code called it.
"""

import sys
from collections.abc import Callable
from types import CodeType, FrameType
from typing import TypeVar

Function = TypeVar("Function", bound=Callable[..., object])

# These are not shown as they are. The sampler works out what to show from them.
USER = "user"  # code that counts as the user's own
STAGE = "stage"  # the work of a task that belongs to no other activity
CALLS_MAP = "calls map"  # the frame below it is the user's map
PICKLES = "pickles"  # its argument `value` is being pickled
STARTS_TASK = "starts task"  # the frames above it are no part of the task

_OF_FUNCTIONS: dict[CodeType, str] = {}
_PACKAGE = __name__.partition(".")[0]


def counts_as(activity: str) -> Callable[[Function], Function]:
    """Return a decorator that labels a function, and leaves the function itself unchanged."""

    def label(function: Function) -> Function:
        _OF_FUNCTIONS[function.__code__] = activity
        return function

    return label


def is_ours(frame: FrameType) -> bool:
    """Return whether a frame runs code of this package."""
    return str(frame.f_globals.get("__package__")).partition(".")[0] == _PACKAGE


def activity_of(frame: FrameType) -> str | None:
    """Return the label of one of our frames: its function's, or else that of the nearest module or package."""
    if frame.f_code in _OF_FUNCTIONS:
        return _OF_FUNCTIONS[frame.f_code]
    module: str = frame.f_globals["__name__"]
    while module != _PACKAGE and module in sys.modules:
        namespace = vars(sys.modules[module])
        if "ACTIVITY" in namespace:
            activity: str | None = namespace["ACTIVITY"]
            return activity
        module = module.rpartition(".")[0]
    return None
