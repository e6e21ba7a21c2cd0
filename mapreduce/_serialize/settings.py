"""Carry the process-wide settings of Python and of common libraries from the caller to workers.

Applying settings also resets those that the caller has left alone, so that a pool's job inherits none from the last.
"""

import _locale
import os
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from importlib import import_module
from typing import Any, NamedTuple

from .import_hooks import around_imports

_LOCALE_CATEGORIES = _locale.LC_CTYPE, _locale.LC_COLLATE, _locale.LC_MONETARY, _locale.LC_NUMERIC, _locale.LC_TIME
_DIALECT_FIELDS = [
    "delimiter",
    "quotechar",
    "escapechar",
    "doublequote",
    "skipinitialspace",
    "lineterminator",
    "quoting",
    "strict",
]
_STANDARD_DIALECTS = {"excel": "excel", "excel-tab": "excel_tab", "unix": "unix_dialect"}
_DECIMAL_DEFAULTS = {
    "prec": 28,
    "rounding": "ROUND_HALF_EVEN",
    "Emin": -999999,
    "Emax": 999999,
    "capitals": 1,
    "clamp": 0,
}
_DECIMAL_TRAPS = ["DivisionByZero", "InvalidOperation", "Overflow"]

Settings = dict[str, Any]


class _Setting(NamedTuple):
    """Says how to read and write one setting. `get` and `set` take the imported module first."""

    module: str  # if this has not been imported, the setting has its default
    get: Callable[[Any], Any]
    set: Callable[[Any, Any], object]
    default: Any = None  # what `get` gives in a fresh process; None for a module that is always imported
    is_slow_to_import: bool = False  # if so, the setting is applied only when the job imports the module
    affects_answers: bool = False  # if so, it is part of cache keys


def _get_decimal(decimal: Any) -> tuple[dict[str, Any], list[str]]:
    context = decimal.getcontext()
    traps = sorted(signal.__name__ for signal, trapped in context.traps.items() if trapped)
    return {name: getattr(context, name) for name in _DECIMAL_DEFAULTS}, traps


def _set_decimal(decimal: Any, value: tuple[dict[str, Any], list[str]]) -> None:
    fields, traps = value
    decimal.setcontext(decimal.Context(**fields, traps=[getattr(decimal, name) for name in traps]))


def _get_locale(locale: Any) -> list[str]:
    return [locale.setlocale(category) for category in _LOCALE_CATEGORIES]


def _set_locale(locale: Any, names: list[str]) -> None:
    with suppress(locale.Error):  # Python sets this one unasked, and a cluster's machine may lack it
        locale.setlocale(_LOCALE_CATEGORIES[0], names[0])
    for category, name in zip(_LOCALE_CATEGORIES[1:], names[1:], strict=True):
        locale.setlocale(category, name)


def _get_dialects(csv: Any) -> dict[str, dict[str, Any]]:
    """Return the dialects that were added or changed."""

    def fields_of(dialect: object) -> dict[str, Any]:
        return {field: getattr(dialect, field, False) for field in _DIALECT_FIELDS}

    dialects = {name: fields_of(csv.get_dialect(name)) for name in csv.list_dialects()}
    standard = {name: fields_of(getattr(csv, dialect)) for name, dialect in _STANDARD_DIALECTS.items()}
    return {name: fields for name, fields in dialects.items() if fields != standard.get(name)}


def _set_dialects(csv: Any, dialects: dict[str, dict[str, Any]]) -> None:
    for name in csv.list_dialects():
        csv.unregister_dialect(name)
    for name, dialect in _STANDARD_DIALECTS.items():
        csv.register_dialect(name, getattr(csv, dialect))
    for name, fields in dialects.items():
        csv.register_dialect(name, **fields)


class _CategoryByName(type):
    """Stands for a warning class by its name, so that a filter does not make workers import its package."""

    def __subclasscheck__(cls, other: type) -> bool:
        return any(_name_of(base) == _name_of(cls) for base in other.__mro__)


def _name_of(cls: type) -> tuple[str, str]:
    return cls.__module__, cls.__qualname__


def _get_warning_filters(_: object) -> list[tuple[object, ...]]:
    """Return the filters, with one category in each, given by its name."""
    filters: list[tuple[object, ...]] = []
    for action, text, categories, *where in warnings.filters:
        if not isinstance(categories, tuple):
            categories = (categories,)
        filters += [(action, text, _name_of(category), *where) for category in categories]
    return filters


def _set_warning_filters(_: object, filters: Any) -> None:
    warnings.resetwarnings()  # which also makes Python forget what it has decided under the old ones
    for action, text, (module, name), *where in filters:
        kind = _CategoryByName(name, (Warning,), {"__module__": module, "__qualname__": name})
        warnings.filters.append((action, text, kind, *where))  # type: ignore[attr-defined]


def _get_log_levels(logging: Any) -> tuple[dict[str, int], int]:
    """Return the level of each logger that has one, and the level that `logging.disable` has set."""
    loggers = list(logging.root.manager.loggerDict.items())
    named = {name: logger.level for name, logger in loggers if isinstance(logger, logging.Logger) and logger.level}
    return {"": logging.root.level, **named}, logging.root.manager.disable


def _set_log_levels(logging: Any, value: tuple[dict[str, int], int]) -> None:
    levels, disabled = value
    for name in _get_log_levels(logging)[0].keys() | levels.keys():
        logging.getLogger(name).setLevel(levels.get(name, logging.NOTSET))
    logging.disable(disabled)


def _get_umask(_: object) -> int:
    mask = os.umask(0o077)  # it can only be read by setting it
    os.umask(mask)
    return mask


def _get_mime_types(mimetypes: Any) -> dict[str, str]:
    if mimetypes.inited:
        return dict(mimetypes.types_map)
    return {}


def _set_mime_types(mimetypes: Any, types: dict[str, str]) -> None:
    if _get_mime_types(mimetypes) != types:
        mimetypes._db = None  # or `init` would keep what was added
        mimetypes.init()
        for extension, kind in types.items() - mimetypes.types_map.items():
            mimetypes.add_type(kind, extension)


def _with_accessors(
    module: str, getter: str, setter: str, default: Any = None, affects_answers: bool = False
) -> _Setting:
    """Return a setting that a module reads and writes with the two functions of these names."""
    return _Setting(
        module,
        lambda imported: getattr(imported, getter)(),
        lambda imported, value: getattr(imported, setter)(value),
        default,
        affects_answers=affects_answers,
    )


def _of_library(module: str, name: str) -> _Setting:
    """Return a setting from `library_settings`, which is imported only once the library has been."""

    def get(library: Any) -> object:
        from .library_settings import ACCESSORS

        getter, _ = ACCESSORS[name]
        return getter(library)

    def set(library: Any, changes: dict[str, Any]) -> None:
        from .library_settings import ACCESSORS

        _, setter = ACCESSORS[name]
        setter(library, changes)

    # NumPy's are context variables, which must be set before a concurrent map copies its context.
    return _Setting(module, get, set, default={}, is_slow_to_import=module != "numpy", affects_answers=True)


_SETTINGS = {
    "decimal": _Setting(
        "decimal", _get_decimal, _set_decimal, (_DECIMAL_DEFAULTS, _DECIMAL_TRAPS), affects_answers=True
    ),
    "locale": _Setting("_locale", _get_locale, _set_locale, affects_answers=True),
    "csv limit": _with_accessors("_csv", "field_size_limit", "field_size_limit", 128 << 10),
    "csv dialects": _Setting("csv", _get_dialects, _set_dialects, {}, affects_answers=True),
    "warnings": _Setting("warnings", _get_warning_filters, _set_warning_filters),
    "logging": _Setting("logging", _get_log_levels, _set_log_levels, ({"": 30}, 0)),
    "recursion": _with_accessors("sys", "getrecursionlimit", "setrecursionlimit"),
    "int digits": _with_accessors("sys", "get_int_max_str_digits", "set_int_max_str_digits", affects_answers=True),
    "timeout": _with_accessors("_socket", "getdefaulttimeout", "setdefaulttimeout"),
    "umask": _Setting("os", _get_umask, lambda os, mask: os.umask(mask)),
    "types": _Setting("mimetypes", _get_mime_types, _set_mime_types, {}),
    "the first weekday": _with_accessors("calendar", "firstweekday", "setfirstweekday", 0, affects_answers=True),
    "numpy errors": _of_library("numpy", "numpy errors"),
    "numpy printing": _of_library("numpy", "numpy printing"),
    "pandas": _of_library("pandas", "pandas"),
    "sklearn": _of_library("sklearn", "sklearn"),
    "torch": _of_library("torch", "torch"),
}


def _is_imported(module: str) -> bool:
    """Return whether a module's import has finished."""
    spec = getattr(sys.modules.get(module), "__spec__", None)
    return spec is not None and not getattr(spec, "_initializing", False)


def capture() -> Settings:
    """Return this process's settings. A module that has not been imported has its defaults."""
    values = {}
    for name, setting in _SETTINGS.items():
        if _is_imported(setting.module):
            values[name] = setting.get(sys.modules[setting.module])
        else:
            values[name] = setting.default
    return values


def affecting_answers() -> dict[str, Any]:
    """Return the part of this process's state that belongs in a cache key, keyed by the phrases for a miss reason."""
    current = capture()
    chosen = {f"the setting of {name}": current[name] for name, setting in _SETTINGS.items() if setting.affects_answers}
    return chosen | {
        "a warning filter": [entry for entry in current["warnings"] if entry[0] == "error"],
        "the time zone": (time.tzname, time.timezone, os.environ.get("TZ")),
        "a flag of Python": (sys.flags.optimize, sys.flags.utf8_mode),
        "the working directory": os.getcwd(),
    }


def apply(settings: Settings) -> AbstractContextManager[None]:
    """Give this process the settings. Inside the returned block, slow libraries get theirs as they are imported."""
    deferred: dict[str, str] = {}  # a setting's name by its module
    for name, value in settings.items():
        setting = _SETTINGS[name]
        if _is_imported(setting.module):
            setting.set(sys.modules[setting.module], value)
        elif value != setting.default and setting.is_slow_to_import:
            deferred[setting.module] = name
        elif value != setting.default:
            setting.set(import_module(setting.module), value)

    @contextmanager
    def setting_afterwards(module: str, namespace: dict[str, Any]) -> Iterator[None]:
        yield
        if name := deferred.get(module):
            _SETTINGS[name].set(sys.modules[module], settings[name])

    if deferred:
        return around_imports(setting_afterwards)
    return nullcontext()
