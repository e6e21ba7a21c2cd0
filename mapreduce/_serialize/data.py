"""The walk's part for data: instances, arrays, generators, and what cannot be pickled."""

import copyreg
import gc
import pickle
import threading
from typing import Any, NamedTuple

from .._encoding.class_table import ClassTable
from .._encoding.sentinels import is_sentinel
from . import arrays, instances, rebuild, rng, unpicklable
from .calls import Call, call
from .homes import Homes
from .numbering import Numbering
from .object_paths import ObjectPath, is_plain
from .reachability import Reach
from .rebuild import Rebuilder, WorkerObject
from .reducers import LOCKS, Reducers, Trials, is_holder
from .namespaces import Spaces

_SMALLEST_MAPPED = 4096


class Unsendable(Exception):
    """A value that cannot be pickled, and that no module holds."""

    def __init__(self, value: Any, why: str) -> None:
        super().__init__(why)
        self.value = value


class _Traits(NamedTuple):
    is_users: bool
    is_open: bool  # its parts travel, or do not, one by one
    is_generator: bool
    may_be_imported: bool
    base: type | None  # as `instances.plain_base`
    is_awkward: bool  # pickle's own way to load one may fail, or leave something out


class Data:
    def __init__(self, spaces: Spaces, homes: Homes, reach: Reach, refusing: bool, flat: bool) -> None:
        self._spaces, self._homes, self._reach = spaces, homes, reach
        self._refusing, self._flat = refusing, flat
        self._reducers = Reducers()
        self.trials = Trials(self._reducers, homes.is_users)
        self.buffers: list[Any] = []  # NumPy arrays, and other buffers, in the order that the pickle wants them
        self.generators: list[Any] = []
        self.numbering = Numbering()
        self.sentinels: list[Any] = []
        self.own: list[WorkerObject] = []
        self.unpicklable: list[Any] = []  # the caller's object for each of `own`
        self.twins: list[ObjectPath] = []  # of instances that a worker's import may have made too
        self.put_off: list[Call] = []
        self._traits: dict[type, _Traits] = {}
        self._arrays: dict[int, Any] = {}
        self._inner: dict[int, ObjectPath] = {}  # the attributes of libraries' objects that hold locks
        self._guards: set[int] = set()  # those locks

    def set_aside(self, buffer: pickle.PickleBuffer) -> bool:
        """Returns whether it stays in the pickle."""
        if id(buffer) not in self._arrays and buffer.raw().nbytes < _SMALLEST_MAPPED:
            return True
        self.buffers.append(self._arrays.pop(id(buffer), buffer))
        return False

    def _traits_of(self, kind: type) -> _Traits:
        is_users, base, home = (
            self._homes.is_users(kind),
            instances.plain_base(kind),
            self._spaces.named(kind.__module__),
        )
        self._traits[kind] = _Traits(
            is_users=is_users,
            is_open=is_users or is_holder(kind),
            is_generator=rng.is_generator(kind),
            may_be_imported=is_users and home is not None and home.is_importable,
            base=base,
            is_awkward=base is not object or instances.defines(kind, "__getattr__", "__getstate__", "__hash__"),
        )
        return self._traits[kind]

    def reduce(self, value: Any) -> Any:
        kind = type(value)
        traits = self._traits.get(kind) or self._traits_of(kind)
        if traits.is_generator:
            self.generators.append(value)
        if (traits.is_users or kind is object) and is_sentinel(value):
            return self._sentinel(value, traits)
        if traits.is_users:
            return self._users(value, traits)
        if not traits.is_open and (constant := self._reducers.library_constant(value)):
            return getattr, (call(rebuild.library, constant[0]), constant[1])
        if kind is ClassTable:
            for name in sorted(value.modules):
                self._reach.import_named(name)
        elif id(value) in self._guards:
            return self._guard(value)
        elif arrays.is_plain(value) and value.nbytes >= _SMALLEST_MAPPED and not arrays.reduce_mapped(value):
            token = pickle.PickleBuffer(bytearray() if value.flags.writeable else b"")
            self._arrays[id(token)] = value
            return arrays.from_buffer, (token, value.shape, value.dtype, arrays.order_of(value))
        elif kind in LOCKS:
            return self._own(value, "a lock belongs to one process")
        elif not traits.is_open and gc.is_tracked(value):
            return self._librarys(value, traits)
        return self._by_its_own_way(value)

    def _sentinel(self, value: Any, traits: _Traits) -> tuple[Any, ...]:
        """List an object that has nothing but its identity, so that pairs can cite it by number."""
        if value not in self.numbering:
            self.sentinels.append(value)
        number = self.numbering.number_of(value)
        if traits.is_users:
            place = self._homes.of_instance(value) if traits.may_be_imported else None
            reduced = self._as_it_is(value, object, place)
        elif constant := self._reducers.library_constant(value):
            reduced = getattr, (call(rebuild.library, constant[0]), constant[1])
        else:
            reduced = object, ()
        return Rebuilder.sentinel, (number, call(reduced[0], *reduced[1])), *reduced[2:]

    def _by_its_own_way(self, value: Any) -> Any:
        try:
            return self._reducers.reduce(value)
        except RecursionError:
            raise
        except Exception as error:
            return self._own(value, str(error))

    def _users(self, value: Any, traits: _Traits) -> Any:
        place = self._homes.of_instance(value) if traits.may_be_imported else None
        # Without a __setstate__, what __getstate__ leaves out would be lost; unless it could not have been sent.
        if (
            traits.base is not None
            and (place or traits.is_awkward or self._flat)
            and (not instances.defines(type(value), "__getstate__") or self.trials.passes(instances.fields_of(value)))
        ):
            return self._as_it_is(value, traits.base, place)
        reduced = self._by_its_own_way(value)
        if place and reduced[:2] == (copyreg.__newobj__, (type(value),)) and hasattr(type(value), "__setstate__"):  # type: ignore[attr-defined]
            state, items, entries = (*reduced[2:5], None, None, None)[:3]
            if (
                items is None
                and entries is None
                and not instances.defines(type(value), "__new__")
                and instances.builtin_base(type(value)) is object
            ):
                return (
                    Rebuilder.instance,
                    (self._twin(place), type(value), object),
                    state,
                    None,
                    None,
                    instances.restore,
                )
        return reduced

    def _twin(self, place: ObjectPath | None) -> int | None:
        if place is None:
            return None
        self.twins.append(place)
        return len(self.twins) - 1

    def _as_it_is(self, value: Any, base: type, place: ObjectPath | None) -> tuple[Any, ...]:
        """Where the worker's import has made one too, that one takes the state: a thread or library may hold it."""
        fields, fixed = instances.fields_of(value), instances.fixed_part(value, base)
        early = {name: field for name, field in fields.items() if is_plain(field)}
        late = {name: field for name, field in fields.items() if name not in early}
        filling = [call(instances.begin, value, early, list(fields))]
        (self.put_off if self._flat else filling).append(
            call(instances.fill, value, late, base, instances.items_of(value, base))
        )
        made = Rebuilder.instance, (None if fixed else self._twin(place), type(value), base, *fixed)
        return *made, tuple(filling), None, None, rebuild.nothing

    def _librarys(self, value: Any, traits: _Traits) -> Any:
        try:
            locks = self.trials.locks_in(value)
        except RecursionError:
            raise
        except Exception as error:
            return self._own(value, str(error))
        if not locks:
            return self._by_its_own_way(value)
        place = self._inner.get(id(value)) or self._homes.of_anything(value)
        if place is None and not self._guards.issuperset(map(id, locks)):
            return self._own(value, "it holds a lock")
        self._guards.update(map(id, locks))
        if place is None or traits.base is None or instances.defines(type(value), "__getstate__"):
            return self._by_its_own_way(value)
        for name, field in instances.fields_of(value).items():
            self._inner[id(field)] = ObjectPath(place.module, (*place.steps, ("attribute", name)))
        return self._as_it_is(value, traits.base, place)

    def _guard(self, lock: Any) -> tuple[Any, ...]:
        """The worker's own, on which its threads may be waiting; or else a new one."""
        place = self._inner.get(id(lock)) or self._homes.of_anything(lock)
        arguments = (vars(lock)["_lock"],) if type(lock) is threading.Condition else ()
        return Rebuilder.guard, (self._twin(place), LOCKS[type(lock)], *arguments)

    def _own(self, value: Any, why: str) -> tuple[Any, ...]:
        """Have the worker use its own, with those public attributes of the caller's that can travel."""
        if not self._refusing:
            return rebuild.nothing, ()
        place, needed = self._homes.of_anything(value) or self._homes.in_a_library(value), self._reach.needed
        if place is None and needed:
            raise Unsendable(value, why)
        if place is None:
            return unpicklable.Missing, (f"a {type(value).__name__} of the caller's cannot be sent to workers: {why}",)
        self.unpicklable.append(value)
        self.own.append(WorkerObject(place, unpicklable.describe(value), why, needed))
        if (home := self._spaces.named(place.module)) and type(value) not in LOCKS:
            self._reach.escape(home)  # it may hold callbacks, out of our sight
        public = {name: part for name, part in unpicklable.settable_parts(value).items() if self.trials.passes(part)}
        return Rebuilder.own, (len(self.own) - 1,), public or None, None, None, unpicklable.set_parts
