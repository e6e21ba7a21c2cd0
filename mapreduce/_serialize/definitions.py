"""Which parts of a class or function travel."""

import abc
import enum
import functools
import sys
import types
from collections.abc import Callable
from typing import Any

from . import structs
from .module_origins import globals_of
from .rebuild import ClassOutline

# What Python makes for each class, or the outline has given it.
_MADE = frozenset(
    [
        "__dict__",
        "__weakref__",
        "__module__",
        "__slots__",
        "__orig_bases__",
        "__slotnames__",
        "__firstlineno__",
        "__static_attributes__",
        "__annotations__",
        "__annotations_cache__",
        "__annotate_func__",
        "_abc_impl",
        "__msgspec_cache__",
    ]
)
_METHODS = (types.FunctionType, staticmethod, classmethod, property, functools.cached_property)


def _members(cls: Any) -> dict[str, Any] | None:
    return dict(cls.__members__) if issubclass(cls, enum.Enum) else None


def outline_of(cls: type, is_users: Callable[[type], bool], can_build: bool) -> ClassOutline:
    members = _members(cls)
    return ClassOutline(
        metaclass=type(cls),
        name=cls.__name__,
        bases=cls.__bases__,
        body={"__module__": cls.__module__, "__qualname__": cls.__qualname__}
        | {name: vars(cls)[name] for name in ("__slots__", "__orig_bases__") if name in vars(cls)},
        members=None if members is None else {name: member._value_ for name, member in members.items()},
        boundary=vars(cls).get("_boundary_"),
        hooked=[base for base in cls.__mro__[1:] if "__init_subclass__" in vars(base) and is_users(base)],
        struct=structs.definition_of(cls, list(annotations_of(cls))) if can_build and structs.is_struct(cls) else None,
    )


def library_of_metaclass(cls: type, is_users: Callable[[type], bool]) -> str | None:
    """The package that built this class, as pydantic and SQLAlchemy build models."""
    maker = next(metaclass for metaclass in type(cls).__mro__ if not is_users(metaclass))
    package = maker.__module__.partition(".")[0]
    return None if package in sys.stdlib_module_names else package


def attributes_of(cls: type, library: str | None) -> dict[str, Any]:
    """What `library` keeps on a class refers to that very class, so a worker's import has made its own."""
    members = _members(cls)
    travelling = {}
    for name, value in vars(cls).items():
        if name in _MADE or (isinstance(value, types.MemberDescriptorType) and value.__objclass__ is cls):
            continue
        if members is not None and (name in members or (_is_sunder(name) and not isinstance(value, _METHODS))):
            continue
        made_by_library = name.startswith("_") or type(value).__module__.partition(".")[0] == library
        if not (library and made_by_library) or isinstance(value, _METHODS):
            travelling[name] = value
    return travelling


def _is_sunder(name: str) -> bool:
    return name.startswith("_") and name.endswith("_") and not name.startswith("__")


def function_in(attribute: Any) -> types.FunctionType | None:
    inner = attribute.__func__ if type(attribute) in (staticmethod, classmethod) else attribute
    return inner if type(inner) is types.FunctionType else None


def members_of(cls: type) -> list[tuple[Any, dict[str, Any]]]:
    """An Enum's members, which are pickled by name, with their own attributes."""
    members = (_members(cls) or {}).values()
    found = ((m, {k: v for k, v in globals_of(m).items() if not k.endswith("_") or k[0] != "_"}) for m in members)
    return [(member, attributes) for member, attributes in found if attributes]


def virtual_subclasses(cls: type) -> list[type]:
    references = abc._get_dump(cls)[0] if isinstance(cls, abc.ABCMeta) else ()  # type: ignore[attr-defined]
    return sorted(filter(None, (reference() for reference in references)), key=repr)


def annotations_of(definition: Any) -> dict[str, Any]:
    if sys.version_info < (3, 14):
        own = vars(definition).get("__annotations__") if isinstance(definition, type) else definition.__annotations__
        return own if isinstance(own, dict) else {}
    else:
        import annotationlib

        try:
            return annotationlib.get_annotations(definition)
        except Exception:  # they are evaluated only now, and may name what is imported under TYPE_CHECKING
            return annotationlib.get_annotations(definition, format=annotationlib.Format.STRING)


def are_classes(value: Any) -> bool:
    """Whether this is a tuple such as `__bases__`."""
    return type(value) is tuple and all(isinstance(item, type) for item in value)


def lasting_names(cls: type) -> set[str]:
    """The attributes that a worker's copy of the class may have."""
    return {*vars(cls), *_MADE}
