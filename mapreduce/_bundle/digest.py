"""Digests that are equal in two processes when the code and data are the same."""

import hashlib
import types
from collections.abc import Callable
from pathlib import PurePath
from typing import Any, TypeVar

from .edits import essence_of
from .packing import chunks_of
from .places import ATOMS
from .walk import Walk


class _SteadyWalk(Walk):
    """Its output is only ever hashed. It leaves out what differs between two runs of one program."""

    def __init__(self, enclosing: tuple[int, ...], hear: Callable[[str], object] | None) -> None:
        self.hasher = hashlib.sha256()
        super().__init__(types.SimpleNamespace(write=self.hasher.update), flat=True)
        self._enclosing, self._hear = enclosing, hear

    def persistent_id(self, value: Any) -> Any:
        kind = type(value)
        if self._hear is not None and (kind is str or issubclass(kind, PurePath)):
            self._hear(str(value))
        if kind is str:  # whether two equal strings are one object is an accident
            return value.encode("utf-8", "surrogatepass")
        if issubclass(kind, set | frozenset):  # their order follows the hash seed
            inside = (*self._enclosing, id(value))
            members = () if id(value) in self._enclosing else value
            return kind, sorted(ascii(m) if type(m) in ATOMS else digest(m, inside) for m in members)
        if kind is TypeVar:  # cloudpickle gives each a random id
            return "TypeVar", value.__name__
        if kind is types.CodeType:  # a notebook's cells get new file names in each kernel
            return essence_of(value)
        return None


def digest(value: Any, enclosing: tuple[int, ...] = (), hear: Callable[[str], object] | None = None) -> str:
    """Of all that the bundle of `value` would hold, whose texts `hear` gets. Raises `Unsendable` if there is none."""
    with _SteadyWalk(enclosing, hear) as walk:
        walk.add(value)
        walk.close_over()
        walk.add([own.place for own in walk.data.own])
        for chunk in (chunk for buffer in walk.data.buffers for chunk in chunks_of(buffer)):
            walk.hasher.update(chunk)
        return walk.hasher.hexdigest()
