"""Replace a directory's parts, all or nothing, in any store.

The new parts wait in a hidden directory inside it. Putting `_PUBLISHING` in place, which lists them, is the
commit: before that nothing has changed, and after it anyone can finish the job, or read the new parts where
they lie. `_SUCCESS` is away while parts move, for readers that know nothing of this.
"""

import os
from contextlib import suppress
from typing import NamedTuple

from . import files, names


class Handover(NamedTuple):
    staging: str  # the hidden directory's name
    parts: dict[str, tuple[str, int]]  # by final name: the name in there, and the size
    obsolete: list[str]


def commit(directory: str, handover: Handover) -> None:
    import json

    store, staging = files.store_of(directory), names.join(directory, handover.staging)
    with files.creating(draft := names.probe(staging), "output", sync=True) as file:
        file.write(json.dumps(handover._asdict()).encode())
    store.sync_directory(staging)
    store.sync_directory(directory)
    store.move(draft, names.join(directory, names.PUBLISHING))
    store.sync_directory(directory)


def pending(directory: str) -> Handover | None:
    """None if there is none, or only an empty `_PUBLISHING`, with which format 1 marked a broken output."""
    with suppress(FileNotFoundError, NotADirectoryError, ValueError, TypeError, AttributeError):
        text = files.read_whole(names.join(directory, names.PUBLISHING))
        import json

        found = Handover(**json.loads(text))
        every = [found.staging, *found.parts, *found.obsolete, *(name for name, _ in found.parts.values())]
        if found.staging.startswith(names.STAGING_PREFIX) and not any("/" in name for name in every):
            return found
    return None


def whereabouts(directory: str, handover: Handover) -> dict[str, str]:
    """Where each new part is now."""
    waiting = set(files.store_of(directory).names_in(staging := names.join(directory, handover.staging)))
    found = {}
    for name, (staged, size) in handover.parts.items():
        found[name] = names.join(staging, staged) if staged in waiting else names.join(directory, name)
        if files.size_of(found[name]) != size:
            raise OSError(f"the part {name}, which {names.PUBLISHING} lists, is lost; remove {directory}")
    return found


def complete(directory: str, handover: Handover) -> None:
    """Call it under the directory's lock. It can be cut short, and repeated, at any point."""
    store, places = files.store_of(directory), whereabouts(directory, handover)
    store.delete(names.join(directory, names.SUCCESS))
    store.sync_directory(directory)
    for name, place in places.items():
        if place != names.join(directory, name):
            store.move(place, names.join(directory, name))
    for name in handover.obsolete:
        store.delete(names.join(directory, name))
    store.sync_directory(directory)
    store.put(names.join(directory, names.SUCCESS), b"")
    store.sync_directory(directory)
    store.delete(names.join(directory, names.PUBLISHING))
    store.sync_directory(directory)


def settle(staging: str) -> bool:
    """Finish any handover that needs this directory. Returns whether it may be removed."""
    directory, name = os.path.split(staging)
    try:
        if name.startswith(names.STAGING_PREFIX) and pending(directory):
            with files.store_of(directory).exclusively(directory):
                if (found := pending(directory)) and found.staging == name:
                    complete(directory, found)
    except OSError:
        return False
    return True
