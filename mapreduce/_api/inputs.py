"""Check the arguments that name what a job reads, and the map of each."""

import io
import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from .._plan.job import Callback
from ..read._frames import is_frame
from ..read._source import Source
from ..read._stored import SourceProvider, as_source
from . import checks


def names_of(inputs: Any) -> tuple[str, ...]:
    """Empty unless they are named."""
    if not isinstance(inputs, Mapping):
        return ()
    if not inputs or not all(isinstance(name, str) for name in inputs):
        raise TypeError(
            "a dict as `inputs` must have names for keys and sources for values; for data, use read.items()"
        )
    return tuple(inputs)


def maps_of(given: Any, names: tuple[str, ...]) -> dict[Any, tuple[Callback, int]]:
    """By the name of its input, or None: each function, and how many arguments it takes."""
    if isinstance(given, Mapping) and (not names or set(given) != set(names)):
        raise ValueError(
            f"a dict as `map` needs a dict as `inputs` with the same names; got {list(given)} and {list(names)}"
        )
    functions = given if isinstance(given, Mapping) else dict.fromkeys(names or [None], given)
    return {name: (it, checks.arguments("map", it, {1: "record", 2: "path, record"})) for name, it in functions.items()}


def check_two_argument_maps(maps: Sequence[tuple[Callback, int]], sources: Sequence[Source]) -> None:
    """Refuse a two-argument map whose first argument would always be None. `maps` has an entry for each source.

    A map that also reads files does take a path, which is None for the records that have none.
    """
    reads_files = {id(function) for (function, _), source in zip(maps, sources, strict=True) if source._has_paths}
    for (function, arguments), source in zip(maps, sources, strict=True):
        if arguments == 2 and not source._gives_pairs and id(function) not in reads_files:
            raise TypeError(
                "a map with two arguments gets (path, record), but records that come from read.items() or from "
                "batches of a Result have no path. Take one argument, and unpack it in the map: `a, b = record`"
            )


def sources_of(inputs: Any) -> tuple[tuple[str | int, ...], tuple[Source, ...]]:
    """Each source's name or index, and the sources."""
    if inputs is None:
        inputs = [] if "ipykernel" in sys.modules else sys.argv[1:]  # a kernel's arguments are its own
        if not inputs:
            raise ValueError("no inputs: pass `inputs`, or name files on the command line")
    if isinstance(inputs, Mapping):
        if empty := [name for name, given in inputs.items() if isinstance(given, list | tuple) and not given]:
            raise ValueError(f"the input {empty[0]!r} is an empty list; for no records, give read.items([])")
        named = [(name, source) for name, given in inputs.items() for source in _listed(given)]
        return tuple(name for name, _ in named), tuple(source for _, source in named)
    sources = _listed(inputs)
    return tuple(range(len(sources))), sources


def _listed(inputs: Any) -> tuple[Source, ...]:
    if isinstance(inputs, set | frozenset):
        inputs = sorted(inputs)
    if isinstance(inputs, Mapping | io.IOBase):
        raise TypeError(f"an input cannot be a {type(inputs).__name__}; give a path, or use read.items()")
    if isinstance(inputs, type):
        raise TypeError(f"an input must be an instance, such as {inputs.__name__}(), and not its class")
    single = isinstance(inputs, str | bytes | os.PathLike | SourceProvider | Source) or is_frame(inputs)
    sources = tuple(map(as_source, inputs if isinstance(inputs, Iterable) and not single else [inputs]))
    if not sources:
        raise ValueError("no inputs: `inputs` is empty")
    return sources
