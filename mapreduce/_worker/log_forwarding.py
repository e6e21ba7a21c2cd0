"""Send a worker's log records to the caller."""

import logging
from collections.abc import Callable

from .._plan.messages import Logged

_SIMPLE = (str, int, float, bool, type(None))


class Forwarder(logging.Handler):
    """A handler that sends each record as plain fields."""

    def __init__(self, send: Callable[[Logged], None]) -> None:
        super().__init__()
        self._send = send

    def emit(self, record: logging.LogRecord) -> None:
        try:
            self.format(record)  # which renders the message and any traceback
        except Exception:
            self.handleError(record)
            return
        fields = {name: value if type(value) in _SIMPLE else repr(value) for name, value in vars(record).items()}
        fields.update(msg=record.message, args=None, exc_info=None)
        logger: logging.Logger | None = logging.getLogger(record.name)
        shown = False
        while logger is not None and logger is not logging.root:
            shown = shown or bool(logger.handlers)
            logger = logger.parent
        self._send(Logged(fields, shown))
