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
from .._serialize.edited_modules import code_without_positions
from .._serialize.object_paths import ATOMS
from .._serialize.pickler import BundlePickler

Listener = Callable[[Any], object]  # is told of each text, function, class, method and module that is met

_HEARD = str, types.FunctionType, types.BuiltinMethodType, types.MethodType
_ADDRESS = re.compile(r"(?<=:)\d{6,}")


class Digest(NamedTuple):
    text: str
    classes: list[type]  # the user's that it reaches
    sentinels: list[Any]  # which all have one digest
    variables: dict[str, Any]  # the globals that it reaches, by their dotted names
    modules: set[str]  # the libraries that its code names
    has_hidden_state: bool  # it reaches what holds more than the walk can see


class _SteadyWalk(BundlePickler):
    """A walk whose output is only ever hashed. It leaves out what differs between two runs of one program."""

    def __init__(self, hear: Listener | None, code_by_name: bool, enclosing: tuple[int, ...]) -> None:
        self.hasher = hashlib.sha256()
        super().__init__(types.SimpleNamespace(write=self.hasher.update), flat=True)
        self._hear, self._code_by_name, self._enclosing = hear, code_by_name, enclosing
        self._class_ids: dict[str, str] = {}
        self.inner: list[Digest] = []  # of the members of sets

    def persistent_id(self, value: Any) -> Any:
        kind = type(value)
        if self._hear is not None and (kind in _HEARD or issubclass(kind, type | types.ModuleType)):
            self._hear(value)
        if kind is str:  # whether two equal strings are one object is an accident
            if self._class_ids and ":" in value:  # pydantic names a model by its address, as in "Order:94213"
                value = _ADDRESS.sub(lambda number: self._class_ids.get(number[0], number[0]), value)
            return value.encode("utf-8", "surrogatepass")
        if issubclass(kind, set | frozenset):  # their order follows the hash seed
            inside = (*self._enclosing, id(value))
            members = () if id(value) in self._enclosing else value
            return kind, sorted(self._text_of(member, inside) for member in members)
        if issubclass(kind, logging.Logger):  # which pickles as its name alone
            return value.name, value.getEffectiveLevel()
        if kind is TypeVar:  # cloudpickle gives each a random id
            return "TypeVar", value.__name__
        if kind is types.CodeType:  # a notebook's cells get new file names in each kernel
            return code_without_positions(value)
        if kind.__module__ == "torch.storage":  # which pickles with its address
            return _tensor_content(value)
        if issubclass(kind, type) and self.homes.is_users(value):
            self._class_ids[str(id(value))] = value.__qualname__
            return value.__qualname__ if self._code_by_name else None
        if self._code_by_name and kind is types.FunctionType and not module_origins.is_library(value.__globals__):
            return name_of_function(value)
        return None

    def _text_of(self, member: Any, inside: tuple[int, ...]) -> str:
        if type(member) in ATOMS:
            self.persistent_id(member)
            return ascii(member)
        self.inner.append(digest(member, self._hear, self._code_by_name, inside))
        return self.inner[-1].text


def _tensor_content(storage: Any) -> bytes:
    torch = sys.modules["torch"]
    untyped = getattr(storage, "_untyped_storage", storage).cpu()
    content = torch.empty(0, dtype=torch.uint8).set_(untyped).numpy()
    return str(getattr(storage, "dtype", "")).encode() + hashlib.sha256(content).digest()


def name_of_function(function: types.FunctionType) -> str:
    """Return what tells a function from others whatever it calls. A lambda has no name, so its own code must."""
    if function.__name__ != "<lambda>":
        return function.__qualname__
    return f"{function.__qualname__} {digest(function.__code__).text}"


def digest(
    value: Any, hear: Listener | None = None, code_by_name: bool = False, enclosing: tuple[int, ...] = ()
) -> Digest:
    """Return the digest of all that a value reaches. Raises `Unsendable` if it could not be sent to workers.

    With `code_by_name`, the user's functions and classes count by their names alone, and are not looked into.
    """
    with _SteadyWalk(hear, code_by_name, enclosing) as walk:
        walk.add(value)
        walk.close_over()
        walk.add([(own.place, own.kind) for own in walk.data.own])
        for chunk in (chunk for buffer in walk.data.buffers for chunk in chunks_of(buffer)):
            walk.hasher.update(chunk)
        is_hidden = any(own.needed and "lock" not in own.kind.lower() for own in walk.data.own)
        variables = {
            f"{space.name}.{name}": space.namespace.get(name) for space in walk.spaces.used for name in space.bound
        }
        return Digest(
            text=walk.hasher.hexdigest(),
            classes=[*walk.code.classes, *(cls for inner in walk.inner for cls in inner.classes)],
            sentinels=[*walk.data.sentinels, *(sentinel for inner in walk.inner for sentinel in inner.sentinels)],
            variables=variables | {name: part for inner in walk.inner for name, part in inner.variables.items()},
            modules=walk.reach.library_names().union(*(inner.modules for inner in walk.inner)),
            has_hidden_state=is_hidden or walk.code.has_memos or any(inner.has_hidden_state for inner in walk.inner),
        )
