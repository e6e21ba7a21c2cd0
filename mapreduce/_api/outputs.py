"""Check the arguments that name what a job writes."""

import os
from collections.abc import Iterable, Mapping
from itertools import permutations
from typing import TYPE_CHECKING, Any

from .._checks import flag
from .._fs import files
from .._plan.job import MAIN
from .._report import REPORT_MARK
from ..errors import redact

if TYPE_CHECKING:
    from ..write import Sink


def sinks(output: Any, side_outputs: Any, escapes_bytes: bool) -> "dict[str, Sink]":
    given = {} if side_outputs is None else side_outputs
    if not isinstance(given, Mapping) or not all(isinstance(name, str) and name for name in given):
        raise TypeError("side_outputs must be a dict of names and sinks, such as {'rejects': 'rejects.csv'}")
    found = {} if output is None else {MAIN: _sink("output", output)}
    found |= {name: _sink(f"the side output {name!r}", sink) for name, sink in given.items()}
    for outer, inner in permutations(found.values(), 2):
        if _is_within(inner.directory, outer.directory):
            raise ValueError(
                redact(
                    f"one output, {inner.directory}, is at or inside another, {outer.directory}; put them side by side"
                )
            )
    return {name: sink._for_job_inputs(escapes_bytes) for name, sink in found.items()}


def _sink(what: str, given: Any) -> "Sink":
    from ..write import Sink, table, tsv
    from ..write._table.sinks import format_of_file

    if isinstance(given, str | os.PathLike):
        return tsv(given) if format_of_file(os.fspath(given)) is None else table(given)
    if not isinstance(given, Sink):
        raise TypeError(f"{what} must be a path or a sink from `write`, not {type(given).__name__}")
    if not hasattr(given, "directory"):
        raise TypeError(f"{type(given).__name__}.__init__ must call super().__init__(dir)")
    flag("overwrite", given.overwrite)  # a subclass may compute it, and so never assign it
    return given


def _is_within(inner: str, outer: str) -> bool:
    a, b = (os.path.realpath(it) if files.store_of(it).is_local else files.absolute(it) for it in (inner, outer))
    return f"{a}/".startswith(f"{b}/")


def check_report(path: str, outputs: "Iterable[Sink]") -> None:
    if any(_is_within(path, sink.directory) for sink in outputs):
        raise ValueError("the report cannot go inside the output, where it would be read as data")
    if files.store_of(path).is_local and (os.path.isdir(path) or not os.path.isdir(os.path.dirname(path))):
        raise ValueError(f"report must name a file in a directory that exists; got {path}")
    with files.writing_to(os.path.dirname(path), "report"):
        if files.size_of(path) and REPORT_MARK.encode() not in files.read_range(path, 0, 200):
            raise ValueError(f"{redact(path)} exists and is not a report, so the report will not replace it")
