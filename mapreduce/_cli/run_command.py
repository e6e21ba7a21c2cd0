"""The command `mapreduce run`, which runs a job file with options that say what it reads and writes."""

import datetime
import decimal
import uuid
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

import click

from mapreduce import read, write

from . import job_file
from .job_options import Invocation, Options, SinkFactory, job_options, table_format_of, unescape_tab
from .messages import flag_for, print_counters

# The types that --types and --schema can name.
_TYPES: dict[str, type] = {
    "str": str,
    "int": int,
    "float": float,
    "bool": bool,
    "decimal": decimal.Decimal,
    "date": datetime.date,
    "datetime": datetime.datetime,
    "time": datetime.time,
    "timedelta": datetime.timedelta,
    "uuid": uuid.UUID,
    "list": list,
    "dict": dict,
}
# The options of sources, each with the values of --format that take it.
_SOURCE_OPTIONS = {
    "delimiter": ["csv"],
    "quote": ["csv"],
    "escape": ["csv"],
    "comment": ["csv"],
    "skip_rows": ["csv"],
    "no_header": ["csv"],
    "types": ["csv"],
    "names": ["csv"],
    "null": ["csv"],
    "decimal": ["csv"],
    "thousands": ["csv"],
    "formats": ["csv"],
    "columns": ["csv", "parquet"],
    "newline": ["lines"],
}
_TABLE_OPTIONS = ("key", "value", "schema", "partition_by", "part_size")
_PAIR_SINKS: dict[str, SinkFactory] = {
    "tsv": write.tsv,
    "lines": write.lines,
    "jsonl": write.jsonl,
    "parquet": write.parquet,
}


def _parse_names(context: click.Context, option: click.Parameter, text: str | None) -> tuple[str, ...] | None:
    """Parse `A,B`. An empty argument gives no names, and an absent one gives None."""
    if text is None:
        return None
    if not text:
        return ()
    return tuple(name.strip() for name in text.split(","))


def _parse_schema(context: click.Context, option: click.Parameter, text: str | None) -> dict[str, object] | None:
    """Parse `A=TYPE,B=TYPE`. An empty or absent argument gives None."""
    return _types_by_name(_parse_names(context, option, text) or (), _TYPES) or None


def _parse_types(context: click.Context, option: click.Parameter, text: str | None) -> dict[object, object] | None:
    """Parse types as for a schema. A type may also be `infer`, which alone, like the name `...`, covers the rest."""
    entries = [
        "...=infer" if entry.lower() == "infer" else entry for entry in _parse_names(context, option, text) or ()
    ]
    types = _types_by_name(entries, {**_TYPES, "infer": "infer"})
    return {... if name == "..." else name: kind for name, kind in types.items()} or None


def _types_by_name(entries: Iterable[str], known: Mapping[str, object]) -> dict[str, object]:
    types = {}
    for entry in entries:
        name, _, type_name = entry.rpartition("=")
        type_name = type_name.strip().lower()
        if not name or type_name not in known:
            raise click.BadParameter(f"each must be NAME=TYPE, with a type from {', '.join(known)}")
        types[name.strip()] = known[type_name]
    return types


def _parse_formats(context: click.Context, option: click.Parameter, entries: tuple[str, ...]) -> dict[str, str] | None:
    """Parse each `NAME=FORMAT`. None stands for no entries."""
    return _parse_pairs(entries, "NAME=FORMAT, such as day=%d/%m/%Y") or None


def _none_if_empty(context: click.Context, option: click.Parameter, entries: tuple[str, ...]) -> object:
    return entries or None


def _parse_side_outputs(context: click.Context, option: click.Parameter, entries: tuple[str, ...]) -> dict[str, str]:
    """Parse each `NAME=PATH`."""
    return _parse_pairs(entries, "NAME=PATH, such as rejects=rejects.csv")


def _parse_pairs(entries: Iterable[str], expected: str) -> dict[str, str]:
    pairs = {}
    for entry in entries:
        name, _, value = entry.partition("=")
        if not name or not value:
            raise click.BadParameter(f"it must be {expected}")
        pairs[name] = value
    return pairs


@click.command()
@click.argument("job", type=click.Path(exists=True, dir_okay=False), metavar="JOB.py")
@click.option(
    "--format",
    "source_format",
    type=click.Choice(["lines", "chunks", "files", "paths", "csv", "jsonl", "parquet"]),
    help="The input format, which decides what one record is.  [default: lines]",
)
@click.option("--columns", metavar="A,B", callback=_parse_names, help="For csv and parquet: read only these columns.")
@click.option(
    "--types",
    metavar="A=TYPE,...",
    callback=_parse_types,
    help=f"For csv: convert columns. TYPE is {', '.join(_TYPES)} or infer. "
    "`infer` without a name infers all other columns, as in infer,price=decimal.",
)
@click.option(
    "--null",
    multiple=True,
    metavar="TEXT",
    callback=_none_if_empty,
    help="For csv with --types: read this text as a missing value. Can be repeated.",
)
@click.option("--decimal", metavar="CHAR", help="For csv with --types: the decimal mark.  [default: .]")
@click.option("--thousands", metavar="CHAR", help="For csv with --types: the thousands separator.")
@click.option(
    "--formats",
    multiple=True,
    metavar="A=FORMAT",
    callback=_parse_formats,
    help="For csv: the format of a date or time column, such as day=%d/%m/%Y. Can be repeated.",
)
@click.option("--names", metavar="A,B", callback=_parse_names, help="For csv with no header: the column names.")
@click.option("--delimiter", metavar="CHAR", help=r"For csv: the delimiter. \t is a tab.  [default: detected]")
@click.option("--quote", metavar="CHAR", help="For csv: the quote character, or '' for no quoting.  [default: \"]")
@click.option("--escape", metavar="CHAR", help="For csv: the character that makes the next one literal.")
@click.option("--comment", metavar="TEXT", help="For csv: skip rows that start with this text.")
@click.option("--no-header", is_flag=True, default=None, help="For csv: the first row is data, and records are lists.")
@click.option("--skip-rows", type=int, metavar="N", help="For csv: drop N lines at the top of each file.")
@click.option(
    "--newline", type=click.Choice([r"\n"]), help=r"For lines: only \n ends a line, and \r stays in the text."
)
@click.option("--head", type=click.IntRange(min=0), metavar="N", help="Read only the first N records of each input.")
@click.option(
    "--output-format",
    type=click.Choice(list(_PAIR_SINKS)),
    help="Write key-value pairs in this format.  [default: tsv]",
)
@click.option("--table", type=click.Choice(["parquet", "csv", "tsv", "jsonl"]), help="Write a table in this format.")
@click.option(
    "--key",
    metavar="A,B",
    callback=_parse_names,
    help="For a table: the column names for the key. '' leaves the key out.",
)
@click.option("--value", metavar="A,B", callback=_parse_names, help="For a table: the column names for the value.")
@click.option(
    "--schema", metavar="A=TYPE,...", callback=_parse_schema, help="For a table: all columns, with their types."
)
@click.option(
    "--partition-by",
    metavar="A,B",
    callback=_parse_names,
    help="For a table: write a folder for each value of these columns.",
)
@click.option(
    "--overwrite-partitions",
    is_flag=True,
    help="With --partition-by: replace only the partitions that this job has rows for.",
)
@click.option("--part-size", metavar="SIZE", help="For a table: the maximum size of a file, such as 256MB.")
@click.option(
    "--side-output",
    "side_output_paths",
    multiple=True,
    metavar="NAME=PATH",
    callback=_parse_side_outputs,
    help="Write the pairs from emit_to(NAME, ...) to PATH. Can be repeated.",
)
@click.option(
    "--concurrency", type=int, metavar="N", help="For a map that waits on I/O: each worker maps N records at a time."
)
@job_options
def run(
    job: str, source_format: str | None, head: int | None, side_output_paths: dict[str, str], **options: Any
) -> None:
    """Run the functions in a Python file.

    JOB.py defines map and, if it needs them, reduce, combine, partitioner, sort_values, setup and retry_on. It may also
    set inputs, output and side_outputs, as for run(). Counters are printed to stderr.
    """
    source_options = _pop_given(options, _SOURCE_OPTIONS)
    table_options = _pop_given(options, _TABLE_OPTIONS)
    pair_format = options.pop("output_format")
    table_format = options.pop("table")
    overwrites_partitions = options.pop("overwrite_partitions")
    if overwrites_partitions and "partition_by" not in table_options:
        raise click.UsageError("--overwrite-partitions needs --partition-by")

    # Plain paths in the job file are defaults for FILE and --output. Its sources and sinks are used as they are.
    arguments = job_file.load(job)
    job_inputs = arguments.pop("inputs", None)
    if job_file.is_paths(job_inputs):
        options["files"] = options["files"] or _as_list(job_inputs)
        job_inputs = None
    job_sink = arguments.pop("output", None)
    if options["output"] is not None or job_file.is_paths(job_sink):
        options["output"] = options["output"] or job_sink
        job_sink = None
    side_outputs = arguments.pop("side_outputs", {}) | side_output_paths
    invocation = Invocation(
        options, has_own_inputs=job_inputs is not None, has_own_outputs=bool(job_sink or side_outputs)
    )

    sets_reading = options["files"] or source_format or source_options or invocation.has_custom_decoding
    if job_inputs is not None and sets_reading:
        raise click.UsageError(f"{job} has its own sources, so set what is read, and how, there")
    sets_writing = table_options or pair_format or table_format or invocation.sink_options.get("compression")
    if job_sink is not None and sets_writing:
        raise click.UsageError(f"{job} has its own sink; set how it writes there, or give --output here")

    inputs = job_inputs
    if inputs is None:
        inputs = _make_source(source_format or "lines", invocation, source_options)
    make_sink = _choose_sink(invocation.output, pair_format, table_format, table_options)
    if head is not None:
        inputs = _first_records(inputs, head)
    as_sink = partial(_as_sink, overwrite=invocation.sink_options.get("overwrite", False), is_trial=head is not None)
    arguments["side_outputs"] = {name: as_sink(output) for name, output in side_outputs.items()}
    if overwrites_partitions:  # after the above, since --overwrite still holds for the side outputs
        invocation.sink_options["overwrite"] = "partitions"
    if job_sink:
        arguments["output"] = as_sink(job_sink)
    result = invocation.run(make_sink, inputs=inputs, **arguments)
    print_counters(result)


def _pop_given(options: Options, names: Iterable[str]) -> Options:
    """Remove the named options, and return those of them that the user gave."""
    given = {}
    for name in names:
        value = options.pop(name)
        if value is not None:
            given[name] = value
    return given


def _as_list(given: Any) -> list[Any]:
    if isinstance(given, list | tuple):
        return list(given)
    return [given]


def _first_records(inputs: Any, count: int) -> Any:
    """Limit each input to its first `count` records. `inputs` is one input, a list, or a join's dict of those."""
    if isinstance(inputs, dict):
        return {name: _first_records(given, count) for name, given in inputs.items()}
    return [read.head(source, count) for source in _as_list(inputs)]


def _make_source(source_format: str, invocation: Invocation, options: Options) -> read.Source:
    """Return the source that --format names, over the command line's files. Raise for an option that it lacks."""
    for name in options:
        if source_format not in _SOURCE_OPTIONS[name]:
            raise click.UsageError(f"{flag_for(name)} needs --format {' or '.join(_SOURCE_OPTIONS[name])}")
    if options.pop("no_header", None):
        options["header"] = False
        options |= _with_indexes(options)
    if "delimiter" in options:
        options["delimiter"] = unescape_tab(options["delimiter"])
    if options.get("quote") == "":
        options["quote"] = None
    if "newline" in options:
        options["newline"] = "\n"  # the flag's only choice
    if source_format not in ("paths", "parquet"):
        options |= invocation.decoding
    source: read.Source = getattr(read, source_format)(invocation.files, **options)
    return source


def _with_indexes(options: Options) -> Options:
    """Return the options that name columns of a file with no header, with digits as indexes unless --names has them."""

    def label(name: object) -> object:
        is_index = isinstance(name, str) and name.isdecimal() and name not in options.get("names", ())
        return int(str(name)) if is_index else name

    changed: Options = {}
    if "columns" in options:
        changed["columns"] = list(map(label, options["columns"]))
    for option in options.keys() & {"types", "formats"}:
        changed[option] = {label(name): value for name, value in options[option].items()}
    return changed


def _as_sink(given: Any, *, overwrite: bool, is_trial: bool) -> write.Sink:
    """Return the sink for a side output or the job file's output, which may be a path, with --overwrite applied.

    A trial run, with --head, replaces a real output only if the command line says so.
    """
    if isinstance(given, write.Sink):
        sink = given
    elif table_format_of(given):
        sink = write.table(given)
    else:
        sink = write.tsv(given)
    if overwrite:
        sink.overwrite = sink.overwrite or True  # "partitions" stays, or the table would lose its other folders
    elif is_trial:
        sink.overwrite = False
    return sink


def _choose_sink(
    output: str | None, pair_format: str | None, table_format: str | None, table_options: Options
) -> SinkFactory:
    """Return what makes the main sink, by --output, --output-format and --table. Raise if those disagree."""
    format_in_name = None
    if output is not None and pair_format is None:
        format_in_name = table_format_of(output)
    writes_table = table_format or format_in_name

    if pair_format and (table_format or table_options):
        raise click.UsageError("--output-format writes pairs; for rows, with their options, use --table alone")
    if table_options and not writes_table:
        first_option = next(iter(table_options))
        raise click.UsageError(f"{flag_for(first_option)} needs --table, or an --output such as out.csv")
    needs_files = "parquet" in (pair_format, table_format) or table_options.keys() & {"partition_by", "part_size"}
    if output is None and needs_files:
        raise click.UsageError("Parquet, --partition-by and --part-size need --output")
    if format_in_name and table_format not in (None, format_in_name):
        raise click.UsageError(f"--table is {table_format}, but the name {output} says {format_in_name}")

    if not writes_table:
        return _PAIR_SINKS[pair_format or "tsv"]
    if format_in_name:
        return partial(write.table, **table_options)  # with no `format`, a table is one file
    return partial(write.table, format=table_format, **table_options)
