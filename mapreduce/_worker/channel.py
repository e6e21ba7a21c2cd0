"""The messages between a process pool and its workers. Each is sent as a length, then a pickle."""

import os
import pickle
from typing import Any, NamedTuple

from .._os.environment import ProcessEnvironment
from .._plan.job import Workspace

WORKER_MODULE = f"{__package__}.main"  # has the `main` of a worker. The caller starts it without importing it
AT_ONCE = 1 << 16  # bytes read; a larger buffer would be mapped afresh for each read


class SetupBundle(NamedTuple):
    """A Pool's `setup`, as the caller had it when the Pool was made."""

    path: str
    surroundings: ProcessEnvironment


class JobConfig(NamedTuple):
    """Starts a job in a worker. The assignments that follow belong to it, and None in its place ends the job."""

    bundle: str
    workspace: Workspace
    surroundings: ProcessEnvironment
    logins: dict[str, bytes]
    local_dir: str  # the job's scratch space on this machine
    prints_dir: str  # for a file with no name, which a worker keeps for all of its jobs
    is_local: bool = True  # the surroundings are the caller's
    pool_setup: SetupBundle | None = None


class HadChildren:
    """Tells the pool that a worker has started processes of its own."""


def pack(message: object) -> bytes:
    """Return a message as it is sent."""
    data = pickle.dumps(message, 5)
    return len(data).to_bytes(8) + data


def unpack(inbox: bytearray) -> list[Any]:
    """Remove and return the complete messages. A part of one stays, and is never acted on."""
    messages = []
    while len(inbox) >= 8:
        end = 8 + int.from_bytes(inbox[:8])
        if len(inbox) < end:
            break
        messages.append(pickle.loads(inbox[8:end]))
        del inbox[:end]
    return messages


def write_all(descriptor: int, data: bytes) -> None:
    """Write all of the data, however little each call takes."""
    rest = memoryview(data)
    while rest:
        rest = rest[os.write(descriptor, rest) :]
