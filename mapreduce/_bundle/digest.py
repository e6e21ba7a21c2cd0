"""Digests that are equal in two processes when the code and data are the same."""

import hashlib
import logging
import types
from collections.abc import Callable
from pathlib import PurePath
from typing import Any, NamedTuple, TypeVar

from .edits import essence_of
from .packing import chunks_of
from .places import ATOMS
from .walk import Walk

Listener = Callable[[Any], object]
_HEARD = str, bytes, types.CodeType, types.BuiltinMethodType, types.MethodType  # and paths


class _SteadyWalk(Walk):
    """Its output is only ever hashed. It leaves out what differs between two runs of one program."""

    def __init__(self, enclosing: tuple[int, ...], hear: Listener | None) -> None:
        self.hasher = hashlib.sha256()
        super().__init__(types.SimpleNamespace(write=self.hasher.update), flat=True)
        self._enclosing, self._hear = enclosing, hear
        self.inner: list[type] = []  # the classes that members of sets reach

    def persistent_id(self, value: Any) -> Any:
        kind = type(value)
        if self._hear is not None and (kind in _HEARD or issubclass(kind, PurePath)):
            self._hear(value)
        if kind is str:  # whether two equal strings are one object is an accident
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
            return essence_of(value)
        return None

    def _text_of(self, member: Any, inside: tuple[int, ...]) -> str:
        if type(member) in ATOMS:
            self.persistent_id(member)
            return ascii(member)
        found = digest(member, self._hear, inside)
        self.inner += found.classes
        return found.text


class Digest(NamedTuple):
    text: str
    classes: list[type]  # the user's that it reaches
    has_hidden_state: bool  # it reaches what holds more than the walk can see


def digest(value: Any, hear: Listener | None = None, enclosing: tuple[int, ...] = ()) -> Digest:
    """Of the bundle of `value`, whose texts and code `hear` gets. Raises `Unsendable` if there is none."""
    with _SteadyWalk(enclosing, hear) as walk:
        walk.add(value)
        walk.close_over()
        walk.add([(own.place, own.kind) for own in walk.data.own])
        for chunk in (chunk for buffer in walk.data.buffers for chunk in chunks_of(buffer)):
            walk.hasher.update(chunk)
        is_hidden = any(own.needed and "lock" not in own.kind.lower() for own in walk.data.own)
        return Digest(walk.hasher.hexdigest(), walk.code.classes + walk.inner, is_hidden or walk.code.has_memos)
