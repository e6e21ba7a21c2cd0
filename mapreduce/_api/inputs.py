"""Check the `inputs` and `map` arguments of `run`, which say what a job reads and which function maps each input."""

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

CheckedMap = tuple[Callback, int]  # a map function, and how many arguments it takes


def check_input_names(inputs: object) -> tuple[str, ...]:
    """Return the names of the inputs if they are given as a dict, and otherwise an empty tuple."""
    if not isinstance(inputs, Mapping):
        return ()
    if not inputs or not all(isinstance(name, str) for name in inputs):
        raise TypeError(
            "a dict as `inputs` must have names for keys and sources for values; for data, use read.items()"
        )
    return tuple(inputs)


def check_maps(map_argument: Any, input_names: tuple[str, ...]) -> dict[str | int | None, CheckedMap]:
    """Return the map function of each input, by the input's name. Unnamed inputs share one, under the key None."""
    if isinstance(map_argument, Mapping):
        if not input_names or set(map_argument) != set(input_names):
            raise ValueError(
                "a dict as `map` needs a dict as `inputs` with the same names; "
                f"got {list(map_argument)} and {list(input_names)}"
            )
        functions = map_argument
    else:
        functions = dict.fromkeys(input_names or [None], map_argument)
    forms = {1: "record", 2: "path, record"}
    return {name: (function, checks.check_function("map", function, forms)) for name, function in functions.items()}


def check_sources(inputs: object) -> tuple[tuple[str | int, ...], tuple[Source, ...]]:
    """Return a label for each source, and the sources. A label is the name of the source's input, or else its index.

    With no `inputs`, the sources are the files named on the command line.
    """
    if inputs is None:
        if "ipykernel" in sys.modules or len(sys.argv) < 2:  # in a notebook, the arguments are the kernel's
            raise ValueError("no inputs: pass `inputs`, or name files on the command line")
        inputs = sys.argv[1:]
    if not isinstance(inputs, Mapping):
        sources = _as_sources(inputs)
        return tuple(range(len(sources))), sources
    for name, given in inputs.items():
        if isinstance(given, list | tuple) and not given:
            raise ValueError(f"the input {name!r} is an empty list; for no records, give read.items([])")
    named = [(name, source) for name, given in inputs.items() for source in _as_sources(given)]
    return tuple(name for name, _ in named), tuple(source for _, source in named)


def check_two_argument_maps(maps: Sequence[CheckedMap], sources: Sequence[Source]) -> None:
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


def _as_sources(inputs: Any) -> tuple[Source, ...]:
    """Return the sources for one input, or for an iterable of inputs. A set is sorted, to give it a fixed order."""
    if isinstance(inputs, set | frozenset):
        inputs = sorted(inputs)
    if isinstance(inputs, Mapping | io.IOBase):
        raise TypeError(f"an input cannot be a {type(inputs).__name__}; give a path, or use read.items()")
    if isinstance(inputs, type):
        raise TypeError(f"an input must be an instance, such as {inputs.__name__}(), and not its class")
    is_single = isinstance(inputs, str | bytes | os.PathLike | SourceProvider | Source) or is_frame(inputs)
    if is_single or not isinstance(inputs, Iterable):
        inputs = [inputs]
    sources = tuple(map(as_source, inputs))
    if not sources:
        raise ValueError("no inputs: `inputs` is empty")
    return sources
