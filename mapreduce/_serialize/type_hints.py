"""Find the globals that `typing.get_type_hints` looks up to evaluate annotations that are written as text."""

import re
import typing
from collections.abc import Iterable
from typing import Any

_NAME = re.compile(r"(?<![\w.])[^\W\d]\w*")
_LITERAL_TEXT = re.compile(r"""(?<=Literal\[)(?:\s*(?:'[^']*'|"[^"]*")\s*,?)+""")


def globals_named_by(hints: Iterable[Any], namespace: dict[str, Any]) -> list[str]:
    """Return the names in the namespace that these hints mention, also through aliases such as `list["Node"]`."""
    names: dict[str, None] = {}
    waiting = list(hints)
    while waiting:
        hint = waiting.pop()
        if type(hint) is typing.ForwardRef:
            waiting.append(hint.__forward_arg__)
        elif type(hint) is str:
            for name in _NAME.findall(_LITERAL_TEXT.sub("", hint)):
                if name in namespace and name not in names:
                    names[name] = None
                    waiting.append(namespace[name])
        elif typing.get_origin(hint) is typing.Annotated:
            waiting.append(typing.get_args(hint)[0])
        elif typing.get_origin(hint) is not typing.Literal:
            for argument in typing.get_args(hint):
                if type(argument) is list:  # the parameters of a Callable
                    waiting += argument
                else:
                    waiting.append(argument)
    return list(names)
