"""Where `emit` goes outside the task's own thread, while a map has several records in flight."""

from contextvars import ContextVar
from typing import Any

RECORD: ContextVar[Any] = ContextVar("record", default=None)  # whose `target` holds its pairs
