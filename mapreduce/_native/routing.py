"""Route `emit` to the current record while a concurrent map runs records outside the task's own thread."""

from contextvars import ContextVar
from typing import Any

# The record that this thread or coroutine is mapping. Its `target` attribute collects the pairs that it emits.
RECORD: ContextVar[Any] = ContextVar("record", default=None)
