"""Find the files that were installed from a directory on this machine, as by `pip install .`."""

import os
import re
from contextlib import suppress
from functools import cache

from .._os import user_code


@cache
def is_from_local_directory(root: str, relative_path: str) -> bool:
    """Return whether a file or package in `root`, a directory of installed packages, was installed in that way."""
    with suppress(OSError), user_code.suspended():
        return relative_path in _local_paths(root, os.stat(root).st_mtime_ns)
    return False


@cache
def _local_paths(root: str, version: int) -> frozenset[str]:
    """Return all such files and directories in `root`. Its `version` changes when something is installed there."""
    paths: set[str] = set()
    for entry in os.listdir(root):
        if entry.endswith(".dist-info") and os.access(f"{root}/{entry}/direct_url.json", os.R_OK):
            with suppress(OSError, ValueError, LookupError):
                for path in _files_if_local(os.path.join(root, entry)):
                    while path.strip("/") and path not in paths:
                        paths.add(path)
                        path = os.path.dirname(path)
    return frozenset(paths)


def _files_if_local(metadata: str) -> list[str]:
    """Return the files of the distribution with this `.dist-info` directory, if it is the user's project."""

    def text_of(name: str) -> str:
        with open(os.path.join(metadata, name), encoding="utf-8") as file:
            return file.read()

    text = text_of("direct_url.json")
    # conda's packages still name the directory in which they were built.
    if '"dir_info"' not in text or text_of("INSTALLER").strip() == "conda":
        return []
    files = [line.rsplit(",", 2)[0].strip('"') for line in text_of("RECORD").splitlines()]
    if "mapreduce/__init__.py" in files:
        return []
    if re.search(r'"editable"\s*:\s*true', text):  # its modules lie elsewhere, and only an import hook is here
        return []

    import json
    from urllib.parse import unquote, urlsplit

    origin = json.loads(text)
    # Spack and the like build libraries such as NumPy in a directory that they then remove.
    if any(path.endswith(".so") for path in files) and not os.path.isdir(unquote(urlsplit(origin["url"]).path)):
        return []
    return files
