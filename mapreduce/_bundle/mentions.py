"""The paths that a text may name to code which reads them unseen."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import suppress

COMMAND, SCRIPT, SETTINGS = "command", "script", "settings"  # kinds of text
LONGEST_NAMING = 10_000

_LONGEST_SCRIPT, _LONGEST_SETTINGS = 1 << 20, 64 << 10
_SCRIPTS = (".py", ".sh", ".awk", ".pl", ".rb", ".js", ".R", ".sql")
_SETTINGS = (".json", ".yaml", ".yml", ".toml", ".ini", ".cfg", ".conf", ".env", ".sql")
_PATTERN = re.compile(r"[\w./=?*-]*[*?][\w./=?*-]*\.\w+|[\w./=-]+/\*+")


def is_pattern(word: str) -> bool:
    return len(word) < 200 and _PATTERN.fullmatch(word) is not None


def paths_in(text: str, beside: str, kind: str) -> Iterator[tuple[str, str]]:
    """Each as a "file", or as a "path" for all that is in it or matches it."""
    for word in {text[:LONGEST_NAMING], *re.split(r"[\s;|&<>()'\"=,`]+", text)}:
        if (not word.strip("./") and (kind != COMMAND or not word)) or "\0" in word:
            continue
        names = {word, word.lstrip("/"), *([] if kind == SETTINGS else [word.replace(".", "/") + ".py"])} - {""}
        for path in {os.path.abspath(os.path.join(directory, name)) for directory in (".", beside) for name in names}:
            if os.path.isfile(path):
                yield "file", path
            elif is_pattern(word) or (kind != SETTINGS and os.path.isdir(path)):
                yield "path", path
        if kind == COMMAND and (program := shutil.which(word)):
            yield "file", os.path.abspath(program)


def script_in(path: str) -> str:
    with suppress(OSError), open(path, "rb") as file:
        if path.endswith(_SCRIPTS) or file.peek(2).startswith(b"#!"):
            return os.fsdecode(file.read(_LONGEST_SCRIPT))
    return ""


def settings_in(path: str) -> str:
    with suppress(OSError):
        if path.endswith(_SETTINGS) and os.path.isfile(path) and os.path.getsize(path) <= _LONGEST_SETTINGS:
            with open(path, "rb") as file:
                return os.fsdecode(file.read())
    return ""
