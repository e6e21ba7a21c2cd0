"""What a function's bytecode can look up."""

import dis
import re
from functools import lru_cache
from types import CodeType
from typing import NamedTuple

OWN_MODULE, ANY_MODULE = ".", "*"

_GLOBAL_STEPS = ("LOAD_GLOBAL", "STORE_GLOBAL", "DELETE_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS")
_ATTRIBUTE_STEPS = ("LOAD_ATTR", "LOAD_METHOD", "STORE_ATTR", "DELETE_ATTR")
_FILLER = ("EXTENDED_ARG", "PUSH_NULL", "PRECALL")


class Mentions(NamedTuple):
    chains: tuple[tuple[str, ...], ...]  # a global, and the attributes that are taken straight from it
    assigned: frozenset[str]  # globals
    attributes: frozenset[str]  # of anything
    modules: tuple[str, ...]  # that it imports or looks into; a relative name starts with dots
    words: tuple[str, ...]  # in its strings, by which pandas or DuckDB may look a variable up


def codes_in(code: CodeType) -> list[CodeType]:
    codes = [code]
    for outer in codes:
        codes += [constant for constant in outer.co_consts if isinstance(constant, CodeType)]
    return codes


def steps_of(code: CodeType) -> list[dis.Instruction]:
    return [step for step in dis.get_instructions(code) if step.opname not in _FILLER]


@lru_cache(maxsize=4096)
def mentions_of(function_code: CodeType, docstring: str | None) -> Mentions:
    chains: list[list[str]] = []
    assigned, attributes, modules, words = set(), set(), [], []
    for code in codes_in(function_code):
        steps = steps_of(code)
        chain: list[str] = []
        for at, step in enumerate(steps):
            if step.opname in _ATTRIBUTE_STEPS:
                attributes.add(step.argval)
                chain.append(step.argval)
            else:
                chain = []
            if step.opname in _GLOBAL_STEPS:
                chains.append(chain := [step.argval])
            if step.opname == "STORE_GLOBAL":
                assigned.add(step.argval)
            if step.opname == "IMPORT_FROM":
                attributes.add(step.argval)
            if step.opname in ("STORE_GLOBAL", "DELETE_GLOBAL", "STORE_ATTR", "DELETE_ATTR"):
                chain = []
            modules += _modules_at(steps, at)
        texts = (constant for constant in code.co_consts if isinstance(constant, str) and constant != docstring)
        words += [word for text in texts for word in re.findall(r"@?\w+", text)]
    return Mentions(
        tuple(dict.fromkeys(map(tuple, chains))),
        frozenset(assigned),
        frozenset(attributes),
        tuple(dict.fromkeys(modules)),
        tuple(dict.fromkeys(words)),
    )


def _modules_at(steps: list[dis.Instruction], at: int) -> list[str]:
    step = steps[at]
    if step.opname == "IMPORT_NAME":
        name = "." * steps[at - 2].argval + step.argval
        members = steps[at - 1].argval or ()
        return [name, *(f"{name.removesuffix('.') if not step.argval else name}.{member}" for member in members)]
    if not step.opname.startswith("LOAD_") or step.opname == "LOAD_CONST":
        return []
    is_global = step.opname in _GLOBAL_STEPS
    if step.argval in (("globals", "eval", "exec") if is_global else ("__globals__", "f_globals")):
        return [OWN_MODULE]
    if step.argval in ("import_module", "__import__") or (step.argval, steps[at - 1].argval) == ("modules", "sys"):
        return [_named_module(*steps[at + 1 : at + 3])]
    return []


def _named_module(argument: dis.Instruction, use: dis.Instruction | None = None) -> str:
    """The module that `import_module(...)` or `sys.modules[...]` gives, where the code says so outright."""
    if use is not None and (use.opname in ("CALL", "BINARY_SUBSCR") or use.argrepr == "[]"):
        if argument.opname == "LOAD_CONST" and isinstance(argument.argval, str):
            return argument.argval
        if (argument.opname, argument.argval) == ("LOAD_GLOBAL", "__name__"):
            return OWN_MODULE
    return ANY_MODULE
