"""What a job's code or data names, and may read unseen: files, through compiled code, and the clock."""

import os
import re
from pathlib import PurePath
from types import BuiltinMethodType, CodeType, MethodType

from .._bundle import clocks, origins, stamps
from .._bundle.mentions import LONGEST_NAMING, is_pattern
from .._bundle.stamps import NOT_DATA, Read

_MOST_JOINS, _MOST_WORDS = 20_000, 2000
_IN_BYTES = re.compile(rb"[\w./=*-]{2,500}\.[a-z]\w{1,8}")


class Names:
    def __init__(self) -> None:
        self._texts: set[str] = set()
        self._bare: set[str] = set()  # which may be directories
        self._clocks: set[str] = set()
        self.words: set[str] = set()  # of a few that matter

    def hear(self, value: str | bytes | PurePath | CodeType | BuiltinMethodType | MethodType) -> None:
        if isinstance(value, CodeType):
            self._clocks.update(clocks.readings_in(value) if origins.is_users(value.co_filename) else ())
        elif isinstance(value, BuiltinMethodType | MethodType):
            self._clocks.update(clocks.readings_by(value))
        elif isinstance(value, bytes):  # as a lazy data frame pickles, where a name may follow its length
            for found in _IN_BYTES.findall(value) if len(value) < LONGEST_NAMING else ():
                self._texts.update((found.decode(), found[1:].decode()))
        elif value in ("hash", "__file__", "logging"):
            self.words.add(str(value))
        elif len(text := str(value)) < LONGEST_NAMING and ("." in text or "/" in text or isinstance(value, PurePath)):
            self._texts.update(text.split("'"))  # as in SQL
        elif len(self._bare) < _MOST_WORDS and len(text) < 100:
            self._bare.add(text)

    def reads(self) -> list[Read]:
        """Its files are those that one text names or matches, or a directory and another."""
        directories = [text for text in self._texts | self._bare if text not in (".", "/") and os.path.isdir(text)]
        joins = directories if len(directories) * len(self._texts) < _MOST_JOINS else ()
        names = self._texts | {f"{it}/{text}" for it in joins for text in self._texts}
        paths = {os.path.abspath(name) for name in names if not name.endswith(".py") and os.path.isfile(name)}
        found = [("named file", path) for path in paths if not path.startswith(NOT_DATA)]
        found += [("path", os.path.abspath(name)) for name in names if is_pattern(name)]
        found += [(clocks.KIND, reading) for reading in self._clocks]
        return [(kind, path, stamps.of(kind, path, {})) for kind, path in sorted(found)]
