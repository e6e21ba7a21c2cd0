"""Replace a directory's parts, all or nothing, in any store.

The new parts wait in a hidden directory inside it. Putting `_PUBLISHING` in place, which lists them, is the
commit: before that nothing has changed, and after it anyone can finish the job, or read the new parts where
they lie. `_SUCCESS` is away while parts move, for readers that know nothing of this.

So any output is committed by one move: of that list, a new directory or a file. Where a job has several, the
list of their moves goes into each staging directory as `joint`, the first one's last. Once that is there, whoever
removes any of those directories makes the moves that are left.
"""

import errno
import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from ..errors import redact
from . import files, names
from .threads import overlapped

Move = tuple[str, str]  # of something in a staging directory, to where it counts


class Handover(NamedTuple):
    staging: str  # the hidden directory's name
    parts: dict[str, tuple[str, int]]  # by final name, with any folders: the name in there, and the size
    obsolete: list[str]


def _note(staging: str, content: Any) -> str:
    import json

    with files.creating(path := names.probe(staging), "output", sync=True) as file:
        file.write(json.dumps(content).encode())
    return path


def prepare(directory: str, handover: Handover) -> Move:
    store, staging = files.store_of(directory), names.join(directory, handover.staging)
    draft = _note(staging, handover._asdict())
    store.sync_directory(staging)
    store.sync_directory(directory)
    return draft, names.join(directory, names.PUBLISHING)


def commit(moves: Sequence[Move]) -> None:
    stagings = [os.path.dirname(source) for source, _ in moves]
    for staging in reversed(stagings) if len(moves) > 1 else ():
        store = files.store_of(staging)
        store.move(_note(staging, [list(map(redact, move)) for move in moves]), names.join(staging, names.JOINT))
        store.sync_directory(staging)
        store.sync_directory(os.path.dirname(staging))
    for source, target in moves:
        _move(source, target)
    if len(moves) > 1:
        files.store_of(stagings[0]).delete(names.join(stagings[0], names.JOINT))


def _move(source: str, target: str) -> None:
    files.store_of(source).move(source, target)
    files.store_of(target).sync_directory(os.path.dirname(target))


def folders_of(parts: Iterable[str]) -> list[str]:
    """All on the way to these, the deepest first."""
    found = {name[:at] for name in set(map(os.path.dirname, parts)) for at, c in enumerate(name + "/") if c == "/"}
    return sorted(found - {""}, reverse=True)


def pending(directory: str) -> Handover | None:
    """None if there is none, or only an empty `_PUBLISHING`, with which format 1 marked a broken output."""
    with suppress(FileNotFoundError, NotADirectoryError, ValueError, TypeError, AttributeError):
        text = files.read_whole(names.join(directory, names.PUBLISHING))
        import json

        found = Handover(**json.loads(text))
        bare = [found.staging, *(name for name, _ in found.parts.values())]
        steps = (step for name in (*found.parts, *found.obsolete) for step in name.split("/")[:-1])
        is_inside = not any("/" in name for name in bare) and all("=" in step for step in steps)
        if found.staging.startswith(names.STAGING_PREFIX) and is_inside:
            return found
    return None


def whereabouts(directory: str, handover: Handover) -> dict[str, str]:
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


def complete(directory: str, handover: Handover) -> None:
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
    store.delete(names.join(directory, names.PUBLISHING))
    store.sync_directory(directory)


def settle(staging: str) -> bool:
    """Finish any commit that needs this directory. Returns whether it may be removed."""
    try:
        if os.path.basename(staging).startswith(names.STAGING_PREFIX):
            for other in {staging, *_finish_joint_commit(staging)}:
                _finish_handover(*os.path.split(other))
    except OSError:
        return False
    return True


def _finish_joint_commit(staging: str) -> list[str]:
    """Returns the staging directories that took part."""
    if files.size_of(note := names.join(staging, names.JOINT)) is None:
        return []
    import json

    moves = json.loads(files.read_whole(note))
    stagings = [os.path.dirname(source) for source, _ in moves]
    if files.size_of(decision := names.join(stagings[0], names.JOINT)) is None:
        return []
    for source, target in moves:
        try:
            if files.size_of(source) is not None:
                _move(source, target)
        except OSError as error:
            if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):  # another job has made it since
                raise
    files.store_of(decision).delete(decision)
    return stagings


def _finish_handover(directory: str, staging: str) -> None:
    if pending(directory):
        with files.store_of(directory).exclusively(directory):
            if (found := pending(directory)) and found.staging == staging:
                complete(directory, found)
