"""Make digests that are equal in two processes when the code and data are the same."""

import hashlib
import logging
import re
import sys
import types
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from .._serialize import module_origins
from .._serialize.bundling import chunks_of
from .._serialize.bytecode import code_without_positions
from .._serialize.object_paths import ATOMS
from .._serialize.pickler import BundlePickler

Visitor = Callable[[Any], object]  # is called with each string, function, class, method and module that is reached

_VISITED_TYPES = str, types.FunctionType, types.BuiltinMethodType, types.MethodType
_ADDRESS = re.compile(r"(?<=:)\d{6,}")


class Digest(NamedTuple):
    """Holds the digest of a value, and what was reached in making it."""

    text: str
    classes: list[type]  # the user's
    sentinels: list[object]  # which all have the same digest
    variables: dict[str, Any]  # the globals, by their dotted names
    modules: set[str]  # the libraries that the code names
    has_hidden_state: bool  # something holds more than pickling can see, as a connection or a memoized function does


class _HashingPickler(BundlePickler):
    """Hashes its output, which is never loaded. It leaves out whatever differs between two runs of one program."""

    def __init__(self, visit: Visitor | None, code_by_name: bool, enclosing_sets: tuple[int, ...]) -> None:
        self.hasher = hashlib.sha256()
        super().__init__(types.SimpleNamespace(write=self.hasher.update), flat=True)
        self._visit = visit
        self._code_by_name = code_by_name
        self._enclosing_sets = enclosing_sets
        self._class_names: dict[str, str] = {}  # by the class's address, in decimal
        self.member_digests: list[Digest] = []  # of the members of sets

    def persistent_id(self, value: Any) -> object:
        """Return what to pickle in place of a value, or None to pickle the value. pickle calls this for everything."""
        kind = type(value)
        if self._visit is not None and (kind in _VISITED_TYPES or issubclass(kind, type | types.ModuleType)):
            self._visit(value)
        if kind is str:  # whether two equal strings are one object is an accident
            if self._class_names and ":" in value:  # pydantic names a model by its address, as in "Order:94213"
                value = _ADDRESS.sub(lambda number: self._class_names.get(number[0], number[0]), value)
            return value.encode("utf-8", "surrogatepass")
        if issubclass(kind, set | frozenset):  # their order follows the hash seed
            if id(value) in self._enclosing_sets:  # a member refers back to its set
                return kind, []
            enclosing_sets = (*self._enclosing_sets, id(value))
            return kind, sorted(self._digest_member(member, enclosing_sets) for member in value)
        if issubclass(kind, logging.Logger):  # which pickles as its name alone
            return value.name, value.getEffectiveLevel()
        if kind is TypeVar:  # cloudpickle gives each a random id
            return "TypeVar", value.__name__
        if kind is types.CodeType:  # a notebook's cells get new file names in each kernel
            return code_without_positions(value)
        if kind.__module__ == "torch.storage":  # which pickles with its address
            return _digest_tensor_storage(value)
        if issubclass(kind, type) and self.namespaces.is_user_class(value):
            self._class_names[str(id(value))] = value.__qualname__
            if self._code_by_name:
                return value.__qualname__
            return None
        if self._code_by_name and kind is types.FunctionType and not module_origins.is_library(value.__globals__):
            return name_of_function(value)
        return None

    def _digest_member(self, member: object, enclosing_sets: tuple[int, ...]) -> str:
        if type(member) in ATOMS:
            self.persistent_id(member)  # so that it is visited
            return ascii(member)
        result = digest(member, self._visit, code_by_name=self._code_by_name, enclosing_sets=enclosing_sets)
        self.member_digests.append(result)
        return result.text


def _digest_tensor_storage(storage: Any) -> bytes:
    torch = sys.modules["torch"]
    untyped = getattr(storage, "_untyped_storage", storage).cpu()
    content = torch.empty(0, dtype=torch.uint8).set_(untyped).numpy()
    return str(getattr(storage, "dtype", "")).encode() + hashlib.sha256(content).digest()


def name_of_function(function: types.FunctionType) -> str:
    """Return a name for a function that does not depend on what it calls. A lambda's has a digest of its own code."""
    if function.__name__ != "<lambda>":
        return function.__qualname__
    return f"{function.__qualname__} {digest(function.__code__).text}"


def digest(
    value: object, visit: Visitor | None = None, code_by_name: bool = False, enclosing_sets: tuple[int, ...] = ()
) -> Digest:
    """Return the digest of all that a value reaches. Raise UnsendableError if it could not be sent to workers.

    With `code_by_name`, the user's functions and classes count by their names alone, and are not looked into.
    `enclosing_sets` has the ids of the sets that are being digested, of which the value is a member.
    """
    with _HashingPickler(visit, code_by_name=code_by_name, enclosing_sets=enclosing_sets) as pickler:
        pickler.add(value)
        pickler.add_indirectly_reachable()
        pickler.add([(entry.path, entry.description) for entry in pickler.worker_objects])
        for buffer in pickler.buffers:
            for chunk in chunks_of(buffer):
                pickler.hasher.update(chunk)

        classes = list(pickler.classes)
        sentinels = list(pickler.sentinels)
        variables = {
            f"{namespace.name}.{name}": namespace.variables.get(name)
            for namespace in pickler.namespaces.used
            for name in namespace.sent
        }
        modules = pickler.reachable.library_names()
        has_hidden_state = pickler.has_memoized_results or any(
            entry.is_required and not entry.is_lock() for entry in pickler.worker_objects
        )
        for member in pickler.member_digests:
            classes += member.classes
            sentinels += member.sentinels
            variables |= member.variables
            modules |= member.modules
            has_hidden_state |= member.has_hidden_state
        return Digest(
            text=pickler.hasher.hexdigest(),
            classes=classes,
            sentinels=sentinels,
            variables=variables,
            modules=modules,
            has_hidden_state=has_hidden_state,
        )
