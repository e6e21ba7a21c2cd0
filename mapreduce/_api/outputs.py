"""Check the arguments of `run` that say what a job writes."""

import os
from collections.abc import Iterable, Mapping
from itertools import permutations
from typing import TYPE_CHECKING, cast

from .._encoding.misuse import short_repr
from .._fs import files
from .._plan.job import MAIN, SKIPPED
from .._report import REPORT_MARK
from ..errors import redact

if TYPE_CHECKING:
    from ..write import Sink


def check_sinks(
    output: object, side_outputs: object, *, escapes_bytes: bool, skipped_output: object
) -> "dict[str, Sink]":
    """Return the sink of each output by its name, which for the main output is `MAIN`.

    `escapes_bytes` says whether some source lets undecodable bytes through, which the sinks then write back.
    """
    if side_outputs is None:
        side_outputs = {}
    if not isinstance(side_outputs, Mapping) or not all(
        isinstance(name, str) and name not in (MAIN, SKIPPED) for name in side_outputs
    ):
        raise TypeError("side_outputs must be a dict of names and sinks, such as {'rejects': 'rejects.csv'}")
    sinks = {}
    if output is not None:
        sinks[MAIN] = as_sink("output", output)
    for name, side_output in side_outputs.items():
        sinks[name] = as_sink(f"the side output {name!r}", side_output)
    if skipped_output is not None:
        sinks[SKIPPED] = _check_skipped_output(skipped_output)
    check_apart(sinks.values())
    return {name: sink._for_job_inputs(escapes_bytes) for name, sink in sinks.items()}


def _check_skipped_output(output: object) -> "Sink":
    """Return the table that lists the skipped records, with the fields of `Skipped` as its columns."""
    from ..write._table.sinks import Table, format_of_file

    is_table_path = isinstance(output, str | os.PathLike) and format_of_file(os.fspath(output)) is not None
    if not is_table_path and not (isinstance(output, Table) and output._is_one_file):
        raise TypeError(
            "skipped_output must be one table file, such as 'rejects.csv' or "
            f"write.table('rejects.jsonl', overwrite=True); got {short_repr(output)}"
        )
    table = cast(Table, as_sink("skipped_output", output))
    columns = {"path": str, "line": int, "place": str, "reason": str, "record": str}
    return Table(
        table.directory, schema=columns, overwrite=table.overwrite, compression=table._compression, sheet=table._sheet
    )


def check_apart(sinks: "Iterable[Sink]") -> None:
    """Raise ValueError if one output is at or inside another."""
    for outer, inner in permutations(sinks, 2):
        if _resolve(inner.directory) == _resolve(outer.directory):
            problem = f"two outputs have the same path, {inner.directory}; give each a path of its own"
            if inner.directory.lower().endswith(".xlsx"):
                problem += ". An Excel output has one sheet, so two tables need two workbooks"
            raise ValueError(redact(problem))
        if _is_within(inner.directory, outer.directory):
            problem = f"one output, {inner.directory}, is inside another, {outer.directory}"
            raise ValueError(redact(f"{problem}; put them side by side"))


def check_report(path: str, sinks: "Iterable[Sink]") -> None:
    """Raise ValueError if the report cannot go to this path, or would replace a file that is not a report."""
    if any(_is_within(path, sink.directory) for sink in sinks):
        raise ValueError("the report cannot go inside the output, where it would be read as data")
    if files.store_of(path).is_local and (os.path.isdir(path) or not os.path.isdir(os.path.dirname(path))):
        raise ValueError(f"report must name a file in a directory that exists; got {path}")
    with files.writing_to(os.path.dirname(path), "report"):
        if files.size_of(path) and REPORT_MARK.encode() not in files.read_range(path, 0, 200):
            raise ValueError(f"{redact(path)} exists and is not a report, so the report will not replace it")


def as_sink(description: str, output: object) -> "Sink":
    """Return the sink for one output. A path gives a table if it has a table format's suffix, and otherwise TSV."""
    from ..write import Sink, table, tsv
    from ..write._table.sinks import format_of_file

    if isinstance(output, str | os.PathLike):
        if format_of_file(os.fspath(output)) is None:
            return tsv(output)
        return table(output)
    if not isinstance(output, Sink):
        raise TypeError(f"{description} must be a path or a sink from `write`, not {type(output).__name__}")
    if not hasattr(output, "directory"):
        raise TypeError(f"{type(output).__name__}.__init__ must call super().__init__(dir)")
    output._check_overwrite(output.overwrite)  # a subclass may compute it, and so avoid the check on assignment
    return output


def _is_within(inner: str, outer: str) -> bool:
    """Return whether one location is the same as another or inside it, once symbolic links are followed."""
    return f"{_resolve(inner)}/".startswith(f"{_resolve(outer)}/")


def _resolve(location: str) -> str:
    if files.store_of(location).is_local:
        return os.path.realpath(location)
    return files.absolute(location)
