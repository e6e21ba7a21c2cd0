"""Build a tree of directory entries from a flat list of relative paths."""

from collections.abc import Callable, Iterable
from typing import TypeVar

from .base import UNNAMED_FOLDERS, DirectoryEntry, Store

Detail = TypeVar("Detail")


def directory_tree(
    store: Store,
    directory: str,
    contents: Iterable[tuple[str, Detail | None]],
    file_entry: Callable[[str, str, Detail], DirectoryEntry],
) -> list[DirectoryEntry]:
    """Return the entries of a directory, with those of each folder as its `children`.

    `contents` gives each path below the directory, with what is known about that file, or with None for a folder.
    Folders on the way to a file need not be given. `file_entry(path, name, detail)` makes the entry of a file.
    """
    files = []
    folders: dict[str, list[tuple[str, Detail | None]]] = {}
    for relative, detail in contents:
        name, slash, rest = relative.partition("/")
        if slash or detail is None:
            inside = folders.setdefault(name, [])
            if rest:
                inside.append((rest, detail))
        elif name:
            files.append(file_entry(store.join(directory, name), name, detail))

    entries = []
    for name, inside in folders.items():
        path = store.join(directory, name or "/")
        children = directory_tree(store, path, inside, file_entry)
        if children or name not in UNNAMED_FOLDERS:
            identity = path if store.is_local else path + "/"  # in a bucket, a file may have the folder's name
            entries.append(DirectoryEntry(path, name, identity, is_directory=True, children=children))
    for file in files:
        # Some tools mark a folder with an empty object of the same name, which is no file.
        if file.name not in folders or (file.stamp is not None and file.stamp.size):
            entries.append(file)
    return entries
