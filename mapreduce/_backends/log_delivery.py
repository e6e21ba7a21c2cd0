"""Give workers' log records to the caller's handlers."""

from .._plan.messages import Event, Logged


def _deliver(logged: Logged) -> None:
    import logging

    record = logging.makeLogRecord(logged.fields)
    if not logged.shown:
        logging.getLogger(record.name).handle(record)
    elif logging.root.handlers:
        logging.root.handle(record)


def delivered(messages: list[Event | Logged]) -> list[Event]:
    """The events. Log records go to the caller's handlers."""
    events = []
    for message in messages:
        if isinstance(message, Logged):
            _deliver(message)
        else:
            events.append(message)
    return events
