"""Tell which partition folders a job writes, and which other folder names stand for the same values.

Tools spell one value in several ways. Spark leaves a space as it is where we write `%20`, and DuckDB writes `1.50`
where we write `1.5`. Escapes never matter. Other differences matter only in a column of text, where `1.50` and `1.5`
are two values. A folder's name does not show its column's type, so tasks report that along with their folders.
"""

import datetime
import json
import re
from collections.abc import Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from typing import NamedTuple

from . import hive
from .plain import simplify

_NUMBER = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]{1,4})?")
_FRACTION = re.compile(r"\.([0-9]+)")
_SPACED_DATETIME = re.compile(r"[0-9-]{10} [0-9:.]+(?P<zone>.*)")
_SYNONYMS = {"infinity": "inf", "-infinity": "-inf", "-nan": "nan", "null": None}


class WrittenFolders(NamedTuple):
    """Holds the folders that a job has rows for."""

    paths: Sequence[str] = ()  # such as `year=2024/month=5`
    typed_levels: frozenset[int] = frozenset()  # the positions in `partition_by` of the columns that are not text

    def value_of(self, name: str, level: int) -> Hashable:
        """Return something that is equal for all names of one value, among the folders at this level."""
        text = hive.parse(name)[1]
        if text is None or level not in self.typed_levels:
            return text
        return _typed_value(text)

    def spelled_like(self, name: str, level: int, example: str) -> str:
        """Return a new folder's name in the style of an existing one at its level.

        Only a datetime changes. DuckDB and Spark write one with a space, and take the whole column for text if a
        folder has a `T` there. Spark does so too if a folder has a zone.
        """
        column, text = hive.parse(name)
        style = _SPACED_DATETIME.fullmatch(hive.parse(example)[1] or "")
        if level not in self.typed_levels or text is None or style is None or text[10:11] != "T":
            return name
        if not style["zone"]:
            text = text.removesuffix("+00:00")
        return hive.folder_name(column, text.replace("T", " ").encode())


def summarize(values_by_folder: Mapping[str, Sequence[object]]) -> str:
    """Describe one task's folders as JSON, given the values of `partition_by` in one row of each."""
    text_levels = set()
    other_levels = set()
    for values in values_by_folder.values():
        for level, value in enumerate(map(simplify, values)):
            if isinstance(value, str):
                text_levels.add(level)
            elif value is not None:
                other_levels.add(level)
    return json.dumps([list(values_by_folder), sorted(text_levels), sorted(other_levels)])


def merge_summaries(summaries: Iterable[str]) -> WrittenFolders:
    """Return the folders of a whole job, from what `summarize` gave for each task."""
    paths: set[str] = set()
    text_levels: set[int] = set()
    other_levels: set[int] = set()
    for task_paths, task_text_levels, task_other_levels in map(json.loads, summaries):
        paths.update(task_paths)
        text_levels.update(task_text_levels)
        other_levels.update(task_other_levels)
    return WrittenFolders(sorted(paths), frozenset(other_levels - text_levels))


def _typed_value(text: str) -> Hashable:
    """Parse a number, a date or a time. Any other value, such as a bool or a UUID, is its text in lower case."""
    if _NUMBER.fullmatch(text):
        return Decimal(text)
    # The fraction of a second is compared as text, since Python's times would drop its nanoseconds.
    fraction = "".join(_FRACTION.findall(text)).rstrip("0")
    whole_seconds = _FRACTION.sub("", text)
    with suppress(ValueError):
        moment = datetime.datetime.fromisoformat(whole_seconds)
        return moment.replace(tzinfo=moment.tzinfo or datetime.UTC), fraction  # Spark leaves the zone out
    with suppress(ValueError):
        return datetime.time.fromisoformat(whole_seconds), fraction
    return _SYNONYMS.get(text.lower(), text.lower())
