"""Turn an exception in a task into an error that says what failed, and where."""

from typing import TYPE_CHECKING

from ..._serialize.module_origins import PACKAGE_DIR
from ...errors import CallbackError, TaskError

if TYPE_CHECKING:
    from traceback import FrameSummary

_LONGEST_MESSAGE = 2000


def summarize(error: BaseException) -> str:
    """Return an exception's class and message, cut to a readable length."""
    try:
        text = str(error)
    except Exception:
        text = "(its message could not be printed)"
    if len(text) > _LONGEST_MESSAGE:
        text = text[:_LONGEST_MESSAGE] + "..."
    return f"{type(error).__name__}: {text}" if text else type(error).__name__


def _name_of(function: object) -> str:
    function = getattr(function, "func", function)  # a functools.partial
    return str(getattr(function, "__name__", type(function).__name__))


def _is_ours(frame: "FrameSummary") -> bool:
    return frame.filename.startswith(PACKAGE_DIR) or frame.filename.endswith((".pxi", ".pyx"))


def users_traceback(error: BaseException) -> str:
    """Return an exception's traceback without our own frames, or nothing if it has no others."""
    import traceback

    report = traceback.TracebackException.from_exception(error)
    report.stack[:] = [frame for frame in report.stack if not _is_ours(frame)]
    return "".join(report.format()).rstrip() if report.stack else ""


def blame(role: str, function: object, where: str, error: BaseException, hint: str) -> TaskError:
    """Return the error for a failure of the user's function. `role` is the argument of `run` that it was given as."""
    who = f"the {role} function {_name_of(function)}" if callable(function) else role
    on_what = f" on {where}" if where else ""
    message = f"{who} failed{on_what}: {summarize(error)}{hint}"
    return TaskError("\n\n".join(filter(None, (message, users_traceback(error)))))


def unwrap(error: BaseException) -> tuple[CallbackError | None, BaseException]:
    """Return the callback to blame, if it is not the map or reduce, and the exception that it raised."""
    callback = None
    while isinstance(error, CallbackError) and error.__cause__ is not None:
        callback, error = error, error.__cause__
    return callback, error
