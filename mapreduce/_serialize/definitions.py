"""Choose the parts of a class or function that are sent to workers."""

import abc
import enum
import functools
import sys
import types
from collections.abc import Callable
from typing import Any

from .module_origins import globals_of
from .rebuild import ClassSkeleton

# Attributes that Python makes for each class, or that are sent in its skeleton or as its annotations.
_NEVER_SENT = frozenset(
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
_METHOD_TYPES = (types.FunctionType, staticmethod, classmethod, property, functools.cached_property)


def _enum_members(cls: Any) -> dict[str, Any] | None:
    if issubclass(cls, enum.Enum):
        return dict(cls.__members__)
    return None


def is_struct(definition: object) -> bool:
    """Return whether a definition is a `msgspec.Struct` class, without importing msgspec."""
    return isinstance(definition, getattr(sys.modules.get("msgspec"), "StructMeta", ()))


def is_struct_decoder(value: object) -> bool:
    """Return whether a value is one of msgspec's decoders."""
    return type(value).__name__ == "Decoder" and type(value).__module__ in ("msgspec.json", "msgspec.msgpack")


def skeleton_of(cls: type, is_user_class: Callable[[type], bool], can_build: bool) -> ClassSkeleton:
    """Return what a worker needs to recognise a class, and to create it if it `can_build` it."""
    body = {"__module__": cls.__module__, "__qualname__": cls.__qualname__}
    body |= {name: vars(cls)[name] for name in ("__slots__", "__orig_bases__") if name in vars(cls)}
    members = _enum_members(cls)
    if members is not None:
        members = {name: member._value_ for name, member in members.items()}
    struct = None
    if can_build and is_struct(cls):
        from . import structs

        struct = structs.definition_of(cls, list(annotations_of(cls)))
    return ClassSkeleton(
        metaclass=type(cls),
        name=cls.__name__,
        bases=cls.__bases__,
        body=body,
        enum_members=members,
        flag_boundary=vars(cls).get("_boundary_"),
        hooked_bases=[base for base in cls.__mro__[1:] if "__init_subclass__" in vars(base) and is_user_class(base)],
        struct=struct,
    )


def library_of_metaclass(cls: type, is_user_class: Callable[[type], bool]) -> str | None:
    """Return the third-party package whose metaclass built this class, as pydantic and SQLAlchemy build models."""
    maker = next(metaclass for metaclass in type(cls).__mro__ if not is_user_class(metaclass))
    package = maker.__module__.partition(".")[0]
    if package in sys.stdlib_module_names:
        return None
    return package


def attributes_of(cls: type, library: str | None) -> dict[str, Any]:
    """Return the attributes of a class that are sent.

    What the `library` that built the class keeps on it is left out. That refers to this very class, and a worker's
    import has made its own.
    """
    members = _enum_members(cls)
    attributes = {}
    for name, value in vars(cls).items():
        if name in _NEVER_SENT or (isinstance(value, types.MemberDescriptorType) and value.__objclass__ is cls):
            continue
        if members is not None and (name in members or (_is_sunder(name) and not isinstance(value, _METHOD_TYPES))):
            continue
        made_by_library = name.startswith("_") or type(value).__module__.partition(".")[0] == library
        if not (library and made_by_library) or isinstance(value, _METHOD_TYPES):
            attributes[name] = value
    return attributes


def _is_sunder(name: str) -> bool:
    """Return whether a name is like `_value_`, which Enum reserves."""
    return name.startswith("_") and name.endswith("_") and not name.startswith("__")


def function_in(attribute: Any) -> types.FunctionType | None:
    """Return the function that a class attribute is, or that it wraps as a static or class method."""
    inner = attribute
    if type(attribute) in (staticmethod, classmethod):
        inner = attribute.__func__
    if type(inner) is types.FunctionType:
        return inner
    return None


def enum_member_fields(cls: type) -> list[tuple[object, dict[str, Any]]]:
    """Return the members of an Enum that have attributes of their own, with those. Members are pickled by name."""
    members = []
    for member in (_enum_members(cls) or {}).values():
        fields = globals_of(member).items()
        added = {name: value for name, value in fields if not (name.startswith("_") and name.endswith("_"))}
        if added:
            members.append((member, added))
    return members


def virtual_subclasses(cls: type) -> list[type]:
    """Return the classes that have been registered with an abstract base class, in a repeatable order."""
    if not isinstance(cls, abc.ABCMeta):
        return []
    references = abc._get_dump(cls)[0]  # type: ignore[attr-defined]
    return sorted(filter(None, (reference() for reference in references)), key=repr)


def annotations_of(definition: Any) -> dict[str, Any]:
    """Return the annotations of a function or class, without inherited ones."""
    if sys.version_info < (3, 14):
        if isinstance(definition, type):
            annotations = vars(definition).get("__annotations__")
        else:
            annotations = definition.__annotations__
        if isinstance(annotations, dict):
            return annotations
        return {}
    else:
        import annotationlib

        try:
            return annotationlib.get_annotations(definition)
        except Exception:  # they are evaluated only now, and may name what is imported under TYPE_CHECKING
            return annotationlib.get_annotations(definition, format=annotationlib.Format.STRING)


def allowed_attributes(cls: type) -> set[str]:
    """Return the names of the attributes that a worker's copy of the class may have."""
    return {*vars(cls), *_NEVER_SENT}
