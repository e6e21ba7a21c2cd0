"""Learn what can be told of a source in the caller, from no more than its files' headers and footers."""

import os
from collections.abc import Callable, Iterator, Sequence
from typing import NoReturn, TypeVar

from .._fs.names import STDIN
from .._threads import overlapped
from ..errors import InputError, MapReduceError
from ..read._files import FileSource
from ..read._source import InputSplit, ListingContext, Source, WrapperSource
from ..read._stored import Items
from .fields import Names

Fact = TypeVar("Fact")

_MOST_FILES = 2000  # workers open more than that sooner than the caller does


def is_read_once(source: object) -> bool:
    """Return whether reading a source may use it up, as it does an iterator or a pipe."""
    if isinstance(source, FileSource):
        return any(pattern == STDIN or _is_pipe(pattern) for pattern in source._patterns)
    if isinstance(source, Items):
        return isinstance(source._iterable, Iterator) or not hasattr(source._iterable, "__len__")
    return isinstance(source, WrapperSource) and is_read_once(source._source)


def _is_pipe(path: str) -> bool:
    return os.path.exists(path) and not os.path.isfile(path) and not os.path.isdir(path)


def names_in_headers(sources: Sequence[Source]) -> Names:
    """Return the fields of the sources' rows, if the headers of all their files name the same ones."""
    if len(sources) == 1 and (columns := sources[0]._columns_at_hand()) is not None:
        return None if any(column.is_optional for column in columns.values()) else tuple(columns)
    headers = _of_each_file(sources, "_field_names", lambda source, file: source._field_names(file))
    distinct = set(map(tuple, headers or ()))
    return distinct.pop() if len(distinct) == 1 else None


def count_in_footers(sources: Sequence[Source]) -> int | None:
    """Return the number of the sources' records, if all of their files state theirs."""
    counts = _of_each_file(sources, "_count_records", lambda source, file: source._count_records(file))
    return None if counts is None else sum(counts)


def _of_each_file(
    sources: Sequence[Source], hook: str, ask: Callable[[Source, InputSplit], Fact | None]
) -> list[Fact] | None:
    """Return what the sources' method `hook` says of each file, or None if that is not known of all of them."""
    files: list[tuple[Source, InputSplit]] = []
    try:
        for source in sources:
            if getattr(type(source), hook) is getattr(Source, hook) or is_read_once(source):
                return None
            files += [(source, file) for file in source._list_input_files(0, ListingContext(_refuse_to_copy))]
        if len(files) > _MOST_FILES:
            return None
        facts = [fact for fact in overlapped(lambda pair: ask(*pair), files) if fact is not None]
    except MapReduceError:  # a job will meet it too, and report it
        return None
    return facts if len(facts) == len(files) else None


def _refuse_to_copy() -> NoReturn:
    raise InputError("this input would have to be copied")
