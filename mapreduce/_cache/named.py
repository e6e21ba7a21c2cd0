"""The files that a job's code or data names, which compiled code may read unseen."""

import os
import re
from pathlib import PurePath

from .._bundle import stamps
from .._bundle.stamps import LONGEST_NAMING, NOT_DATA, Read

_MOST_JOINS = 20_000
_PATTERN = re.compile(r"[\w./=*-]*\*[\w./=*-]*\.(csv|tsv|parquet|jsonl?|ndjson|txt)(\.\w+)?")


class Names:
    def __init__(self) -> None:
        self._texts: set[str] = set()
        self.words: set[str] = set()  # of a few that matter

    def hear(self, value: str | PurePath) -> None:
        if value in ("hash", "__file__"):
            self.words.add(str(value))
        elif len(text := str(value)) < LONGEST_NAMING and ("." in text or "/" in text or isinstance(value, PurePath)):
            self._texts.update(text.split("'"))  # as in SQL

    def files(self) -> list[Read]:
        """Those that one text names or matches, or a directory and another."""
        directories = [text for text in self._texts if text not in (".", "/") and os.path.isdir(text)]
        joins = directories if len(directories) * len(self._texts) < _MOST_JOINS else ()
        names = self._texts | {f"{it}/{text}" for it in joins for text in self._texts}
        paths = {os.path.abspath(name) for name in names if not name.endswith(".py") and os.path.isfile(name)}
        found = [("named file", path) for path in paths if not path.startswith(NOT_DATA)]
        found += [
            ("path", os.path.abspath(text)) for text in self._texts if len(text) < 200 and _PATTERN.fullmatch(text)
        ]
        return [(kind, path, stamps.of(kind, path, {})) for kind, path in sorted(found)]
