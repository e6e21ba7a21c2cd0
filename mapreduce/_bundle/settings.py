"""The standard library's process-wide settings, which an answer can depend on."""

import _locale
import os
import sys
import time
import warnings
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from typing import Any, NamedTuple

_CATEGORIES = _locale.LC_CTYPE, _locale.LC_COLLATE, _locale.LC_MONETARY, _locale.LC_NUMERIC, _locale.LC_TIME
_DIALECT = [
    "delimiter",
    "quotechar",
    "escapechar",
    "doublequote",
    "skipinitialspace",
    "lineterminator",
    "quoting",
    "strict",
]
_DECIMAL = ["prec", "rounding", "Emin", "Emax", "capitals", "clamp"]

Settings = dict[str, Any]


class _Setting(NamedTuple):
    module: str  # one that has not been imported has not been changed
    get: Callable[[Any], Any]
    set: Callable[[Any, Any], object]


def _get_decimal(decimal: Any) -> Any:
    context = decimal.getcontext()
    traps = sorted(signal.__name__ for signal, trapped in context.traps.items() if trapped)
    return {name: getattr(context, name) for name in _DECIMAL}, traps


def _set_decimal(decimal: Any, value: Any) -> None:
    decimal.setcontext(decimal.Context(**value[0], traps=[getattr(decimal, name) for name in value[1]]))


def _set_locale(locale: Any, names: list[str]) -> None:
    with suppress(locale.Error):  # Python sets this one unasked, and a cluster's machine may lack it
        locale.setlocale(_CATEGORIES[0], names[0])
    for category, name in zip(_CATEGORIES[1:], names[1:], strict=True):
        locale.setlocale(category, name)


def _get_dialects(csv: Any) -> Any:
    return {name: {f: getattr(csv.get_dialect(name), f) for f in _DIALECT} for name in csv.list_dialects()}


def _set_dialects(csv: Any, dialects: Any) -> None:
    for name, fields in dialects.items():
        csv.register_dialect(name, **fields)


class _Category(type):
    """Stands for a warning class by its name, so that a filter does not make workers import its package."""

    def __subclasscheck__(cls, other: type) -> bool:
        return any(_name_of(base) == _name_of(cls) for base in other.__mro__)


def _name_of(cls: Any) -> tuple[str, str]:
    return cls.__module__, cls.__qualname__


def _get_filters(_: Any) -> Any:
    return [
        (action, text, _name_of(kind), *where)
        for action, text, kinds, *where in warnings.filters
        for kind in (kinds if isinstance(kinds, tuple) else [kinds])
    ]


def _set_filters(_: Any, filters: Any) -> None:
    warnings.resetwarnings()  # which also makes Python forget what it has decided under the old ones
    for action, text, (module, name), *where in filters:
        kind = _Category(name, (Warning,), {"__module__": module, "__qualname__": name})
        warnings.filters.append((action, text, kind, *where))  # type: ignore[attr-defined]


def _get_levels(logging: Any) -> Any:
    loggers = list(logging.root.manager.loggerDict.items())
    named = {name: logger.level for name, logger in loggers if isinstance(logger, logging.Logger) and logger.level}
    return {"": logging.root.level, **named}, logging.root.manager.disable


def _set_levels(logging: Any, value: Any) -> None:
    for name, level in value[0].items():
        logging.getLogger(name).setLevel(level)
    logging.disable(value[1])


def _get_umask(os: Any) -> Any:
    os.umask(mask := os.umask(0o077))  # it can only be read by setting it
    return mask


def _set_types(mimetypes: Any, types: dict[str, str]) -> None:
    for extension, kind in types.items() - mimetypes.types_map.items():
        mimetypes.add_type(kind, extension)


def _pair(module: str, getter: str, setter: str) -> _Setting:
    return _Setting(module, lambda found: getattr(found, getter)(), lambda found, value: getattr(found, setter)(value))


_SETTINGS = {
    "decimal": _Setting("decimal", _get_decimal, _set_decimal),
    "locale": _Setting("_locale", lambda locale: [locale.setlocale(c) for c in _CATEGORIES], _set_locale),
    "csv limit": _pair("_csv", "field_size_limit", "field_size_limit"),
    "csv dialects": _Setting("csv", _get_dialects, _set_dialects),
    "warnings": _Setting("warnings", _get_filters, _set_filters),
    "logging": _Setting("logging", _get_levels, _set_levels),
    "recursion": _pair("sys", "getrecursionlimit", "setrecursionlimit"),
    "digits": _pair("sys", "get_int_max_str_digits", "set_int_max_str_digits"),
    "timeout": _pair("_socket", "getdefaulttimeout", "setdefaulttimeout"),
    "umask": _Setting("os", _get_umask, lambda os, mask: os.umask(mask)),
    "types": _Setting("mimetypes", lambda module: dict(module.types_map) if module.inited else {}, _set_types),
    "weekday": _pair("calendar", "firstweekday", "setfirstweekday"),
}


def capture() -> Settings:
    return {name: it.get(sys.modules[it.module]) for name, it in _SETTINGS.items() if it.module in sys.modules}


def affecting_answers() -> list[Any]:
    chosen = (_SETTINGS[name] for name in ("decimal", "locale", "csv dialects", "digits", "weekday"))
    errors = [it for it in _get_filters(None) if it[0] == "error"]
    process = (
        errors,
        time.tzname,
        time.timezone,
        os.environ.get("TZ"),
        sys.flags.optimize,
        sys.flags.utf8_mode,
        os.getcwd(),
    )
    return [*(setting.get(import_module(setting.module)) for setting in chosen), process]


def apply(settings: Settings) -> None:
    for name, value in settings.items():
        _SETTINGS[name].set(import_module(_SETTINGS[name].module), value)
