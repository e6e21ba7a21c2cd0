"""The namespaces that a walk meets, and what a worker is to do about each."""

import os
import sys
import types
from collections.abc import Iterator
from typing import Any

from .module_origins import MAIN_NAMES, globals_of, is_library, locate


class Space:
    """The globals of a module, of a script, or of code that was compiled on the spot."""

    def __init__(self, namespace: dict[str, Any], running: bool, of_module: bool) -> None:
        self.namespace = namespace
        self.name = str(namespace.get("__name__"))
        self.is_listed = globals_of(sys.modules.get(self.name)) is namespace
        self.is_library = is_library(namespace) and (self.is_listed or of_module)  # doctest runs code in a copy
        # A module that is still being imported would start this job again in a worker.
        self.is_importable = not self.is_library and self.is_listed and not running and self._is_found_by_name()
        self.is_imported = False
        self.number: int | None = None  # given once the bundle refers to it
        self.bound: set[str] = set()

    def _is_found_by_name(self) -> bool:
        if self.name in MAIN_NAMES or self.namespace.get("__spec__") is None:
            return False
        found, path = locate(self.name), self.namespace.get("__file__")
        return found is not None and (path is None or os.path.realpath(found) == os.path.realpath(path))


class Spaces:
    def __init__(self) -> None:
        self._by_id: dict[int, Space] = {}
        self._running = {id(frame.f_globals) for frame in _frames() if frame.f_code.co_name == "<module>"}
        self.used: list[Space] = []

    def of(self, namespace: dict[str, Any], of_module: bool = False) -> Space:
        if id(namespace) not in self._by_id:
            self._by_id[id(namespace)] = Space(namespace, id(namespace) in self._running, of_module)
        return self._by_id[id(namespace)]

    def of_module(self, module: Any) -> Space:
        return self.of(globals_of(module), of_module=True)

    def named(self, name: object) -> Space | None:
        module = sys.modules.get(name) if isinstance(name, str) else None
        return self.of_module(module) if isinstance(module, types.ModuleType) else None

    def number(self, space: Space) -> int:
        if space.number is None:
            space.number = len(self.used)
            self.used.append(space)
        return space.number

    def require(self, space: Space) -> None:
        """Have workers import it, if they can."""
        self.number(space)
        space.is_imported = space.is_importable

    def importable(self) -> list[Space]:
        """All the user's modules that the caller has imported."""
        loaded = map(globals_of, list(sys.modules.values()))
        spaces = (self.of(namespace) for namespace in loaded if namespace and not is_library(namespace))
        return [space for space in spaces if space.is_importable]


def _frames() -> Iterator[types.FrameType]:
    frame: types.FrameType | None = sys._getframe()
    while frame is not None:
        yield frame
        frame = frame.f_back
