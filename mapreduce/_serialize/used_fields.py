"""Prove from a function's bytecode that it uses only some fields of its row, so that a reader may leave out the rest.

The proof is an allow-list. Each instruction that names the row's variable must load it, and must be followed by the
instructions of one of these:

    row["name"]
    row.get("name")
    row.get("name", default)    # where the default is a constant, a variable, [] or {}

Those take the row off the stack again before any jump, so no other code is ever given it. Anything else has no proof:
passing the row on, assigning to it, or a closure over it. The one other way to a variable is through its frame, which
`frame_access.py` rules out.
"""

import dis
import sys
from collections.abc import Sequence
from functools import lru_cache, partial
from types import CodeType, FunctionType, MethodType

from .frame_access import is_traced, may_inspect_frames

_TESTED_VERSIONS = ((3, 11), (3, 12), (3, 13), (3, 14))

_NO_EFFECT = ("EXTENDED_ARG", "NOP", "PRECALL")
_LOADS_OF_ONE = ("LOAD_FAST", "LOAD_FAST_BORROW", "LOAD_FAST_CHECK")
# Each of these does something with one variable, and then loads another.
_LOADS_OF_SECOND = ("LOAD_FAST_LOAD_FAST", "LOAD_FAST_BORROW_LOAD_FAST_BORROW", "STORE_FAST_LOAD_FAST")
_LOADS_OF_DEFAULT = (*_LOADS_OF_ONE, "LOAD_CONST", "LOAD_SMALL_INT", "LOAD_DEREF", "LOAD_GLOBAL")
_LONGEST_USE = 4  # instructions after the load of the row


def used_fields(function: object, position: int = 0, setup: object = None) -> frozenset[str] | None:
    """Return the only fields that a callable uses of the row that is its argument at `position`, or None if unproven.

    Call this in the thread that will call the function. `setup` is a function whose result it may use.

    >>> sorted(used_fields(lambda row: (row["a"], row.get("b", 0))))
    ['a', 'b']
    >>> used_fields(lambda row: len(row)) is None
    True
    """
    if sys.implementation.name != "cpython" or sys.version_info[:2] not in _TESTED_VERSIONS:
        return None
    parameter = _parameter_at(function, position)
    if parameter is None:
        return None
    code, variable = parameter
    fields = _fields_used_by(code, variable)
    if fields is None or is_traced() or may_inspect_frames([function, setup], variable):
        return None
    return fields


def _parameter_at(function: object, position: int) -> tuple[CodeType, str] | None:
    """Return the code and the name of the parameter that receives a callable's argument, if it has one of its own."""
    if type(function) is FunctionType:
        code = function.__code__
        if position >= code.co_argcount:
            return None
        return code, code.co_varnames[position]
    if type(function) is MethodType:
        return _parameter_at(function.__func__, position + 1)
    if type(function) is partial:
        if any(type(argument).__name__ == "_PlaceholderType" for argument in function.args):
            return None
        return _parameter_at(function.func, position + len(function.args))
    call = next((vars(cls)["__call__"] for cls in type(function).__mro__ if "__call__" in vars(cls)), None)
    if type(call) is FunctionType:
        return _parameter_at(call, position + 1)
    return None


@lru_cache(maxsize=64)
def _fields_used_by(code: CodeType, variable: str) -> frozenset[str] | None:
    if variable in code.co_cellvars:
        return None
    instructions = [instruction for instruction in dis.get_instructions(code) if instruction.opname not in _NO_EFFECT]
    fields = set()
    for index, instruction in enumerate(instructions):
        if not _names_variable(instruction, variable):
            continue
        if not _only_loads(instruction, variable):
            return None
        field = _field_taken_by(instructions[index + 1 : index + 1 + _LONGEST_USE])
        if field is None:
            return None
        fields.add(field)
    return frozenset(fields)


def _names_variable(instruction: dis.Instruction, variable: str) -> bool:
    if instruction.opcode in dis.hasconst or instruction.opcode in dis.hasname:
        return False
    if isinstance(instruction.argval, tuple):
        return variable in instruction.argval
    return bool(instruction.argval == variable)


def _only_loads(instruction: dis.Instruction, variable: str) -> bool:
    """Return whether all that an instruction does with the variable is to leave it on top of the stack."""
    if instruction.opname in _LOADS_OF_SECOND:
        return bool(instruction.argval[0] != variable)
    return instruction.opname in _LOADS_OF_ONE


def _field_taken_by(instructions: Sequence[dis.Instruction]) -> str | None:
    """Return the field that the first of these instructions take from the row on top of the stack, if they do."""
    match instructions:
        case [name, subscript, *_] if _is_text(name) and _is_subscript(subscript):
            return str(name.argval)
        case [get, name, call, *_] if _is_get(get) and _is_text(name) and _is_call(call, arguments=1):
            return str(name.argval)
        case [get, name, default, call] if _is_get(get) and _is_text(name) and _is_call(call, arguments=2):
            if _pushes_one_value(default):
                return str(name.argval)
    return None


def _is_text(instruction: dis.Instruction) -> bool:
    return instruction.opname == "LOAD_CONST" and type(instruction.argval) is str


def _is_subscript(instruction: dis.Instruction) -> bool:
    return instruction.opname == "BINARY_SUBSCR" or (instruction.opname, instruction.argrepr) == ("BINARY_OP", "[]")


def _is_get(instruction: dis.Instruction) -> bool:
    """Return whether it loads `get` in order to call it. That form leaves one more item on the stack."""
    return instruction.opname in ("LOAD_METHOD", "LOAD_ATTR") and instruction.argval == "get" and _adds_one(instruction)


def _is_call(instruction: dis.Instruction, arguments: int) -> bool:
    return instruction.opname == "CALL" and instruction.arg == arguments


def _pushes_one_value(instruction: dis.Instruction) -> bool:
    return instruction.opname in (*_LOADS_OF_DEFAULT, "BUILD_LIST", "BUILD_MAP") and _adds_one(instruction)


def _adds_one(instruction: dis.Instruction) -> bool:
    return dis.stack_effect(instruction.opcode, instruction.arg) == 1
