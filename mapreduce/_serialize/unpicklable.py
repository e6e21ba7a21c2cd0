"""Let a worker use its own object in place of one that cannot be pickled, such as a lock or a connection.

The caller sends the object's path in a module, and a description of it. The worker follows the path in its own import
of that module, and accepts the object there only if it has the same description.
"""

import contextvars
import io
import os
import threading
import types
from collections.abc import Collection, Iterable
from contextlib import suppress
from typing import Any, NamedTuple, NoReturn

from ..errors import TaskError
from .object_paths import PATH_ERRORS, ObjectPath

ADVICE = "Make it in `setup`, and get it from context().state"
LOCK_FACTORIES: dict[type, Any] = {
    type(make()): make for make in (threading.Lock, threading.RLock, threading.Condition)
}
_SETTABLE_DESCRIPTORS = (property, types.GetSetDescriptorType, types.MemberDescriptorType)


class UnsendableError(Exception):
    """Reports a value that the job needs, that cannot be pickled, and that no module holds."""

    def __init__(self, value: object, reason: str) -> None:
        super().__init__(reason)
        self.value = value


class Missing:
    """Stands in for a value that could not be sent and that the job may never use. Any use of it raises TaskError."""

    _message: str

    def __init__(self, message: str) -> None:
        object.__setattr__(self, "_message", message)

    def _refuse(self, *arguments: object, **named: object) -> NoReturn:
        _refuse_job(self._message)

    __getattr__ = __setattr__ = __call__ = __bool__ = __enter__ = __exit__ = __iter__ = __next__ = _refuse
    __len__ = __getitem__ = __setitem__ = __contains__ = __str__ = __repr__ = __eq__ = __reduce_ex__ = _refuse
    __hash__ = object.__hash__


def _refuse_job(message: str) -> NoReturn:
    raise TaskError(f"{message}. {ADVICE}")


class WorkerObject(NamedTuple):
    """Identifies an object that cannot be pickled, and of which a worker's import should have made its own."""

    path: ObjectPath
    description: str  # from `describe`
    reason: str  # why it cannot be pickled
    is_required: bool  # or else the job only might use it

    def is_lock(self) -> bool:
        """Return whether it is one of the locks of `threading`, which hold no data."""
        return any(self.description == kind.__qualname__ for kind in LOCK_FACTORIES)

    def mismatch_message(self, instead: str) -> str:
        """Return the message for a worker that has something else at the path."""
        return f"{self.path}, a {self.description}, cannot be sent to workers ({self.reason}), and {instead}"


class LateObjects:
    """Holds the worker objects that are None after the import, and that the job's own functions will create."""

    def __init__(self) -> None:
        self.unchecked: list[WorkerObject] = []

    def check(self) -> None:
        """Raise TaskError if the job has by now created one that differs from the caller's."""
        still_absent = []
        for wanted in self.unchecked:
            value = wanted.path.find()
            if value is None:
                still_absent.append(wanted)
                continue
            description = describe(value)
            if description != wanted.description:
                _refuse_job(wanted.mismatch_message(f"the job puts a {description} there"))
        self.unchecked = still_absent


class WorkerObjects:
    """Finds a bundle's worker objects in the modules that this process has imported."""

    def __init__(self, wanted: Iterable[WorkerObject], assigned_globals: Collection[tuple[str, str]]) -> None:
        """`assigned_globals` has the module and name of each global that the job's functions assign."""
        self.holders: dict[int, object] = {}
        self.late_objects = LateObjects()
        self._values: list[object] = []
        self._refusals: dict[int, str] = {}  # by number, for required objects that are not there
        for entry in wanted:
            self._add(entry, is_assigned=(entry.path.module, entry.path.steps[0][1]) in assigned_globals)

    def get(self, number: int) -> object:
        """Return an object, or a placeholder if it is not there. Raise TaskError if the job requires it."""
        if number in self._refusals:
            _refuse_job(self._refusals[number])
        return self._values[number]

    def _add(self, wanted: WorkerObject, is_assigned: bool) -> None:
        actual = "nothing"
        with suppress(*PATH_ERRORS):
            *holders, value = wanted.path.follow()
            # Once the caller's copy has replaced a holder, its __del__ could close what is still in use.
            self.holders.update((id(holder), holder) for holder in holders if hasattr(type(holder), "__del__"))
            if is_assigned and value is None and len(wanted.path.steps) == 1:
                self.late_objects.unchecked.append(wanted)
                self._values.append(None)
                return
            if type(value) is not Missing:
                description = describe(value)
                if description == wanted.description:
                    self._values.append(value)
                    return
                actual = "None" if value is None else f"a {description}"
        message = wanted.mismatch_message(f"importing {wanted.path.module} puts {actual} there")
        if wanted.is_required:
            self._refusals[len(self._values)] = message
        self._values.append(Missing(message))


def describe(value: Any) -> str:
    """Return a text that a worker's own object must share with the caller's in order to stand in for it."""
    from . import databases

    kind = type(value)
    detail = databases.describe(value)
    with suppress(Exception):
        if isinstance(value, io.IOBase) and getattr(value, "mode", "") == "rb":
            detail = f" of {os.path.basename(value.name)}"  # type: ignore[attr-defined]
        elif hasattr(kind, "hexdigest") and hasattr(kind, "copy"):
            import hashlib

            detail = f" in state {hashlib.sha256(value.copy().digest()).hexdigest()[:8]}"
    return kind.__qualname__ + detail


def public_attributes(value: object) -> dict[str, Any]:
    """Return the attributes that a program may have set on an object. For a ContextVar, that is its value."""
    if type(value) is contextvars.ContextVar:
        if value in contextvars.copy_context():
            return {"value": value.get()}
        return {}
    variables = getattr(value, "__dict__", None)
    attributes = dict(variables) if type(variables) is dict else {}
    for base in type(value).__mro__:
        for name, descriptor in vars(base).items():
            is_settable = isinstance(descriptor, _SETTABLE_DESCRIPTORS) and getattr(descriptor, "fset", True)
            if is_settable and not name.startswith("_"):
                with suppress(Exception):
                    attributes[name] = getattr(value, name)
    return {name: attribute for name, attribute in attributes.items() if not name.startswith("_")}


def set_public_attributes(value: object, attributes: dict[str, Any]) -> None:
    """Give a worker object the caller's `public_attributes`, where they differ and can be set."""
    if type(value) is contextvars.ContextVar:
        value.set(attributes["value"])
    elif value is not None and type(value) is not Missing:
        for name, attribute in attributes.items():
            with suppress(Exception):
                if bool(getattr(value, name) == attribute):
                    continue
            with suppress(AttributeError, TypeError):  # compiled classes do not say which are read-only
                setattr(value, name, attribute)
