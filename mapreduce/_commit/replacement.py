"""Replace a directory's parts, all or nothing, in any store.

The new parts wait in a hidden directory inside it. Putting `_PUBLISHING` in place, which lists them, is the
commit: before that nothing has changed, and after it anyone can finish the job, or read the new parts where
they lie. `_SUCCESS` is removed while parts move, so that other tools do not take the directory for complete.

A replacement of some of a table's partitions names only their parts, and says that all others stay.
"""

import os
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from .._fs import files, names
from .._threads import overlapped


class Replacement(NamedTuple):
    """Holds the content of `_PUBLISHING`, whose JSON object has these fields."""

    staging: str  # the staging directory's name
    parts: dict[str, tuple[str, int]]  # each new part's staged name and size, by its final path in the directory
    obsolete: list[str]  # the old parts to remove
    keeps_other_parts: bool = False  # the parts that it does not name are in the new output too


def write_json(staging: str, content: object) -> str:
    """Write a new, durable file in a staging directory, and return its location."""
    import json

    location = names.probe(staging)
    with files.creating(location, "output", sync=True) as file:
        file.write(json.dumps(content).encode())
    return location


def prepare(directory: str, replacement: Replacement) -> str:
    """Write the file that is to become `_PUBLISHING`, and return its location."""
    store = files.store_of(directory)
    staging = names.join(directory, replacement.staging)
    fields = replacement._asdict()
    if not replacement.keeps_other_parts:
        del fields["keeps_other_parts"]  # 0.2.0 follows only a list without this field
    location = write_json(staging, fields)
    store.sync_directory(staging)
    store.sync_directory(directory)
    return location


def folders_of(parts: Iterable[str]) -> list[str]:
    """Return every folder on the relative paths of these parts, with each one before its parent."""
    folders: set[str] = set()
    for folder in set(map(os.path.dirname, parts)):
        steps = folder.split("/")
        folders.update("/".join(steps[:depth]) for depth in range(1, len(steps) + 1))
    return sorted(folders - {""}, reverse=True)


def pending(directory: str) -> Replacement | None:
    """Return the replacement that is committed in a directory and not yet complete, or None if there is none.

    A `_PUBLISHING` that is not valid counts as none. That includes an empty one, which marks a broken output.
    """
    with suppress(FileNotFoundError, NotADirectoryError, ValueError, TypeError, AttributeError):
        text = files.read_whole(names.join(directory, names.PUBLISHING))
        import json

        replacement = Replacement(**json.loads(text))
        if _stays_inside(replacement) and names.is_staging(replacement.staging):
            return replacement
    return None


def _stays_inside(replacement: Replacement) -> bool:
    """Return whether a replacement names only files in its own directory, or in `column=value` folders below it."""
    plain_names = [replacement.staging, *(staged for staged, _ in replacement.parts.values())]
    folders = (step for name in (*replacement.parts, *replacement.obsolete) for step in name.split("/")[:-1])
    return not any("/" in name for name in plain_names) and all("=" in folder for folder in folders)


def part_locations(directory: str, replacement: Replacement) -> dict[str, str]:
    """Return where each new part is now, staged or in place, by its final name. Raise OSError if one is lost."""
    staging = names.join(directory, replacement.staging)
    waiting = set(files.store_of(directory).names_in(staging))
    advice = f"remove {directory}"
    if replacement.keeps_other_parts:
        advice = f"remove {names.join(directory, names.PUBLISHING)}, and write the partitions that it lists again"

    def locate(name: str) -> str:
        staged, size = replacement.parts[name]
        location = names.join(staging, staged) if staged in waiting else names.join(directory, name)
        if files.size_of(location) != size:
            raise OSError(f"the part {name}, which {names.PUBLISHING} lists, is lost; {advice}")
        return location

    return dict(zip(replacement.parts, overlapped(locate, replacement.parts), strict=True))


def complete_pending(directory: str) -> None:
    """Complete the replacement that a killed job left in a directory, if there is one. The caller holds its lock."""
    unfinished = pending(directory)
    if unfinished is not None:
        complete(directory, unfinished)


def complete(directory: str, replacement: Replacement) -> None:
    """Move the new parts into place, remove the old ones, and exchange `_PUBLISHING` for `_SUCCESS`.

    The caller holds the directory's lock. This can be cut short, and repeated, at any point.
    """
    store = files.store_of(directory)
    locations = part_locations(directory, replacement)
    store.delete(names.join(directory, names.SUCCESS))
    store.sync_directory(directory)
    folders = folders_of(locations)
    for folder in folders:
        store.make_directory(names.join(directory, folder))
    moves = []
    for name, location in locations.items():
        final = names.join(directory, name)
        if location != final:
            moves.append((location, final))
    overlapped(lambda move: store.move(*move), moves)
    overlapped(store.delete, [names.join(directory, name) for name in replacement.obsolete])
    for folder in sorted(set(folders_of(replacement.obsolete)).difference(folders), reverse=True):
        if store.names_in(names.join(directory, folder)):
            store.sync_directory(names.join(directory, folder))
        else:
            store.remove_tree(names.join(directory, folder))
    overlapped(store.sync_directory, [names.join(directory, folder) for folder in folders])
    store.sync_directory(directory)
    store.put(names.join(directory, names.SUCCESS), b"")
    store.sync_directory(directory)
    with suppress(OSError):  # the output is whole, and whoever finds the list repeats the above to no effect
        store.delete(names.join(directory, names.PUBLISHING))
        store.sync_directory(directory)
