"""The walk's part for code: modules and their globals, functions and classes.

A definition is made first and filled afterwards, so that cycles close. Code is filled before data, since
loading an instance may call its `__hash__` or `__setstate__`.
"""

import types
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from . import definitions, object_paths, rebuild, structs, type_hints
from .calls import Call, call, steps
from .homes import Homes
from .module_origins import is_python_made
from .numbering import Numbering
from .reachability import Reach
from .rebuild import Rebuilder
from .reducers import CODE, Trials
from .namespaces import Space, Spaces

_BUILTIN_TYPES = {kind: name for name, kind in vars(types).items() if type(kind) is type}


def _is_dispatcher(function: types.FunctionType) -> bool:
    return function.__code__.co_qualname == "singledispatch.<locals>.wrapper"


class Code:
    def __init__(self, spaces: Spaces, homes: Homes, reach: Reach, trials: Trials, numbering: Numbering) -> None:
        self._spaces, self._homes, self._reach, self._trials = spaces, homes, reach, trials
        self.classes: list[type] = []
        self.last_bound = ""
        self.has_memos = False  # a cached function of the user's has been called
        self._numbering = numbering
        self._filled: set[int] = set()
        self._waiting_decoders: list[Call] | None = None  # while a Struct's annotations are on their way
        self._held: set[int] = set()  # methods, which their class fills once it has them all

    # Modules and their globals.

    def module(self, module: Any, note: Callable[[Space], None]) -> tuple[Any, ...]:
        space = self._spaces.of_module(module)
        note(space)
        if space.is_library:
            return rebuild.library, (space.name,)
        self._spaces.require(space)
        return rebuild.same, (space,)

    def binding(self, space: Space, name: str) -> Call:
        def reduce() -> tuple[Any, ...]:
            if name in space.bound:
                return rebuild.nothing, ()
            if self._waiting_decoders is not None and structs.is_decoder(space.namespace.get(name)):
                self._waiting_decoders.append(self.binding(space, name))
                return rebuild.nothing, ()
            space.bound.add(name)
            if name not in space.namespace:
                return rebuild.unbind, (space, name)
            value = space.namespace[name]
            if issubclass(type(value), types.ModuleType):  # whether it escapes is for the code that loads it to say
                value = Call(partial(self.module, value, self._reach.meet))
            self.last_bound = f"{space.name}.{name}".removeprefix("__main__.")
            return rebuild.bind, (call(Rebuilder.announce, self.last_bound), space, name, value)

        return Call(reduce)

    def _naming(self, space: Space | None, definition: Any) -> list[Call]:
        """Plain pickle finds it by its name, as it must when map starts a process pool of its own."""
        name = definition.__qualname__
        return [self.binding(space, name)] if space and space.namespace.get(name) is definition else []

    # Functions.

    def _goes_by_name(self, function: types.FunctionType) -> bool:
        """Not a wrapper that the user has put in a library function's place."""
        space = self._spaces.of(function.__globals__)
        return (space.is_library or not space.is_listed) and self._homes.is_librarys(function)

    def function(self, function: types.FunctionType) -> Any:
        space = self._spaces.of(function.__globals__)
        if self._goes_by_name(function):
            return NotImplemented
        if _is_dispatcher(function):
            return rebuild.dispatching, (dict(vars(function)["registry"]),)
        home = call(rebuild.library, space.name) if space.is_library else space
        fill = None if id(function) in self._held else steps(lambda: self._fill_function(function))
        made = rebuild.new_function, (function.__code__, home, function.__closure__)
        return *made, fill, None, None, rebuild.nothing

    def _fill_function(self, function: types.FunctionType) -> Iterable[Any]:
        space = self._spaces.of(function.__globals__)
        if id(function) in self._filled or self._goes_by_name(function) or _is_dispatcher(function):
            return
        self._filled.add(id(function))
        names = [] if space.is_library else self._reach.names_of(function, space)
        names.sort(key=lambda named: type(named[0].namespace.get(named[1])) not in object_paths.ATOMS)
        early = [
            object_paths.is_plain(it) or issubclass(type(it), CODE)
            for it in (home.namespace.get(name) for home, name in names)
        ]
        yield from (self.binding(*named) for named, first in zip(names, early, strict=True) if first)
        for _, cell in object_paths.filled_cells(function):
            yield call(setattr, cell, "cell_contents", cell.cell_contents)
        fields = "__name__", "__qualname__", "__module__", "__doc__", "__defaults__", "__kwdefaults__", "__dict__"
        yield call(rebuild.set_fields, function, {name: getattr(function, name) for name in fields})
        yield from (self.binding(*named) for named, first in zip(names, early, strict=True) if not first)
        yield from self._annotating(function, space)
        yield from self._naming(None if space.is_library else space, function)

    def _annotating(self, definition: Any, space: Space | None) -> Iterable[Call]:
        """An annotation that cannot travel is no reason to refuse a job."""
        if annotations := definitions.annotations_of(definition):
            sent = {name: hint if self._trials.passes(hint) else repr(hint) for name, hint in annotations.items()}
            yield call(rebuild.set_attribute, definition, "__annotations__", sent)
            if space is not None and not space.is_library:
                yield from self._resolving_hints(definition, list(annotations.values()), space)

    def _annotating_struct(self, cls: type, space: Space | None) -> list[Call]:
        """Annotate a Struct. A field's class may have a method that uses a decoder of this one, which must wait."""
        calls = list(self._annotating(cls, space))
        if self._waiting_decoders is not None:
            return calls
        self._waiting_decoders = []
        return [*calls, steps(self._take_waiting_decoders)]

    def _take_waiting_decoders(self) -> list[Call]:
        waiting, self._waiting_decoders = self._waiting_decoders, None
        return waiting or []

    def _resolving_hints(self, definition: Any, hints: list[Any], space: Space) -> list[Call]:
        """Send the globals that annotations name in text. A worker's import of a module has made them already."""
        names = [] if space.is_importable else type_hints.globals_named_by(hints, space.namespace)
        if structs.is_struct(definition):
            # A decoder reads them as soon as it is unpickled, which may be while the class's own name is being bound.
            bindings = [self.binding(space, name) for name in names]
            classes = [name for name in names if isinstance(space.namespace[name], type)]
            return bindings + [call(rebuild.bind, None, space, name, space.namespace[name]) for name in classes]
        self._reach.may_use(space, names)
        return []

    def cached_function(self, cached: Any) -> Any:
        if hasattr(cached, "__qualname__") and self._homes.is_librarys(cached):
            return NotImplemented
        self.has_memos |= cached.cache_info().currsize > 0
        state = {name: value for name, value in vars(cached).items() if name != "cache_parameters"}
        return rebuild.cached, (cached.__wrapped__, cached.cache_parameters()), state

    # Classes.

    def cls(self, cls: type) -> Any:
        if cls in _BUILTIN_TYPES and cls.__module__ == "builtins":
            return getattr, (call(rebuild.library, "types"), _BUILTIN_TYPES[cls])
        if self._homes.is_librarys(cls) or not is_python_made(cls):
            return NotImplemented
        if cls not in self._numbering:
            self.classes.append(cls)
        number = self._numbering.number_of(cls)
        place = self._homes.of_class(cls)
        library = definitions.library_of_metaclass(cls, self._homes.is_users) if place else None
        outline = definitions.outline_of(cls, self._homes.is_users, can_build=library is None)
        made = Rebuilder.define, (number, place, outline, library is None)
        return *made, steps(lambda: self._fill_class(cls, library)), None, None, rebuild.nothing

    def _is_generated(self, attribute: Any) -> bool:
        function = definitions.function_in(attribute)
        return function is not None and not self._spaces.of(function.__globals__).is_listed

    def _fill_class(self, cls: type, library: str | None) -> Iterable[Any]:
        if id(cls) in self._filled:
            return
        self._filled.add(id(cls))
        attributes, home = definitions.attributes_of(cls, library), self._spaces.named(cls.__module__)
        for name in [name for name, value in attributes.items() if library and self._is_generated(value)]:
            del attributes[name]
            if home is not None:  # it may wrap a method of the user's, out of our sight
                self._reach.escape(home)
        methods = {name: function for name, value in attributes.items() if (function := definitions.function_in(value))}
        self._held.update(map(id, methods.values()))
        yield call(rebuild.prune, cls, sorted(definitions.lasting_names(cls)))
        if library is None and structs.is_struct(cls):
            yield steps(partial(self._annotating_struct, cls, home))
        elif library is None:
            yield from self._annotating(cls, home)
        early = methods | {n: it for n, it in attributes.items() if n.startswith("__") or object_paths.is_plain(it)}
        yield from (call(rebuild.set_attribute, cls, name, attributes[name]) for name in early)
        for name in sorted(methods, key=lambda name: not name.startswith("__")):
            yield steps(partial(self._fill_function, methods[name]))
        yield from (call(rebuild.set_attribute, cls, n, value) for n, value in attributes.items() if n not in early)
        yield from (call(rebuild.set_fields, *member) for member in definitions.members_of(cls))
        yield from (call(rebuild.register, cls, other) for other in definitions.virtual_subclasses(cls))
        yield from self._naming(None if home is None or home.is_library else home, cls)
