"""Pickle everything that a job can reach: its functions, the globals that they use, its classes and its data.

Plain pickle sends a function or class as its name. That will not do here, because a worker never runs the user's
script, and because the caller may have changed a module's globals since it imported the module. So `BundlePickler`
writes a pickle that is a small program. Loading it calls the functions of `rebuild`, which recreate the caller's state.

- A library's modules, classes and functions are pickled by name.
- The user's functions are pickled by value, with each global that their bytecode loads. Code that can look up any name,
  as `globals()` and `getattr(module, name)` can, takes the whole namespace along. `reachability` decides this.
- A worker imports the user's modules, for the side effects of importing them. The caller's globals and class attributes
  then overwrite those that the import made. A script's classes are built anew.
- An instance that has a name in such a module has a *counterpart*: the instance that the worker's import made under the
  same name. The caller's state is put into the counterpart, because a thread or a library may already hold that one.
- An object that cannot be pickled is sent as its path in a module, such as `helper.OPTS["lock"]`. The worker uses the
  object that it finds at that path, which is called a *worker object*.

Take a script that maps with this function, where the user's module `helper` defines `RATES` and a lock, `LOCK`:

    helper.RATES["EUR"] = 1.1
    MINIMUM = 10

    def convert(row):
        with helper.LOCK:
            emit(row["id"], max(MINIMUM, row["amount"] * helper.RATES[row["currency"]]))

The bytecode loads `helper.LOCK`, `helper.RATES`, `MINIMUM` and `emit`. The worker therefore imports `helper`, makes an
empty module in place of the script, and loads a pickle that has the effect of these statements:

    convert = FunctionType(code, vars(script))
    script.MINIMUM = 10
    script.helper = helper
    script.emit = mapreduce.emit
    helper.LOCK = the lock that the worker's import made
    helper.RATES = {..., "EUR": 1.1}
    script.convert = convert

Two rules fix the order. A function or class is created empty and filled afterwards, so that cycles can close. Code is
filled before data, because loading an instance may call its `__hash__` or `__setstate__`.

All dumps of one pickler share a memo, so what is one object in the caller is one object in a worker. The cache hashes
the output of the same pickler to make its keys.
"""

import copyreg
import gc
import marshal
import pickle
import threading
import types
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from .._encoding.class_table import ClassTable
from .._encoding.sentinels import is_sentinel
from . import arrays, definitions, instances, rebuild, rng, unpicklable
from .module_origins import is_python_made
from .namespaces import Namespace, Namespaces, ObjectLocator
from .object_paths import ATOMS, ObjectPath, filled_cells, is_constant
from .reachability import ReachableGlobals
from .rebuild import Rebuilder
from .reducers import CODE_TYPES, DataReducer, NullFile, Reduction, TrialPickler, is_container
from .unpicklable import LOCK_FACTORIES, UnsendableError, WorkerObject

if TYPE_CHECKING:
    from _typeshed import SupportsWrite

_SMALLEST_MAPPED_BYTES = 4096
_BUILTIN_TYPE_NAMES = {kind: name for name, kind in vars(types).items() if type(kind) is type}
_FUNCTION_FIELDS = "__name__", "__qualname__", "__module__", "__doc__", "__defaults__", "__kwdefaults__", "__dict__"


class _Call:
    """Is pickled as a call for the worker to make.

    `reduce` runs only when the pickler gets to this object, so it can depend on what has been sent by then.
    """

    def __init__(self, reduce: Callable[[], Reduction]) -> None:
        self.reduce = reduce


def _call(function: Callable[..., object], *arguments: object) -> _Call:
    """Return an object that is unpickled as `function(*arguments)`."""
    return _Call(lambda: (function, arguments))


def _calls(make_calls: Callable[[], Iterable[_Call]]) -> _Call:
    """Return an object that is unpickled by making several calls. They are listed when the pickler gets to it."""
    return _Call(lambda: (rebuild.do_nothing, tuple(make_calls())))


class _TypeTraits(NamedTuple):
    """Holds what decides how the instances of one type are pickled."""

    is_user_class: bool
    is_sent_in_parts: bool  # each part is sent, or found to be unpicklable, by itself
    is_rng: bool
    may_have_counterpart: bool
    base: type | None  # from `instances.plain_base`
    defeats_pickle: bool  # pickle's default way of loading an instance may fail, or leave something out


class BundlePickler(pickle.Pickler):
    """Pickles code and data by the rules at the top of this module, and lists what it has met on the way.

    Use it in a `with` block. Call `add` for each root, and then `add_indirectly_reachable`.
    """

    def __init__(self, file: "SupportsWrite[bytes]", *, skip_unpicklable: bool = False, flat: bool = False) -> None:
        """A `flat` pickler fills instances in later dumps, so it recurses less deeply."""
        self.is_flat = flat
        self.namespaces = Namespaces()
        self.locator = ObjectLocator(self.namespaces)
        self.reachable = ReachableGlobals(self.namespaces)

        self.dump_count = 0
        self.code_files: set[str] = set()
        self.classes: list[type] = []  # that are pickled by value
        self.sentinels: list[object] = []
        self.numbered: list[Any] = []  # classes and sentinels, which a Pool's job shares with its `setup` by number
        self.generators: list[Any] = []  # of random numbers
        self.buffers: list[Any] = []  # NumPy arrays and other buffers, in the order in which the pickle needs them
        self.worker_objects: list[WorkerObject] = []
        self.unpicklable: list[object] = []  # the caller's object for each of the `worker_objects`
        self.counterparts: list[ObjectPath] = []
        self.last_global = ""  # the name of the global that was sent last, for error messages
        self.has_memoized_results = False  # a `functools.cache` of the user's is not empty

        self._numbers: dict[int, int] = {}  # indexes into `numbered`, by id
        self._filled: set[int] = set()  # ids of functions and classes
        self._methods: set[int] = set()  # ids of functions that their class fills, once it has all of them
        self._waiting_decoders: list[_Call] | None = None  # a list while a Struct's annotations are being sent

        self._skips_unpicklable = skip_unpicklable
        self._reducer = DataReducer()
        self._trials = TrialPickler(self._reducer, self.namespaces.is_user_class)
        self._traits: dict[type, _TypeTraits] = {}
        self._postponed: list[_Call] = []  # the calls that fill a flat pickler's instances
        self._arrays: dict[int, object] = {}  # by the id of the empty buffer that stands for each in the pickle
        self._field_paths: dict[int, ObjectPath] = {}  # by id, for the fields of library objects that hold locks
        self._inner_locks: set[int] = set()  # the ids of those locks
        super().__init__(file, 5, buffer_callback=self._keeps_in_band)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        """Release the caller's objects now, without waiting for the garbage collector to find our cycles."""
        super().__init__(NullFile())
        vars(self.locator).clear()
        vars(self).clear()

    def add(self, root: object) -> None:
        """Pickle an object with all that it refers to, and with the globals that its code is sure to use."""
        self.dump_count += 1
        self.dump(root)
        while self._postponed:
            calls = self._postponed
            self._postponed = []
            self.dump_count += 1
            self.dump(calls)

    def add_indirectly_reachable(self) -> None:
        """Pickle the globals, subclasses and submodules that can be chosen only once all the roots' code is known."""
        reachable = self.reachable
        for is_required in (True, False):
            reachable.is_required = is_required
            while batch := self._next_reachable():
                self.add(batch)
        whole_namespaces = reachable.take_whole_namespaces()
        self.add([_call(rebuild.prune, namespace, sorted(namespace.variables)) for namespace in whole_namespaces])
        self.add([_call(__import__, name) for name in reachable.take_submodules()])
        reachable.is_required = True

    def _next_reachable(self) -> list[_Call] | list[type]:
        bindings = [self._bind(namespace, name) for namespace, name in self.reachable.unsent_globals()]
        return bindings or self.reachable.unsent_subclasses(self.classes)

    def reducer_override(self, value: Any) -> Any:
        """Return how to pickle a value. pickle calls this for all but the basic types, such as int, str and dict."""
        kind = type(value)
        if kind is _Call:
            return value.reduce()
        if kind is Namespace:
            return Rebuilder.module, (self.namespaces.number_of(value),)
        if not issubclass(kind, CODE_TYPES):
            return self._reduce_data(value)
        if kind is types.FunctionType:
            return self._reduce_function(value)
        if issubclass(kind, type):
            return self._reduce_class(value)
        if issubclass(kind, types.ModuleType):
            return self._reduce_module(value, escapes=True)
        if kind is types.CodeType:
            self.code_files.add(value.co_filename)
            return marshal.loads, (marshal.dumps(value),)
        if kind is types.CellType:
            return rebuild.new_cell, ()
        return self._reduce_cached_function(value)

    def _number(self, value: object, listing: list[Any]) -> int:
        """Return the number of a class or sentinel. One that is new is also appended to the `listing`."""
        if id(value) not in self._numbers:
            self._numbers[id(value)] = len(self.numbered)
            self.numbered.append(value)
            listing.append(value)
        return self._numbers[id(value)]

    # Modules and their globals.

    def _reduce_module(self, module: types.ModuleType, escapes: bool) -> Reduction:
        """Reduce a module. One that `escapes` is held as a value, so any of its globals may be looked up."""
        namespace = self.namespaces.of_module(module)
        if escapes:
            self.reachable.add_whole_namespace(namespace)
        else:
            self.reachable.note_module(namespace)
        if namespace.is_library:
            return rebuild.import_library, (namespace.name,)
        self.namespaces.require_import(namespace)
        return rebuild.identity, (namespace,)

    def _bind(self, namespace: Namespace, name: str) -> _Call:
        """Return a call that gives a global the caller's value, unless an earlier call has done so."""

        def reduce() -> Reduction:
            if name in namespace.sent:
                return rebuild.do_nothing, ()
            if self._waiting_decoders is not None and definitions.is_struct_decoder(namespace.variables.get(name)):
                self._waiting_decoders.append(self._bind(namespace, name))
                return rebuild.do_nothing, ()
            namespace.sent.add(name)
            if name not in namespace.variables:
                return rebuild.delete_global, (namespace, name)
            value = namespace.variables[name]
            if issubclass(type(value), types.ModuleType):  # the code that loads it decides whether it escapes
                value = _Call(partial(self._reduce_module, value, escapes=False))
            self.last_global = f"{namespace.name}.{name}".removeprefix("__main__.")
            return rebuild.set_global, (_call(Rebuilder.announce, self.last_global), namespace, name, value)

        return _Call(reduce)

    def _bind_to_its_name(self, definition: type | types.FunctionType, namespace: Namespace | None) -> Iterator[_Call]:
        """Put a definition where plain pickle looks for it, as it will if map starts a process pool of its own."""
        name = definition.__qualname__
        if namespace is not None and not namespace.is_library and namespace.variables.get(name) is definition:
            yield self._bind(namespace, name)

    # Functions.

    def _is_pickled_by_name(self, function: types.FunctionType) -> bool:
        """Return whether a function is a library's, and not a wrapper that the user has put in the place of one."""
        namespace = self.namespaces.of_globals(function.__globals__)
        has_user_globals = namespace.is_in_sys_modules and not namespace.is_library
        return not has_user_globals and self.namespaces.is_library_definition(function)

    def _reduce_function(self, function: types.FunctionType) -> Any:
        namespace = self.namespaces.of_globals(function.__globals__)
        if self._is_pickled_by_name(function):
            return NotImplemented
        if _is_singledispatch(function):
            return rebuild.new_singledispatch, (dict(vars(function)["registry"]),)
        module: Namespace | _Call = namespace
        if namespace.is_library:
            module = _call(rebuild.import_library, namespace.name)
        fill = None
        if id(function) not in self._methods:
            fill = _calls(partial(self._fill_function, function))
        arguments = function.__code__, module, function.__closure__
        return rebuild.new_function, arguments, fill, None, None, rebuild.do_nothing

    def _fill_function(self, function: types.FunctionType) -> Iterator[_Call]:
        """Yield the calls that give an empty function its globals, closure, defaults and annotations."""
        namespace = self.namespaces.of_globals(function.__globals__)
        if id(function) in self._filled or self._is_pickled_by_name(function) or _is_singledispatch(function):
            return
        self._filled.add(id(function))
        names = []
        if not namespace.is_library:
            names = self.reachable.add_function(function, namespace)
        atoms: list[_Call] = []
        constants_and_code: list[_Call] = []
        data: list[_Call] = []
        for owner, name in names:
            value = owner.variables.get(name)
            if type(value) in ATOMS:
                atoms.append(self._bind(owner, name))
            elif is_constant(value) or issubclass(type(value), CODE_TYPES):
                constants_and_code.append(self._bind(owner, name))
            else:
                data.append(self._bind(owner, name))
        yield from atoms
        yield from constants_and_code
        for _, cell in filled_cells(function):
            yield _call(setattr, cell, "cell_contents", cell.cell_contents)
        yield _call(rebuild.set_fields, function, {name: getattr(function, name) for name in _FUNCTION_FIELDS})
        yield from data
        yield from self._annotate(function, namespace)
        yield from self._bind_to_its_name(function, namespace)

    def _reduce_cached_function(self, cached: Any) -> Any:
        """Reduce a function under `functools.cache` or `lru_cache`. The worker's starts with an empty cache."""
        if hasattr(cached, "__qualname__") and self.namespaces.is_library_definition(cached):
            return NotImplemented
        self.has_memoized_results |= cached.cache_info().currsize > 0
        state = {name: value for name, value in vars(cached).items() if name != "cache_parameters"}
        return rebuild.new_cached_function, (cached.__wrapped__, cached.cache_parameters()), state

    # Annotations.

    def _annotate(self, definition: type | types.FunctionType, namespace: Namespace | None) -> Iterator[_Call]:
        """Yield the calls that set annotations. One that cannot be pickled goes as its repr, and fails no job."""
        annotations = definitions.annotations_of(definition)
        if not annotations:
            return
        sendable = {name: hint if self._trials.can_pickle(hint) else repr(hint) for name, hint in annotations.items()}
        yield _call(rebuild.set_attribute, definition, "__annotations__", sendable)
        if namespace is None or namespace.is_library or namespace.is_importable:
            return  # the worker's import makes the globals that annotations name in strings
        from .type_hints import globals_named_by

        names = globals_named_by(annotations.values(), namespace.variables)
        if not definitions.is_struct(definition):
            self.reachable.add_optional_globals(namespace, names)
            return
        for name in names:
            yield self._bind(namespace, name)
        # A decoder reads these as soon as it is unpickled, which may be while the class's own name is being bound.
        for name in names:
            if isinstance(namespace.variables[name], type):
                yield _call(rebuild.set_global, None, namespace, name, namespace.variables[name])

    def _annotate_struct(self, cls: type, namespace: Namespace | None) -> list[_Call]:
        """Return the calls that annotate a `msgspec.Struct`.

        A field's class may have a method that uses a decoder of this Struct. Such decoders wait until the outermost
        Struct has its annotations.
        """
        calls = list(self._annotate(cls, namespace))
        if self._waiting_decoders is None:
            self._waiting_decoders = []
            calls.append(_calls(self._take_waiting_decoders))
        return calls

    def _take_waiting_decoders(self) -> list[_Call]:
        waiting = self._waiting_decoders or []
        self._waiting_decoders = None
        return waiting

    # Classes.

    def _reduce_class(self, cls: type) -> Any:
        if cls in _BUILTIN_TYPE_NAMES and cls.__module__ == "builtins":
            return getattr, (_call(rebuild.import_library, "types"), _BUILTIN_TYPE_NAMES[cls])
        if self.namespaces.is_library_definition(cls) or not is_python_made(cls):
            return NotImplemented
        number = self._number(cls, self.classes)
        path = self.locator.path_of_class(cls)
        library = None
        if path:
            library = definitions.library_of_metaclass(cls, self.namespaces.is_user_class)
        can_build = library is None
        skeleton = definitions.skeleton_of(cls, self.namespaces.is_user_class, can_build=can_build)
        fill = _calls(partial(self._fill_class, cls, library))
        return Rebuilder.define_class, (number, path, skeleton, can_build), fill, None, None, rebuild.do_nothing

    def _is_generated_method(self, attribute: object) -> bool:
        """Return whether an attribute is a function that was compiled at run time, outside any module."""
        function = definitions.function_in(attribute)
        return function is not None and not self.namespaces.of_globals(function.__globals__).is_in_sys_modules

    def _fill_class(self, cls: type, library: str | None) -> Iterator[_Call]:
        """Yield the calls that give a class the caller's attributes. `library` is the package that built it, if any."""
        if id(cls) in self._filled:
            return
        self._filled.add(id(cls))
        attributes = definitions.attributes_of(cls, library)
        namespace = self.namespaces.by_name(cls.__module__)
        methods = {}
        for name, value in list(attributes.items()):
            if library and self._is_generated_method(value):
                del attributes[name]
                if namespace is not None:  # it may wrap a method of the user's, which we cannot see
                    self.reachable.add_whole_namespace(namespace)
            elif function := definitions.function_in(value):
                methods[name] = function
        self._methods.update(map(id, methods.values()))

        yield _call(rebuild.prune, cls, sorted(definitions.allowed_attributes(cls)))
        if library is None and definitions.is_struct(cls):
            yield _calls(partial(self._annotate_struct, cls, namespace))
        elif library is None:
            yield from self._annotate(cls, namespace)
        # Filling a method may load an instance, so the class first gets its methods, special names and constants.
        early = methods | {
            name: value for name, value in attributes.items() if name.startswith("__") or is_constant(value)
        }
        for name in early:
            yield _call(rebuild.set_attribute, cls, name, attributes[name])
        for name in sorted(methods, key=lambda name: not name.startswith("__")):
            yield _calls(partial(self._fill_function, methods[name]))
        for name, value in attributes.items():
            if name not in early:
                yield _call(rebuild.set_attribute, cls, name, value)
        for member, fields in definitions.enum_member_fields(cls):
            yield _call(rebuild.set_fields, member, fields)
        for subclass in definitions.virtual_subclasses(cls):
            yield _call(rebuild.register_subclass, cls, subclass)
        yield from self._bind_to_its_name(cls, namespace)

    # Data.

    def _keeps_in_band(self, buffer: pickle.PickleBuffer) -> bool:
        """Return whether a buffer stays inside the pickle. Others are listed, to be written where workers map them."""
        if id(buffer) not in self._arrays and buffer.raw().nbytes < _SMALLEST_MAPPED_BYTES:
            return True
        self.buffers.append(self._arrays.pop(id(buffer), buffer))
        return False

    def _learn_traits(self, kind: type) -> _TypeTraits:
        is_user_class = self.namespaces.is_user_class(kind)
        base = instances.plain_base(kind)
        namespace = self.namespaces.by_name(kind.__module__)
        self._traits[kind] = _TypeTraits(
            is_user_class=is_user_class,
            is_sent_in_parts=is_user_class or is_container(kind),
            is_rng=rng.is_generator(kind),
            may_have_counterpart=is_user_class and namespace is not None and namespace.is_importable,
            base=base,
            defeats_pickle=base is not object or instances.defines(kind, "__getattr__", "__getstate__", "__hash__"),
        )
        return self._traits[kind]

    def _reduce_data(self, value: Any) -> Any:
        kind = type(value)
        traits = self._traits.get(kind) or self._learn_traits(kind)
        if traits.is_rng:
            self.generators.append(value)
        if (traits.is_user_class or kind is object) and is_sentinel(value):
            return self._reduce_sentinel(value, traits)
        if traits.is_user_class:
            return self._reduce_user_instance(value, traits)
        if not traits.is_sent_in_parts and (constant := self._reducer.find_library_constant(value)):
            return _reduce_library_constant(*constant)
        if kind is ClassTable:
            for name in sorted(value.modules):
                self.reachable.add_import(name)
        elif id(value) in self._inner_locks:
            return self._reduce_inner_lock(value)
        elif arrays.is_raw_array(value) and value.nbytes >= _SMALLEST_MAPPED_BYTES and not arrays.reduce_memmap(value):
            token = pickle.PickleBuffer(bytearray() if value.flags.writeable else b"")
            self._arrays[id(token)] = value
            return arrays.from_buffer, (token, value.shape, value.dtype, arrays.order_of(value))
        elif kind in LOCK_FACTORIES:
            return self._reduce_unpicklable(value, "a lock belongs to one process")
        elif not traits.is_sent_in_parts and gc.is_tracked(value):
            return self._reduce_library_instance(value, traits)
        return self._reduce_normally(value)

    def _reduce_normally(self, value: object) -> Any:
        """Reduce a value in the way that its class defines, or as unpicklable if that fails."""
        try:
            return self._reducer.reduce(value)
        except RecursionError:
            raise
        except Exception as error:
            return self._reduce_unpicklable(value, str(error))

    def _reduce_sentinel(self, value: object, traits: _TypeTraits) -> Reduction:
        """Reduce an object that has nothing but its identity. It gets a number, by which pairs can refer to it."""
        number = self._number(value, self.sentinels)
        if traits.is_user_class:
            path = None
            if traits.may_have_counterpart:
                path = self.locator.path_of_named_instance(value)
            reduction = self._reduce_by_fields(value, object, path)
        elif constant := self._reducer.find_library_constant(value):
            reduction = _reduce_library_constant(*constant)
        else:
            reduction = object, ()
        function, arguments, *rest = reduction
        return Rebuilder.sentinel, (number, _call(function, *arguments)), *rest

    def _reduce_user_instance(self, value: object, traits: _TypeTraits) -> Any:
        kind = type(value)
        path = None
        if traits.may_have_counterpart:
            path = self.locator.path_of_named_instance(value)
        # A class with a `base` has no __setstate__, so whatever its __getstate__ leaves out would be lost.
        # That method is therefore obeyed only if the fields cannot all be pickled.
        if (
            traits.base is not None
            and (path or traits.defeats_pickle or self.is_flat)
            and (not instances.defines(kind, "__getstate__") or self._trials.can_pickle(instances.fields_of(value)))
        ):
            return self._reduce_by_fields(value, traits.base, path)
        reduction = self._reduce_normally(value)
        if path and _only_sets_state(kind, reduction):
            state = None
            if len(reduction) > 2:
                state = reduction[2]
            arguments = self._number_counterpart(path), kind, object
            return Rebuilder.instance, arguments, state, None, None, instances.restore_state
        return reduction

    def _number_counterpart(self, path: ObjectPath | None) -> int | None:
        if path is None:
            return None
        self.counterparts.append(path)
        return len(self.counterparts) - 1

    def _reduce_by_fields(self, value: object, base: type, path: ObjectPath | None) -> Reduction:
        """Reduce an instance to its fields and items. If it has a counterpart at `path`, that one receives them."""
        fields = instances.fields_of(value)
        new_arguments = instances.new_arguments(value, base)
        early = {name: field for name, field in fields.items() if is_constant(field)}
        late = {name: field for name, field in fields.items() if name not in early}
        begin = _call(instances.begin_fill, value, early, list(fields))
        finish = _call(instances.finish_fill, value, late, base, instances.items_of(value, base))
        fill: tuple[_Call, ...] = begin, finish
        if self.is_flat:
            self._postponed.append(finish)
            fill = (begin,)
        counterpart = None if new_arguments else self._number_counterpart(path)  # an immutable one cannot be refilled
        arguments = counterpart, type(value), base, *new_arguments
        return Rebuilder.instance, arguments, fill, None, None, rebuild.do_nothing

    def _reduce_library_instance(self, value: object, traits: _TypeTraits) -> Any:
        """Reduce an instance of a library's class. One that holds locks, such as a queue, fills its counterpart."""
        try:
            locks = self._trials.locks_in(value)
        except RecursionError:
            raise
        except Exception as error:
            return self._reduce_unpicklable(value, str(error))
        if not locks:
            return self._reduce_normally(value)
        path = self._field_paths.get(id(value)) or self.locator.path_in_user_modules(value)
        if path is None and not self._inner_locks.issuperset(map(id, locks)):
            return self._reduce_unpicklable(value, "it holds a lock")
        self._inner_locks.update(map(id, locks))
        if path is None or traits.base is None or instances.defines(type(value), "__getstate__"):
            return self._reduce_normally(value)
        for name, field in instances.fields_of(value).items():
            self._field_paths[id(field)] = ObjectPath(path.module, (*path.steps, ("attribute", name)))
        return self._reduce_by_fields(value, traits.base, path)

    def _reduce_inner_lock(self, lock: object) -> Reduction:
        """Reduce a library object's lock to its counterpart, on which threads may be waiting, or else to a new lock."""
        path = self._field_paths.get(id(lock)) or self.locator.path_in_user_modules(lock)
        arguments: tuple[object, ...] = ()
        if type(lock) is threading.Condition:
            arguments = (vars(lock)["_lock"],)
        return Rebuilder.lock, (self._number_counterpart(path), LOCK_FACTORIES[type(lock)], *arguments)

    def _reduce_unpicklable(self, value: object, reason: str) -> Reduction:
        """Reduce a value to a worker object, which gets those of the value's public attributes that can be pickled.

        If no module holds the value, raise UnsendableError, or send a placeholder if the job may never use the value.
        """
        if self._skips_unpicklable:
            return rebuild.do_nothing, ()
        path = self.locator.path_in_user_modules(value) or self.locator.path_in_libraries(value)
        is_required = self.reachable.is_required
        if path is None and is_required:
            raise UnsendableError(value, reason)
        if path is None:
            message = f"a {type(value).__name__} of the caller's cannot be sent to workers: {reason}"
            return unpicklable.Missing, (message,)
        self.unpicklable.append(value)
        self.worker_objects.append(WorkerObject(path, unpicklable.describe(value), reason, is_required))
        namespace = self.namespaces.by_name(path.module)
        if namespace and type(value) not in LOCK_FACTORIES:
            self.reachable.add_whole_namespace(namespace)  # the value may hold callbacks, which we cannot see
        attributes = unpicklable.public_attributes(value)
        state = {name: attribute for name, attribute in attributes.items() if self._trials.can_pickle(attribute)}
        number = len(self.worker_objects) - 1
        return Rebuilder.worker_object, (number,), state or None, None, None, unpicklable.set_public_attributes


def _is_singledispatch(function: types.FunctionType) -> bool:
    return function.__code__.co_qualname == "singledispatch.<locals>.wrapper"


def _reduce_library_constant(module: str, name: str) -> Reduction:
    return getattr, (_call(rebuild.import_library, module), name)


def _only_sets_state(kind: type, reduction: Reduction) -> bool:
    """Return whether a reduction only makes a bare object and calls `__setstate__`, so a counterpart would do too."""
    return (
        reduction[:2] == (copyreg.__newobj__, (kind,))  # type: ignore[attr-defined]
        and hasattr(kind, "__setstate__")
        and all(items is None for items in reduction[3:5])
        and not instances.defines(kind, "__new__")
        and instances.builtin_base(kind) is object
    )
