"""The walk: a pickler that follows all that a job can reach. The package's docstring gives its rules."""

import marshal
import pickle
import types
from typing import Any, Self

from . import rebuild
from .calls import Call, call
from .code import Code
from .data import Data
from .homes import Homes
from .reachability import Reach
from .rebuild import Rebuilder
from .reducers import CODE, Nowhere
from .namespaces import Space, Spaces


class BundlePickler(pickle.Pickler):
    """The pickle is a program for an `Rebuilder`. A `flat` walk fills instances last, and so goes less deep."""

    def __init__(self, file: Any, refusing: bool = True, flat: bool = False) -> None:
        self.spaces = Spaces()
        self.homes, self.reach = Homes(self.spaces), Reach(self.spaces)
        self.data = Data(self.spaces, self.homes, self.reach, refusing, flat)
        self.code = Code(self.spaces, self.homes, self.reach, self.data.trials, self.data.numbering)
        self.dumps, self.is_flat = 0, flat
        self.code_files: set[str] = set()
        super().__init__(file, 5, buffer_callback=self.data.set_aside)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        """Let go of the caller's objects now, and not when the collector next looks for cycles."""
        super().__init__(Nowhere())
        for part in (self.homes, self.data, self.code, self):
            vars(part).clear()

    def add(self, root: Any) -> None:
        self.dumps += 1
        self.dump(root)
        while self.data.put_off:
            waiting, self.data.put_off = self.data.put_off, []
            self.dumps += 1
            self.dump(waiting)

    def close_over(self) -> None:
        """Add what the roots so far can reach in ways that only show once all their code is known."""
        reach = self.reach
        for reach.needed in (True, False):
            while more := [self.code.binding(*name) for name in reach.more_names()] or reach.more_subclasses(
                self.code.classes
            ):
                self.add(more)
        self.add([call(rebuild.prune, space, sorted(space.namespace)) for space in reach.take_whole()])
        self.add([call(__import__, name) for name in reach.take_submodules()])
        reach.needed = True

    def reducer_override(self, value: Any) -> Any:
        kind = type(value)
        if kind is Call:
            return value.reduce()
        if kind is Space:
            return Rebuilder.space, (self.spaces.number(value),)
        if not issubclass(kind, CODE):
            return self.data.reduce(value)
        if kind is types.FunctionType:
            return self.code.function(value)
        if issubclass(kind, type):
            return self.code.cls(value)
        if issubclass(kind, types.ModuleType):
            return self.code.module(value, self.reach.escape)
        if kind is types.CodeType:
            self.code_files.add(value.co_filename)
            return marshal.loads, (marshal.dumps(value),)
        if kind is types.CellType:
            return rebuild.new_cell, ()
        return self.code.cached_function(value)
