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

from ..._serialize.bytecode import ATTRIBUTE_LOADS, GLOBAL_LOADS, instructions_of, mentions_of

_CALLS = ("PRECALL",) if sys.version_info < (3, 12) else ("CALL", "CALL_KW")  # that find their arguments on the stack


class Reference(NamedTuple):
    """Describes an expression such as `name.a.b`, and the call of it, if there is one."""

    name: str  # empty where the attributes are taken from a computed value
    is_global: bool
    attributes: tuple[str, ...]
    is_called: bool  # or it may be
    arguments: int | None  # of the call; None unless the number is sure, and the last is not a constant None


def _loaded_names(instruction: dis.Instruction) -> Sequence[str]:
    """Return the variables that an instruction loads. Since Python 3.13, one instruction may store or load two."""
    if instruction.opname == "STORE_FAST_LOAD_FAST":
        return [instruction.argval[1]]
    if instruction.opname.startswith("LOAD_FAST") or instruction.opname in (
        *GLOBAL_LOADS,
        "LOAD_DEREF",
        "LOAD_CLASSDEREF",
    ):
        if isinstance(instruction.argval, tuple):
            return instruction.argval
        return [instruction.argval]
    return []


@lru_cache(maxsize=4096)
def references_in(code: CodeType) -> tuple[Reference, ...]:
    """Return the references in a code object, without those of the functions nested in it."""
    # Counting arguments needs every instruction that changes the stack, so `instructions_of` would leave out too many.
    instructions = [instruction for instruction in dis.get_instructions(code) if instruction.opname != "EXTENDED_ARG"]
    return tuple(set(_references(instructions)))


def _references(instructions: list[dis.Instruction]) -> Iterator[Reference]:
    for index, instruction in enumerate(instructions):
        if instruction.opname in ATTRIBUTE_LOADS and not instruction.is_jump_target:
            continue
        *others, name = _loaded_names(instruction) or [""]
        for other in others:
            yield Reference(other, is_global=False, attributes=(), is_called=False, arguments=None)
        start = index if instruction.opname in ATTRIBUTE_LOADS else index + 1
        end = start
        while end < len(instructions) and instructions[end].opname in ATTRIBUTE_LOADS:
            end += 1
        if name or end > start:
            attributes = tuple(load.argval for load in instructions[start:end])
            is_called, arguments = _call_from(instructions, end)
            is_global = instruction.opname in GLOBAL_LOADS
            yield Reference(name, is_global=is_global, attributes=attributes, is_called=is_called, arguments=arguments)


def _call_from(instructions: list[dis.Instruction], start: int) -> tuple[bool, int | None]:
    """Return whether the value on top of the stack is called, and with how many arguments."""
    depth = 0  # of the stack above that value
    if sys.version_info >= (3, 13) and instructions[start].opname == "PUSH_NULL":
        start += 1  # it belongs to this call, and is no argument
    for index in range(start, len(instructions)):
        instruction = instructions[index]
        if instruction.opname in _CALLS:
            count = instruction.argval
            if instruction.opname == "CALL_KW":  # the tuple of keywords is on the stack too
                count += 1
            if count == depth:
                ends_on_none = instructions[index - 1].opname == "LOAD_CONST" and instructions[index - 1].argval is None
                return True, None if ends_on_none else instruction.argval
            if count > depth:
                return False, None
        elif instruction.opname == "CALL_FUNCTION_EX" or instruction.opcode in dis.hasjrel:
            return depth > 0, None
        depth += dis.stack_effect(instruction.opcode, instruction.arg)
        if depth < 0 or (depth == 0 and instruction.opname not in ("NOP", "KW_NAMES")):
            return False, None
    return False, None


def local_imports(outermost: CodeType, package: str | None) -> dict[str, str]:
    """Return the dotted name that each variable gets from an import statement in this code, or in code nested in it."""
    imports = {}
    for variable, module, is_from_import, member in mentions_of(outermost, None).imported_variables:
        with suppress(ImportError):
            module = resolve_name(module, package)
        if is_from_import:
            imports[variable] = f"{module}.{member}"
        elif member is None:  # `import a.b` sets the variable to `a`
            imports[variable] = module.partition(".")[0]
        else:  # `import a.b as name`
            imports[variable] = module
    return imports


@lru_cache(maxsize=4096)
def strings_in(code: CodeType) -> tuple[str, ...]:
    """Return the string constants of a code object, other than keys as in `row["name"]`."""
    return tuple(
        instruction.argval
        for instruction, following in pairwise(instructions_of(code))
        if instruction.opname == "LOAD_CONST" and type(instruction.argval) is str
        if not following.opname.endswith("_SUBSCR") and following.argrepr != "[]"
    )
