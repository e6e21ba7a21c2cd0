"""Messages between a pool and its workers: a length, then a pickle."""

import os
import pickle
from typing import Any, NamedTuple


class Welcome(NamedTuple):
    """A worker's first message."""

    payload: bytes
    argv: list[str]
    recursion_limit: int
    log_levels: dict[str, int]
    marker: int | None  # the descriptor of a file in which to keep the number of the record in hand


def pack(message: Any) -> bytes:
    data = pickle.dumps(message, 5)
    return len(data).to_bytes(8) + data


def unpack(inbox: bytearray) -> list[Any]:
    """Take out the whole messages. A part of one stays, and is never acted on."""
    messages = []
    while len(inbox) >= 8 and len(inbox) >= (end := 8 + int.from_bytes(inbox[:8])):
        messages.append(pickle.loads(inbox[8:end]))
        del inbox[:end]
    return messages


def write_all(descriptor: int, data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        rest = rest[os.write(descriptor, rest) :]
