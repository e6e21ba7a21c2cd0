"""Replace a directory's parts, all or nothing, in any store.

The new parts wait in a hidden directory inside it. Putting `_PUBLISHING` in place, which lists them, is the
commit: before that nothing has changed, and after it anyone can finish the job, or read the new parts where
they lie. `_SUCCESS` is away while parts move, for readers that know nothing of this.
"""

import os
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, NamedTuple

from .._fs import files, names
from .._threads import overlapped


class Replacement(NamedTuple):
    staging: str  # the hidden directory's name
    parts: dict[str, tuple[str, int]]  # by final name, with any folders: the name in there, and the size
    obsolete: list[str]


def write_json(staging: str, content: Any) -> str:
    """Write a new, durable file in a staging directory, and return its location."""
    import json

    with files.creating(path := names.probe(staging), "output", sync=True) as file:
        file.write(json.dumps(content).encode())
    return path


def prepare(directory: str, handover: Replacement) -> str:
    """Write the file that is to become `_PUBLISHING`, and return its location."""
    store, staging = files.store_of(directory), names.join(directory, handover.staging)
    draft = write_json(staging, handover._asdict())
    store.sync_directory(staging)
    store.sync_directory(directory)
    return draft


def folders_of(parts: Iterable[str]) -> list[str]:
    """All on the way to these, the deepest first."""
    found = {name[:at] for name in set(map(os.path.dirname, parts)) for at, c in enumerate(name + "/") if c == "/"}
    return sorted(found - {""}, reverse=True)


def pending(directory: str) -> Replacement | None:
    """None if there is none, or only an empty `_PUBLISHING`, with which format 1 marked a broken output."""
    with suppress(FileNotFoundError, NotADirectoryError, ValueError, TypeError, AttributeError):
        text = files.read_whole(names.join(directory, names.PUBLISHING))
        import json

        found = Replacement(**json.loads(text))
        bare = [found.staging, *(name for name, _ in found.parts.values())]
        steps = (step for name in (*found.parts, *found.obsolete) for step in name.split("/")[:-1])
        is_inside = not any("/" in name for name in bare) and all("=" in step for step in steps)
        if found.staging.startswith(names.STAGING_PREFIX) and is_inside:
            return found
    return None


def whereabouts(directory: str, handover: Replacement) -> dict[str, str]:
    """Where each new part is now."""
    waiting = set(files.store_of(directory).names_in(staging := names.join(directory, handover.staging)))

    def place_of(name: str) -> str:
        staged, size = handover.parts[name]
        if (
            files.size_of(place := names.join(staging, staged) if staged in waiting else names.join(directory, name))
            != size
        ):
            raise OSError(f"the part {name}, which {names.PUBLISHING} lists, is lost; remove {directory}")
        return place

    return dict(zip(handover.parts, overlapped(place_of, handover.parts), strict=True))


def complete(directory: str, handover: Replacement) -> None:
    """Call it under the directory's lock. It can be cut short, and repeated, at any point."""
    store, places = files.store_of(directory), whereabouts(directory, handover)
    store.delete(names.join(directory, names.SUCCESS))
    store.sync_directory(directory)
    folders = folders_of(places)
    for folder in folders:
        store.make_directory(names.join(directory, folder))
    moves = [(place, final) for name, place in places.items() if place != (final := names.join(directory, name))]
    overlapped(lambda move: store.move(*move), moves)
    overlapped(store.delete, [names.join(directory, name) for name in handover.obsolete])
    for folder in sorted(set(folders_of(handover.obsolete)).difference(folders), reverse=True):
        if not store.names_in(names.join(directory, folder)):
            store.remove_tree(names.join(directory, folder))
    for folder in folders:
        store.sync_directory(names.join(directory, folder))
    store.sync_directory(directory)
    store.put(names.join(directory, names.SUCCESS), b"")
    store.sync_directory(directory)
    with suppress(OSError):  # the output is whole, and whoever finds the list repeats the above to no effect
        store.delete(names.join(directory, names.PUBLISHING))
        store.sync_directory(directory)
