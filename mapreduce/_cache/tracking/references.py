"""Read from bytecode which names a function refers to, and how it calls them."""

import dis
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from importlib.util import resolve_name
from itertools import pairwise
from types import CodeType
from typing import NamedTuple

from ..._serialize.bytecode import codes_in, steps_of

_GLOBAL_LOADS = ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS")
_ATTRIBUTE_LOADS = ("LOAD_ATTR", "LOAD_METHOD")
_CALLS = ("PRECALL",) if sys.version_info < (3, 12) else ("CALL", "CALL_KW")  # that find their arguments on the stack


class Reference(NamedTuple):
    """An expression such as `name.a.b`, and the call of it, if there is one."""

    name: str  # empty where the attributes are taken from a computed value
    is_global: bool
    attributes: tuple[str, ...]
    is_called: bool  # or it may be
    arguments: int | None  # of the call; None unless the number is sure, and the last is not a constant None


def _loaded_names(step: dis.Instruction) -> Sequence[str]:
    """Return the variables that an instruction loads. Since Python 3.13, one instruction may store or load two."""
    if step.opname == "STORE_FAST_LOAD_FAST":
        return [step.argval[1]]
    if step.opname.startswith("LOAD_FAST") or step.opname in (*_GLOBAL_LOADS, "LOAD_DEREF", "LOAD_CLASSDEREF"):
        return step.argval if isinstance(step.argval, tuple) else [step.argval]
    return []


@lru_cache(maxsize=4096)
def references_in(code: CodeType) -> tuple[Reference, ...]:
    """Return the references in a code object, without those of the functions nested in it."""
    return tuple(set(_references([step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"])))


def _references(steps: list[dis.Instruction]) -> Iterator[Reference]:
    for at, step in enumerate(steps):
        if step.opname in _ATTRIBUTE_LOADS and not step.is_jump_target:
            continue
        *others, name = _loaded_names(step) or [""]
        yield from (Reference(other, False, (), False, None) for other in others)
        end = start = at if step.opname in _ATTRIBUTE_LOADS else at + 1
        while end < len(steps) and steps[end].opname in _ATTRIBUTE_LOADS:
            end += 1
        if name or end > start:
            attributes = tuple(load.argval for load in steps[start:end])
            yield Reference(name, step.opname in _GLOBAL_LOADS, attributes, *_call_from(steps, end))


def _call_from(steps: list[dis.Instruction], start: int) -> tuple[bool, int | None]:
    """Return whether the value on top of the stack is called, and with how many arguments."""
    depth = 0  # of the stack above that value
    if sys.version_info >= (3, 13) and steps[start].opname == "PUSH_NULL":
        start += 1  # it belongs to this call, and is no argument
    for at in range(start, len(steps)):
        step = steps[at]
        if step.opname in _CALLS:
            count = step.argval + (step.opname == "CALL_KW")
            if count == depth:
                ends_on_none = steps[at - 1].opname == "LOAD_CONST" and steps[at - 1].argval is None
                return True, None if ends_on_none else step.argval
            if count > depth:
                return False, None
        elif step.opname == "CALL_FUNCTION_EX" or step.opcode in dis.hasjrel:
            return depth > 0, None
        depth += dis.stack_effect(step.opcode, step.arg)
        if depth < 0 or (depth == 0 and step.opname not in ("NOP", "KW_NAMES")):
            return False, None
    return False, None


@lru_cache(maxsize=4096)
def local_imports(outermost: CodeType, package: str | None) -> dict[str, str]:
    """Return the dotted name that each variable gets from an import statement in this code, or in code nested in it."""
    imports = {}
    for code in codes_in(outermost):
        steps, module, pending = steps_of(code), "", ""
        for at, step in enumerate(steps):
            if step.opname == "IMPORT_NAME":
                module = "." * steps[at - 2].argval + step.argval
                with suppress(ImportError):
                    module = resolve_name(module, package)
                pending = module = module if steps[at - 1].argval else module.partition(".")[0]
            elif step.opname == "IMPORT_FROM":
                pending = f"{module}.{step.argval}"
            elif pending and step.opname.startswith("STORE_"):
                imports[step.argval[0] if isinstance(step.argval, tuple) else step.argval] = pending
                pending = ""
    return imports


@lru_cache(maxsize=4096)
def texts_in(code: CodeType) -> tuple[str, ...]:
    """Return the text constants of a code object, other than keys as in `row["name"]`."""
    return tuple(
        step.argval
        for step, following in pairwise(steps_of(code))
        if step.opname == "LOAD_CONST" and type(step.argval) is str
        if not following.opname.endswith("_SUBSCR") and following.argrepr != "[]"
    )
