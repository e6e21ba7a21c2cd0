"""List the objects that an object holds."""

import gc
import sys
import types
from collections import deque
from collections.abc import Callable, Iterator

_CODE_TYPES = (type, types.ModuleType, types.FunctionType, types.FrameType, types.CodeType)


def objects_inside(root: object, is_leaf: Callable[[object], bool] = lambda value: False) -> Iterator[object]:
    """Yield an object and its parts, nearest first. Code and loggers, through which all else is reached, end a path."""
    dead_ends = (*_CODE_TYPES, getattr(sys.modules.get("logging"), "Logger", type))
    seen = {id(root)}
    waiting = deque([root])
    while waiting:
        value = waiting.popleft()
        yield value
        if not issubclass(type(value), dead_ends) and not is_leaf(value):
            for part in gc.get_referents(value):
                if type(part) not in (str, bytes, int, float) and id(part) not in seen:
                    seen.add(id(part))
                    waiting.append(part)
