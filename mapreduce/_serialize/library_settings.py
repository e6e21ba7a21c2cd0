"""Read and write the process-wide settings of NumPy, pandas, scikit-learn and PyTorch.

Each getter takes the imported library, and returns only what differs from its defaults. Each setter resets the rest.
"""

import pickle
import sys
import warnings
from collections.abc import Callable
from functools import cache
from typing import Any

Changes = dict[str, Any]

_NUMPY_ERRORS = {"divide": "warn", "over": "warn", "under": "ignore", "invalid": "warn", "call": None}
_NUMPY_PRINTING = {
    "edgeitems": 3,
    "threshold": 1000,
    "floatmode": "maxprec",
    "precision": 8,
    "suppress": False,
    "linewidth": 75,
    "nanstr": "nan",
    "infstr": "inf",
    "sign": "-",
    "formatter": None,
    "legacy": False,
}
_TORCH = {"dtype": "float32", "gradients": True, "deterministic": False, "warn only": False, "matmul": "highest"}


class _Pickled(bytes):
    """Holds a value that plain pickle may refuse, such as a lambda that formats floats, as cloudpickle wrote it."""


def _changes(current: dict[str, Any], defaults: dict[str, Any]) -> Changes:
    """Return the current values that differ from their defaults, in a form that plain pickle takes."""
    changes = {name: current[name] for name, default in defaults.items() if current[name] != default}
    for name, value in changes.items():
        if not isinstance(value, str | int | float | None):
            import cloudpickle

            changes[name] = _Pickled(cloudpickle.dumps(value))
    return changes


def _with_changes(defaults: dict[str, Any], changes: Changes) -> dict[str, Any]:
    """Return the defaults, updated with what `_changes` returned."""
    loaded = {name: pickle.loads(value) if type(value) is _Pickled else value for name, value in changes.items()}
    return defaults | loaded


def _get_numpy_errors(numpy: Any) -> Changes:
    return _changes(numpy.geterr() | {"call": numpy.geterrcall()}, _NUMPY_ERRORS)


def _set_numpy_errors(numpy: Any, changes: Changes) -> None:
    wanted = _with_changes(_NUMPY_ERRORS, changes)
    numpy.seterrcall(wanted.pop("call"))
    numpy.seterr(**wanted)


def _get_numpy_printing(numpy: Any) -> Changes:
    return _changes(numpy.get_printoptions(), _NUMPY_PRINTING)


def _set_numpy_printing(numpy: Any, changes: Changes) -> None:
    numpy.set_printoptions(**_with_changes(_NUMPY_PRINTING, changes))


def _pandas_options(pandas: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the current values and the defaults. The public interface has no defaults, and warns of old options."""
    config = pandas._config.config
    current = {}
    defaults = {}
    for name, option in config._registered_options.items():
        group, key = config._get_root(name)
        current[name] = group[key]
        defaults[name] = option.defval
    return current, defaults


def _get_pandas(pandas: Any) -> Changes:
    return _changes(*_pandas_options(pandas))


def _set_pandas(pandas: Any, changes: Changes) -> None:
    current, defaults = _pandas_options(pandas)
    with warnings.catch_warnings(action="ignore"):  # the caller has been told of a deprecated option
        for name, value in _with_changes(defaults, changes).items():
            if name in current and value != current[name]:
                pandas.set_option(name, value)


@cache
def _sklearn_defaults() -> dict[str, Any]:
    return dict(sys.modules["sklearn._config"]._global_config)


def _get_sklearn(sklearn: Any) -> Changes:
    return _changes(sklearn.get_config(), _sklearn_defaults())


def _set_sklearn(sklearn: Any, changes: Changes) -> None:
    wanted = _with_changes(_sklearn_defaults(), changes)
    sklearn.set_config(**wanted)
    sklearn._config._global_config.update(wanted)  # from which the threads of a concurrent map start


def _get_torch(torch: Any) -> Changes:
    current = {
        "dtype": str(torch.get_default_dtype()).removeprefix("torch."),
        "gradients": torch.is_grad_enabled(),
        "deterministic": torch.are_deterministic_algorithms_enabled(),
        "warn only": torch.is_deterministic_algorithms_warn_only_enabled(),
        "matmul": torch.get_float32_matmul_precision(),
    }
    return _changes(current, _TORCH)


def _set_torch(torch: Any, changes: Changes) -> None:
    wanted = _with_changes(_TORCH, changes)
    torch.set_default_dtype(getattr(torch, wanted["dtype"]))
    torch.set_grad_enabled(wanted["gradients"])
    if wanted["deterministic"] or torch.are_deterministic_algorithms_enabled():  # the call imports much
        torch.use_deterministic_algorithms(wanted["deterministic"], warn_only=wanted["warn only"])
    if wanted["matmul"] != torch.get_float32_matmul_precision():
        torch.set_float32_matmul_precision(wanted["matmul"])


# The getter and the setter of each setting, by its name in `settings`.
ACCESSORS: dict[str, tuple[Callable[[Any], Changes], Callable[[Any, Changes], None]]] = {
    "numpy errors": (_get_numpy_errors, _set_numpy_errors),
    "numpy printing": (_get_numpy_printing, _set_numpy_printing),
    "pandas": (_get_pandas, _set_pandas),
    "sklearn": (_get_sklearn, _set_sklearn),
    "torch": (_get_torch, _set_torch),
}
