"""Read from a function's bytecode which globals, attributes and modules it mentions."""

import dis
import re
from functools import lru_cache
from types import CodeType
from typing import NamedTuple

# These stand in `Mentions.modules` for code that can look up any name in its own module, or in any module.
OWN_MODULE = "."
ANY_MODULE = "*"

GLOBAL_LOADS = ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS")
ATTRIBUTE_LOADS = ("LOAD_ATTR", "LOAD_METHOD")
_GLOBAL_USES = (*GLOBAL_LOADS, "STORE_GLOBAL", "DELETE_GLOBAL")
_ATTRIBUTE_USES = (*ATTRIBUTE_LOADS, "STORE_ATTR", "DELETE_ATTR")
_FILLER = ("EXTENDED_ARG", "PUSH_NULL", "PRECALL")

# A variable that an import statement sets; the module as written; whether it is a `from` import; the member, if any.
ImportedVariable = tuple[str, str, bool, str | None]


class Mentions(NamedTuple):
    """Holds what a function and the functions nested in it mention."""

    chains: tuple[tuple[str, ...], ...]  # each is a global and the attributes taken straight from it, as in `a.b.c`
    assigned: frozenset[str]  # the globals that it assigns
    attributes: frozenset[str]  # the attribute names that it uses on any object
    modules: tuple[str, ...]  # that it imports or looks into; a relative name starts with dots
    words: tuple[str, ...]  # in its strings, by which pandas or DuckDB may look up a variable
    imported_variables: tuple[ImportedVariable, ...]


def nested_codes(code: CodeType) -> list[CodeType]:
    """Return a code object and all those that are nested in it, outermost first."""
    codes = [code]
    for outer in codes:
        codes += [constant for constant in outer.co_consts if isinstance(constant, CodeType)]
    return codes


def instructions_of(code: CodeType) -> list[dis.Instruction]:
    """Return the instructions of one code object, without those that only prepare for the next one."""
    return [instruction for instruction in dis.get_instructions(code) if instruction.opname not in _FILLER]


def code_without_positions(code: CodeType) -> tuple[object, ...]:
    """Return a value that is equal for code objects which differ only in their names, files and line numbers."""
    constants = tuple(
        code_without_positions(constant) if isinstance(constant, CodeType) else constant for constant in code.co_consts
    )
    counts = code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount, code.co_flags
    return code.co_code, constants, code.co_names, code.co_varnames, code.co_freevars, code.co_exceptiontable, counts


@lru_cache(maxsize=4096)
def mentions_of(function_code: CodeType, docstring: str | None) -> Mentions:
    """Return what a function's code mentions. The words of its `docstring` do not count."""
    scanner = _Scanner()
    words = []
    for code in nested_codes(function_code):
        scanner.scan(instructions_of(code))
        for constant in code.co_consts:
            if isinstance(constant, str) and constant != docstring:
                words += re.findall(r"@?\w+", constant)
    return Mentions(
        chains=tuple(dict.fromkeys(map(tuple, scanner.chains))),
        assigned=frozenset(scanner.assigned),
        attributes=frozenset(scanner.attributes),
        modules=tuple(dict.fromkeys(scanner.modules)),
        words=tuple(dict.fromkeys(words)),
        imported_variables=tuple(scanner.imported_variables),
    )


class _Scanner:
    """Collects the fields of `Mentions` in one pass over each code object."""

    def __init__(self) -> None:
        self.chains: list[list[str]] = []
        self.assigned: set[str] = set()
        self.attributes: set[str] = set()
        self.modules: list[str] = []
        self.imported_variables: list[ImportedVariable] = []

    def scan(self, instructions: list[dis.Instruction]) -> None:
        chain: list[str] = []  # the one that a next attribute would extend
        module = ""  # of the latest import statement
        is_from_import = False
        unstored: tuple[str, bool, str | None] | None = None  # what an import has left for the next store
        for index, instruction in enumerate(instructions):
            opname, argument = instruction.opname, instruction.argval
            if opname in _ATTRIBUTE_USES:
                self.attributes.add(argument)
                chain.append(argument)
            elif opname in _GLOBAL_USES:
                chain = [argument]
                self.chains.append(chain)
            if opname not in ATTRIBUTE_LOADS and opname not in GLOBAL_LOADS:
                chain = []

            if opname == "STORE_GLOBAL":
                self.assigned.add(argument)
            if opname == "IMPORT_NAME":
                level, members = instructions[index - 2].argval, instructions[index - 1].argval or ()
                module = "." * level + argument
                prefix = f"{module}." if argument else module
                self.modules += [module, *(prefix + member for member in members)]
                is_from_import = bool(members)
                unstored = module, is_from_import, None
            elif opname == "IMPORT_FROM":
                self.attributes.add(argument)
                unstored = module, is_from_import, argument
            elif unstored and opname.startswith("STORE_"):
                variable = argument
                if isinstance(argument, tuple):
                    variable = argument[0]
                self.imported_variables.append((variable, *unstored))
                unstored = None
            elif opname.startswith("LOAD_") and opname != "LOAD_CONST":
                self._note_dynamic_lookup(instructions, index)

    def _note_dynamic_lookup(self, instructions: list[dis.Instruction], index: int) -> None:
        """Note the module that a load of `globals`, `import_module`, `sys.modules` or the like gives access to."""
        name = instructions[index].argval
        if instructions[index].opname in GLOBAL_LOADS:
            exposes_globals = name in ("globals", "eval", "exec")
        else:
            exposes_globals = name in ("__globals__", "f_globals")
        if exposes_globals:
            self.modules.append(OWN_MODULE)
        elif name in ("import_module", "__import__") or (name == "modules" and instructions[index - 1].argval == "sys"):
            self.modules.append(_named_module(*instructions[index + 1 : index + 3]))


def _named_module(argument: dis.Instruction, use: dis.Instruction | None = None) -> str:
    """Return the module that `import_module(...)` or `sys.modules[...]` gives, or ANY_MODULE if that is computed."""
    if use is not None and (use.opname in ("CALL", "BINARY_SUBSCR") or use.argrepr == "[]"):
        if argument.opname == "LOAD_CONST" and isinstance(argument.argval, str):
            return argument.argval
        if (argument.opname, argument.argval) == ("LOAD_GLOBAL", "__name__"):
            return OWN_MODULE
    return ANY_MODULE
