"""Give workers' log records to the caller's logging handlers."""

from .._plan.messages import Event, Logged


def deliver_logs(messages: list[Event | Logged]) -> list[Event]:
    """Hand the log records among workers' messages to the caller's handlers, and return the other messages."""
    events = []
    for message in messages:
        if isinstance(message, Logged):
            _deliver(message)
        else:
            events.append(message)
    return events


def _deliver(logged: Logged) -> None:
    import logging

    record = logging.makeLogRecord(logged.fields)
    if not logged.shown:
        logging.getLogger(record.name).handle(record)
    elif logging.root.handlers:  # the handlers below the root have already had it, in the worker
        logging.root.handle(record)
