"""The walk: a pickler that follows all that a job can reach. The package's docstring gives its rules.

The pickle is a program for an `Arrival`. An object is made first and filled afterwards, so that cycles
close, and code is filled before data, since loading an instance may call its `__hash__` or `__setstate__`.
"""

import gc
import marshal
import pickle
import sys
import types
from collections.abc import Callable, Iterable
from functools import cached_property, lru_cache, partial
from typing import Any, Self

from .._shuffle.classes import ClassTable, is_at_its_name
from . import arrays, arrival, chance, definitions, places
from .arrival import Arrival, Own
from .reach import Reach
from .reducers import CODE, LOCKS, Nowhere, Reducers, Trials, is_holder
from .spaces import Space, Spaces

_SMALLEST_MAPPED = 4096
_BUILTIN_TYPES = {kind: name for name, kind in vars(types).items() if type(kind) is type}


class Unsendable(Exception):
    """A value that cannot be pickled, and that no module holds."""

    def __init__(self, value: Any, why: str) -> None:
        super().__init__(why)
        self.value = value


class _Call:
    """Pickled as a call that the worker makes. Its arguments are those of the moment it is reached."""

    def __init__(self, reduce: Callable[[], tuple[Any, ...]]) -> None:
        self.reduce = reduce


def _call(function: Any, *arguments: Any) -> _Call:
    return _Call(lambda: (function, arguments))


def _steps(make: Callable[[], Iterable[Any]]) -> _Call:
    return _Call(lambda: (arrival.nothing, tuple(make())))


@lru_cache(maxsize=4096)
def _marshalled(code: types.CodeType, *not_compared: str) -> bytes:
    """Kept, since marshal's bytes vary with reference counts, and `setup` would then seem to have changed."""
    return marshal.dumps(code)


def _is_dispatcher(function: types.FunctionType) -> bool:
    return function.__code__.co_qualname == "singledispatch.<locals>.wrapper"


def _is_plain(value: Any) -> bool:
    return type(value) in places.ATOMS or (type(value) in (tuple, frozenset) and set(map(type, value)) <= places.ATOMS)


class Walk(pickle.Pickler):
    def __init__(self, file: Any, refusing: bool = True) -> None:
        super().__init__(file, 5, buffer_callback=self._set_aside)
        self.spaces = Spaces()
        self.reach = Reach(self.spaces)
        self.dumps = 0
        self.buffers: list[Any] = []  # NumPy arrays, and other buffers, in the order that the pickle wants them
        self.classes: list[type] = []
        self.generators: list[Any] = []
        self.own: list[Own] = []
        self.code_files: set[str] = set()
        self._refusing = refusing
        self._needed = True  # or else the job only might use what is being pickled
        self._reducers = Reducers()
        self._trials = Trials(self._reducers, self._is_users)
        self._kinds: dict[type, bool] = {}
        self._traits: dict[type, tuple[bool, bool]] = {}
        self._arrays: dict[int, Any] = {}
        self._class_numbers: dict[int, int] = {}
        self._filled: set[int] = set()
        self._held: set[int] = set()  # methods, which their class fills once it has them all
        self._fresh_locks: set[int] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        """Let go of the caller's objects. The collector cannot see the cycles that go through a pickler."""
        super().__init__(Nowhere())
        vars(self).clear()

    def add(self, root: Any) -> None:
        self.dumps += 1
        self.dump(root)

    def close_over(self) -> None:
        """Add what the roots so far can reach in ways that only show once all their code is known."""
        for self._needed in (True, False):
            while names := self.reach.more_names(self._needed):
                self.add([self._binding(space, name) for space, name in names])
            while classes := self.reach.more_subclasses(self.classes):
                self.add(classes)
                self.close_over()
        self.add([_call(arrival.prune, space, sorted(space.namespace)) for space in self.reach.take_whole()])
        self.add([_call(__import__, name) for name in self.reach.take_submodules()])
        self._needed = True

    def _set_aside(self, buffer: pickle.PickleBuffer) -> bool:
        """Returns whether it stays in the pickle."""
        if id(buffer) not in self._arrays and buffer.raw().nbytes < _SMALLEST_MAPPED:
            return True
        self.buffers.append(self._arrays.pop(id(buffer), buffer))
        return False

    def reducer_override(self, value: Any) -> Any:
        kind = type(value)
        if kind is _Call:
            return value.reduce()
        if kind is Space:
            return Arrival.space, (self.spaces.number(value),)
        if not issubclass(kind, CODE):
            return self._data(value)
        if kind is types.FunctionType:
            return self._function(value)
        if issubclass(kind, type):
            return self._class(value)
        if issubclass(kind, types.ModuleType):
            return self._module(value, self.reach.escape)
        if kind is types.CodeType:
            self.code_files.add(value.co_filename)
            return marshal.loads, (_marshalled(value, value.co_filename, value.co_qualname),)
        if kind is types.CellType:
            return arrival.new_cell, ()
        return self._cached_function(value)

    def _is_users(self, kind: type) -> bool:
        if kind not in self._kinds:
            self._kinds[kind] = self.spaces.is_users(kind)
        return self._kinds[kind]

    def _is_librarys(self, definition: Any) -> bool:
        home = self.spaces.named(definition.__module__)
        return home is not None and home.is_library and is_at_its_name(definition)

    # Modules and their globals.

    def _module(self, module: Any, note: Callable[[Space], None]) -> tuple[Any, ...]:
        space = self.spaces.of_module(module)
        note(space)
        if space.is_library:
            return arrival.library, (space.name,)
        self.spaces.require(space)
        return arrival.same, (space,)

    def _binding(self, space: Space, name: str) -> _Call:
        def reduce() -> tuple[Any, ...]:
            if name in space.bound:
                return arrival.nothing, ()
            space.bound.add(name)
            if name not in space.namespace:
                return arrival.unbind, (space, name)
            value = space.namespace[name]
            if issubclass(type(value), types.ModuleType):  # whether it escapes is for the code that loads it to say
                value = _Call(partial(self._module, value, self.reach.meet))
            return arrival.bind, (space, name, value)

        return _Call(reduce)

    def _naming(self, space: Space | None, definition: Any) -> list[_Call]:
        """Plain pickle finds it by its name, as it must when map starts a process pool of its own."""
        name = definition.__qualname__
        return [self._binding(space, name)] if space and space.namespace.get(name) is definition else []

    # Functions.

    def _goes_by_name(self, function: types.FunctionType) -> bool:
        """Not a wrapper that the user has put in a library function's place."""
        space = self.spaces.of(function.__globals__)
        return (space.is_library or not space.is_listed) and self._is_librarys(function)

    def _function(self, function: types.FunctionType) -> Any:
        space = self.spaces.of(function.__globals__)
        if self._goes_by_name(function):
            return NotImplemented
        if _is_dispatcher(function):
            return arrival.dispatching, (dict(vars(function)["registry"]),)
        home = _call(arrival.library, space.name) if space.is_library else space
        fill = None if id(function) in self._held else _steps(lambda: self._fill_function(function))
        made = arrival.new_function, (function.__code__, home, function.__closure__)
        return *made, fill, None, None, arrival.nothing

    def _fill_function(self, function: types.FunctionType) -> Iterable[Any]:
        space = self.spaces.of(function.__globals__)
        if id(function) in self._filled or self._goes_by_name(function) or _is_dispatcher(function):
            return
        self._filled.add(id(function))
        names = [] if space.is_library else self.reach.names_of(function, space, self._needed)
        names.sort(key=lambda named: type(named[0].namespace.get(named[1])) not in places.ATOMS)
        early = [
            _is_plain(it) or issubclass(type(it), CODE) for it in (home.namespace.get(name) for home, name in names)
        ]
        yield from (self._binding(*named) for named, first in zip(names, early, strict=True) if first)
        for _, cell in places.filled_cells(function):
            yield _call(setattr, cell, "cell_contents", cell.cell_contents)
        fields = "__name__", "__qualname__", "__module__", "__doc__", "__defaults__", "__kwdefaults__", "__dict__"
        yield _call(arrival.set_fields, function, {name: getattr(function, name) for name in fields})
        yield from (self._binding(*named) for named, first in zip(names, early, strict=True) if not first)
        yield from self._annotating(function)
        yield from self._naming(None if space.is_library else space, function)

    def _annotating(self, definition: Any) -> Iterable[_Call]:
        """An annotation that cannot travel is no reason to refuse a job."""
        if annotations := definitions.annotations_of(definition):
            sent = {name: hint if self._trials.passes(hint) else repr(hint) for name, hint in annotations.items()}
            yield _call(arrival.set_attribute, definition, "__annotations__", sent)

    def _cached_function(self, cached: Any) -> Any:
        if hasattr(cached, "__qualname__") and self._is_librarys(cached):
            return NotImplemented
        state = {name: value for name, value in vars(cached).items() if name != "cache_parameters"}
        return arrival.cached, (cached.__wrapped__, cached.cache_parameters()), state

    # Classes.

    def _class(self, cls: type) -> Any:
        if cls in _BUILTIN_TYPES and cls.__module__ == "builtins":
            return getattr, (_call(arrival.library, "types"), _BUILTIN_TYPES[cls])
        if self._is_librarys(cls) or not arrival.is_python_made(cls):
            return NotImplemented
        if (number := self._class_numbers.setdefault(id(cls), len(self.classes))) == len(self.classes):
            self.classes.append(cls)
        place = self._place_of_class(cls)
        library = definitions.library_of_metaclass(cls, self._is_users) if place else None
        made = Arrival.define, (number, place, definitions.outline_of(cls, self._is_users), library is None)
        return *made, _steps(lambda: self._fill_class(cls, library)), None, None, arrival.nothing

    def _place_of_class(self, cls: type) -> places.Place | None:
        home = self.spaces.named(cls.__module__)
        if home is None or not (home.is_importable or home.is_library):
            return None
        if is_at_its_name(cls):
            self.spaces.require(home)
            return places.Place(home.name, tuple(("variable", name) for name in cls.__qualname__.split(".")))
        return self._place_of(cls, self._classes_of_modules)

    def _fill_class(self, cls: type, library: str | None) -> Iterable[Any]:
        if id(cls) in self._filled:
            return
        self._filled.add(id(cls))
        attributes = definitions.attributes_of(cls, library)
        methods = {name: function for name, value in attributes.items() if (function := definitions.function_in(value))}
        self._held.update(map(id, methods.values()))
        yield _call(arrival.prune, cls, sorted(definitions.lasting_names(cls)))
        early = methods | {n: it for n, it in attributes.items() if n.startswith("__") or _is_plain(it)}
        yield from (_call(arrival.set_attribute, cls, name, attributes[name]) for name in early)
        for name in sorted(methods, key=lambda name: not name.startswith("__")):
            yield _steps(partial(self._fill_function, methods[name]))
        yield from (_call(arrival.set_attribute, cls, n, value) for n, value in attributes.items() if n not in early)
        yield from (_call(arrival.set_fields, *member) for member in definitions.members_of(cls))
        yield from (_call(arrival.register, cls, other) for other in definitions.virtual_subclasses(cls))
        yield from self._annotating(cls) if library is None else ()
        home = self.spaces.named(cls.__module__)
        yield from self._naming(None if home is None or home.is_library else home, cls)

    # Data.

    def _data(self, value: Any) -> Any:
        kind = type(value)
        if kind not in self._traits:
            self._traits[kind] = self._is_users(kind) or is_holder(kind), chance.is_generator(kind)
        is_open, is_generator = self._traits[kind]
        if not is_open and (constant := self._reducers.library_constant(value)):
            return getattr, (_call(arrival.library, constant[0]), constant[1])
        if kind is ClassTable:
            for name in sorted(value.modules):
                self.reach.import_named(name)
        elif is_generator:
            self.generators.append(value)
        elif id(value) in self._fresh_locks:
            return LOCKS[kind], ()
        elif arrays.is_plain(value) and value.nbytes >= _SMALLEST_MAPPED and not arrays.reduce_mapped(value):
            token = pickle.PickleBuffer(bytearray() if value.flags.writeable else b"")
            self._arrays[id(token)] = value
            return arrays.from_buffer, (token, value.shape, value.dtype, arrays.order_of(value))
        try:
            locks = self._trials.locks_in(value) if not is_open and gc.is_tracked(value) and kind not in LOCKS else ()
            reduced = self._reducers.reduce(value)
        except RecursionError:
            raise
        except Exception as error:
            return self._own(value, str(error))
        if locks and self._place_of(value, self._data_of_modules) is None:
            return self._own(value, "it holds a lock")
        self._fresh_locks.update(map(id, locks))  # they guard only this copy
        return reduced

    def _own(self, value: Any, why: str) -> tuple[Any, ...]:
        """Have the worker use its own, with those public attributes of the caller's that can travel."""
        if not self._refusing:
            return arrival.nothing, ()
        place = self._place_of(value, self._data_of_modules) or self._data_of_libraries.find(value)
        if place is None and self._needed:
            raise Unsendable(value, why)
        if place is None:
            return arrival.Missing, (f"a {type(value).__name__} of the caller's cannot be sent to workers: {why}",)
        self.own.append(Own(place, arrival.kind_of(value), why, self._needed))
        if (home := self.spaces.named(place.module)) and type(value) not in LOCKS:
            self.reach.escape(home)  # it may hold callbacks, out of our sight
        public = {n: v for n, v in arrival.settable_parts(value).items() if self._trials.passes(v)}
        return Arrival.own, (len(self.own) - 1,), public or None, None, None, arrival.set_parts

    def _is_open(self, value: Any) -> bool:
        kind = type(value)
        if issubclass(kind, type):
            return not self._is_librarys(value)
        return self._is_users(kind) or is_holder(kind) or kind in (types.FunctionType, places.CACHED_FUNCTION)

    def _place_of(self, value: Any, search: places.Search) -> places.Place | None:
        if (place := search.find(value)) and (home := self.spaces.named(place.module)):
            self.spaces.require(home)
        return place

    def search(self, roots: Iterable[tuple[str, dict[str, Any]]]) -> places.Search:
        return places.Search(roots, self._is_open)

    @cached_property
    def _modules(self) -> list[tuple[str, dict[str, Any]]]:
        """In the order in which their imports ended, so the module that made an object comes before its users."""
        return [(space.name, space.namespace) for space in self.spaces.importable()]

    @cached_property
    def _data_of_modules(self) -> places.Search:
        return self.search(self._modules)

    @cached_property
    def _classes_of_modules(self) -> places.Search:
        def is_open(value: Any) -> bool:
            return self._is_open(value) if isinstance(value, type) else definitions.are_classes(value)

        return places.Search(self._modules, is_open)

    @cached_property
    def _data_of_libraries(self) -> places.Search:
        spaces = filter(None, map(self.spaces.named, list(sys.modules)))
        return places.Search([(s.name, s.namespace) for s in spaces if s.is_library], lambda value: False)
