"""Pack an exception of `imap`'s function, so that the caller can raise it as its own type."""

from contextlib import suppress
from typing import Any

from ..._encoding.class_table import ClassTable
from ..._plan.chunks import Raised
from ...errors import TaskError, printable, redact
from . import failure


class _WithoutInit:
    """Pickles as an exception that is rebuilt from its attributes, without a call of its `__init__`.

    Pickle itself would call that with `args`, which fails or garbles the message if it has other parameters. An
    attribute that cannot be pickled becomes None, since the class may rely on its being there.
    """

    def __init__(self, error: BaseException, classes: ClassTable) -> None:
        args = tuple(part if _survives(part, classes) else repr(part) for part in error.args)
        attributes = {name: value if _survives(value, classes) else None for name, value in vars(error).items()}
        self._arguments = type(error), args, attributes

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuild, self._arguments


def _rebuild(kind: type[BaseException], args: tuple[Any, ...], attributes: dict[str, Any]) -> BaseException:
    error = kind.__new__(kind)
    builtin = next(base for base in kind.__mro__ if base.__module__ == "builtins")
    builtin.__init__(error, *args)  # type: ignore[misc]
    vars(error).update(attributes)
    return error


def _survives(value: object, classes: ClassTable) -> bool:
    with suppress(Exception):
        classes.loads(classes.dumps(value))
        return True
    return False


def _pickled(error: BaseException, classes: ClassTable) -> bytes:
    """Return a pickle of the exception if it loads as it was; else of a rebuilt one; and else of a TaskError."""
    summary = failure.summarize(error)
    with suppress(Exception):
        pickled = classes.dumps(error)
        if failure.summarize(classes.loads(pickled)) == summary:
            return pickled
    with suppress(Exception):
        pickled = classes.dumps(_WithoutInit(error, classes))
        classes.loads(pickled).add_note("")  # as the caller will
        return pickled
    return classes.dumps(TaskError(summary))


def pack_exception(error: BaseException, place: str, classes: ClassTable) -> Raised:
    """Return what stands for the result of a call that has raised. `place` names its item or batch."""
    note = f"It was raised on {place} of imap."
    if traceback := failure.users_traceback(error):
        note += f" In the worker:\n{traceback}"
    return Raised(_pickled(error, classes), printable(redact(note)))
