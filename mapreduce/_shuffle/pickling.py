"""cloudpickle, taught what scripts commonly hold and it cannot send."""

import functools
import io
import marshal
import sys
import types
from typing import Any

import cloudpickle

CACHED_FUNCTION = type(functools.cache(len))


def _cached(function: Any, parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)


def _dispatching(registry: dict[type, Any]) -> Any:
    dispatcher = functools.singledispatch(registry[object])
    for cls, function in registry.items():
        dispatcher.register(cls, function)
    return dispatcher


def _module_name(obj: Any) -> str | None:
    if isinstance(obj, types.ModuleType):
        return obj.__name__
    name = getattr(obj, "__module__", None) if callable(obj) else None
    return name if isinstance(name, str) else None


def _send_by_value_unless_importable(name: str) -> None:
    """cloudpickle trusts sys.modules, which also holds files loaded by path and multiprocessing's `__mp_main__`."""
    top = name.partition(".")[0]
    path = getattr(sys.modules.get(name), "__dict__", {}).get("__file__")
    if (
        isinstance(path, str)
        and path.endswith(".py")
        and top not in ("__main__", "mapreduce", *sys.stdlib_module_names)
    ):
        finders = [finder for finder in sys.meta_path if hasattr(finder, "find_spec")]
        if not any(finder.find_spec(top, None) for finder in finders):
            cloudpickle.register_pickle_by_value(sys.modules[name])


def codes_in(function: types.FunctionType) -> list[types.CodeType]:
    codes = [function.__code__]
    for code in codes:
        codes += [constant for constant in code.co_consts if isinstance(constant, types.CodeType)]
    return codes


class NeedsModules:
    """Stands for data outside the pickle that names these modules."""

    modules: set[str]


class JobPickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Notes the classes and functions that had to go by value, and what went by name."""

    def __init__(self, file: io.BytesIO | None = None) -> None:
        self.file = io.BytesIO() if file is None else file
        super().__init__(self.file, protocol=5)
        self.classes: list[type] = []
        self.functions: list[types.FunctionType] = []
        self.named: list[Any] = []  # modules, classes and functions that a worker will import
        self.modules: set[str] = set()
        self._checked: set[str] = set()

    def imported_names(self) -> set[str]:
        """The modules that loading or running the job may import by name."""
        import dis

        codes = (code for function in self.functions for code in codes_in(function))
        steps = (step for code in codes for step in dis.get_instructions(code))
        return self.modules | {step.argval for step in steps if step.opname == "IMPORT_NAME"}

    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, types.CodeType):  # cloudpickle drops the file's name, which tracebacks need
            return marshal.loads, (marshal.dumps(obj),)
        if isinstance(obj, functools.cached_property):
            return functools.cached_property, (obj.func,), {"attrname": obj.attrname}
        if isinstance(obj, CACHED_FUNCTION) and (obj.__module__.startswith("__") or "<" in obj.__qualname__):
            return _cached, (obj.__wrapped__, obj.cache_parameters())
        if isinstance(obj, NeedsModules):
            self.modules |= obj.modules
        if (module := _module_name(obj)) and module not in self._checked:
            _send_by_value_unless_importable(module)
            self._checked.add(module)
        reduced = super().reducer_override(obj)
        if reduced is NotImplemented:
            if module:
                self.named.append(obj)
                self.modules.add(module)
        elif isinstance(obj, type):
            self.classes.append(obj)
        elif hasattr(obj, "dispatch") and hasattr(obj, "registry"):
            return _dispatching, (dict(obj.registry),)
        else:
            self.functions.append(obj)
        return reduced
