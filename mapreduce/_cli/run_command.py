"""`mapreduce run`: a job file, and the options that say what it reads and writes."""

import datetime
import decimal
import uuid
from functools import partial
from typing import Any

import click

from mapreduce import read, write

from . import job_file
from .job_options import Invocation, format_of, job_options, print_counters, with_tab

_TIMES = datetime.date, datetime.datetime, datetime.time, datetime.timedelta
_TYPES = {
    kind.__name__.lower(): kind for kind in (str, int, float, bool, decimal.Decimal, *_TIMES, uuid.UUID, list, dict)
}
_TAKEN_BY: dict[str, tuple[str, ...]] = dict.fromkeys(
    ("delimiter", "quote", "escape", "comment", "skip_rows", "no_header", "types", "names"), ("csv",)
)
_TAKEN_BY |= {"columns": ("csv", "parquet"), "newline": ("lines",)}
_FOR_TABLES = "key", "value", "schema", "partition_by", "part_size"
_OF_PAIRS = {"tsv": write.tsv, "lines": write.lines, "jsonl": write.jsonl, "parquet": write.parquet}


def _names(context: click.Context, option: click.Parameter, text: str | None) -> tuple[str, ...] | None:
    return None if text is None else tuple(name.strip() for name in text.split(",") if text)


def _types(context: click.Context, option: click.Parameter, text: str | None) -> dict[str, type] | None:
    found: dict[str, type] = {}
    for name, _, kind in (entry.rpartition("=") for entry in _names(context, option, text) or ()):
        if not name or kind.strip().lower() not in _TYPES:
            raise click.BadParameter(f"each must be NAME=TYPE, with a type from {', '.join(_TYPES)}")
        found[name.strip()] = _TYPES[kind.strip().lower()]
    return found or None


def _places(context: click.Context, option: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
    if not all(all(entry.partition("=")) for entry in given):
        raise click.BadParameter("it must be NAME=PATH, such as rejects=rejects.csv")
    return dict(entry.split("=", 1) for entry in given)


@click.command()
@click.argument("job", type=click.Path(exists=True, dir_okay=False), metavar="JOB.py")
@click.option(
    "--format",
    "source",
    type=click.Choice(["lines", "chunks", "files", "paths", "csv", "jsonl", "parquet"]),
    help="What a record is.  [default: lines]",
)
@click.option("--columns", metavar="A,B", callback=_names, help="For csv and parquet: only these.")
@click.option("--types", metavar="A=TYPE,...", callback=_types, help=f"For csv: {', '.join(_TYPES)}.")
@click.option("--names", metavar="A,B", callback=_names, help="For csv with no header: the columns' names.")
@click.option("--delimiter", metavar="CHAR", help=r"For csv; \t is a tab.  [default: worked out]")
@click.option("--quote", metavar="CHAR", help="For csv; '' if fields are never quoted.  [default: \"]")
@click.option("--escape", metavar="CHAR", help="For csv: the character after it is taken as it is.")
@click.option("--comment", metavar="TEXT", help="For csv: rows that start with it are passed over.")
@click.option("--no-header", is_flag=True, default=None, help="For csv: the first row is data, and records are lists.")
@click.option("--skip-rows", type=int, metavar="N", help="For csv: lines to drop above the header.")
@click.option("--newline", type=click.Choice([r"\n"]), help="For lines: nothing else ends one.")
@click.option("--head", type=click.IntRange(min=0), metavar="N", help="Only the first N records of each input.")
@click.option("--output-format", type=click.Choice(list(_OF_PAIRS)), help="Write pairs, as this.  [default: tsv]")
@click.option("--table", type=click.Choice(["parquet", "csv", "tsv", "jsonl"]), help="Write rows, as this.")
@click.option("--key", metavar="A,B", callback=_names, help="For rows: the key's columns; '' leaves it out.")
@click.option("--value", metavar="A,B", callback=_names, help="For rows: the value's columns.")
@click.option("--schema", metavar="A=TYPE,...", callback=_types, help="For rows: all columns, and their types.")
@click.option("--partition-by", metavar="A,B", callback=_names, help="For rows: the columns that make folders.")
@click.option("--part-size", metavar="SIZE", help="For rows: the most that a file takes, such as 256MB.")
@click.option(
    "--side-output", "sides", multiple=True, metavar="NAME=PATH", callback=_places, help="For emit_to(NAME, ...)."
)
@click.option("--concurrency", type=int, metavar="N", help="Records in flight in each worker, for a map that waits.")
@job_options
def run(job: str, source: str | None, head: int | None, sides: dict[str, str], **options: Any) -> None:
    """Run the functions in a Python file.

    JOB.py defines map and, if it needs them, reduce, combine, partitioner, sort_values, setup and retry_on. It may also
    set inputs, output and side_outputs, as for run(). Counters are printed to stderr.
    """
    reading, writing = (
        {name: it for name in names if (it := options.pop(name)) is not None} for names in (_TAKEN_BY, _FOR_TABLES)
    )
    pairs_as, rows_as = options.pop("output_format"), options.pop("table")
    defined = job_file.load(job)
    own_inputs, own_sink = defined.pop("inputs", None), defined.pop("output", None)
    if job_file.is_paths(own_inputs):
        options["files"], own_inputs = options["files"] or _listed(own_inputs), None
    if options["output"] is not None or job_file.is_paths(own_sink):
        options["output"], own_sink = options["output"] or own_sink, None
    sides = defined.pop("side_outputs", {}) | sides
    invocation = Invocation(options, has_own_inputs=own_inputs is not None, has_own_outputs=bool(own_sink or sides))

    if own_inputs is not None and (options["files"] or source or reading or invocation.decoding_is_chosen):
        raise click.UsageError(f"{job} has its own sources, so set what is read, and how, there")
    if own_sink is not None and (writing or pairs_as or rows_as or invocation.sink_options.get("compression")):
        raise click.UsageError(f"{job} has its own sink; set how it writes there, or give --output here")
    inputs = _source(source or "lines", invocation, reading) if own_inputs is None else own_inputs
    as_sink = partial(_as_sink, overwrite=invocation.sink_options.get("overwrite", False), is_trial=head is not None)
    result = invocation.run(
        _sink_maker(invocation.output, pairs_as, rows_as, writing),
        inputs=inputs if head is None else _heads(inputs, head),
        side_outputs={name: as_sink(side) for name, side in sides.items()},
        **{"output": as_sink(own_sink)} if own_sink else {},
        **defined,
    )
    print_counters(result)


def _listed(given: Any) -> list[Any]:
    return list(given) if isinstance(given, list | tuple) else [given]


def _heads(inputs: Any, count: int) -> Any:
    if isinstance(inputs, dict):
        return {name: _heads(given, count) for name, given in inputs.items()}
    return [read.head(source, count) for source in _listed(inputs)]


def _source(kind: str, invocation: Invocation, options: dict[str, Any]) -> read.Source:
    for name in options:
        if kind not in _TAKEN_BY[name]:
            raise click.UsageError(f"--{name.replace('_', '-')} needs --format {' or '.join(_TAKEN_BY[name])}")
    if options.pop("no_header", None):
        options["header"] = False
    for name, meant in (("delimiter", with_tab), ("quote", lambda mark: mark or None), ("newline", lambda mark: "\n")):
        if name in options:
            options[name] = meant(options[name])
    decoding = {} if kind in ("paths", "parquet") else invocation.decoding
    return getattr(read, kind)(invocation.files, **decoding, **options)  # type: ignore[no-any-return]


def _as_sink(given: Any, overwrite: bool, is_trial: bool) -> write.Sink:
    """A trial replaces a real output only if the command line says so."""
    sink: write.Sink = given
    if not isinstance(given, write.Sink):
        sink = write.table(given) if format_of(given) else write.tsv(given)
    sink.overwrite = overwrite or (sink.overwrite and not is_trial)
    return sink


def _sink_maker(output: str | None, pairs_as: str | None, rows_as: str | None, options: dict[str, Any]) -> Any:
    named = format_of(output) if output is not None and pairs_as is None else None
    if pairs_as and (rows_as or options):
        raise click.UsageError("--output-format writes pairs; for rows, with their options, use --table alone")
    if options and not rows_as and not named:
        raise click.UsageError(
            f"--{next(iter(options)).replace('_', '-')} needs --table, or an --output such as out.csv"
        )
    if output is None and ("parquet" in (pairs_as, rows_as) or options.keys() & {"partition_by", "part_size"}):
        raise click.UsageError("Parquet, --partition-by and --part-size need --output")
    if named and rows_as not in (None, named):
        raise click.UsageError(f"--table is {rows_as}, but the name {output} says {named}")
    if not rows_as and not named:
        return _OF_PAIRS[pairs_as or "tsv"]
    return partial(write.table, format=None if named else rows_as, **options)
