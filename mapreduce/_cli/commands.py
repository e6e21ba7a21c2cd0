"""What each command takes, and the job that it runs."""

import functools
import os
import re
import runpy
import sys
import traceback
import warnings
from typing import Any

import click

from mapreduce import TaskError, read, write

from . import jobs
from .shared import Invocation, job_options, print_counters

_BACKUP_AFTER = 10.0  # the bundled jobs have no side effects to repeat
_JOB_NAMES = ("map", "reduce", "combine", "partitioner", "setup", "sort_values")


def _compile(pattern: str, ignore_case: bool) -> re.Pattern[str]:
    try:
        with warnings.catch_warnings(action="error", category=FutureWarning):  # as for POSIX's [[:digit:]]
            return re.compile(pattern, re.IGNORECASE if ignore_case else 0)
    except (re.error, FutureWarning) as error:
        raise click.UsageError(f"{pattern!r} is not a regular expression in Python's syntax: {error}") from None


@click.command()
@click.option("--top", type=click.IntRange(min=1), metavar="N", help="Only the N commonest words, commonest first.")
@click.option("-i", "--ignore-case", is_flag=True, help="Count words in lower case.")
@click.option("--pattern", metavar="REGEX", help=r"A word is a match of this, such as '\w+'.")
@job_options
def wordcount(top: int | None, ignore_case: bool, pattern: str | None, **options: Any) -> None:
    """Count words.

    Prints word<TAB>count, in order of the words. A word is whatever stands between white space.
    """
    invocation = Invocation(options)
    source = read.chunks if pattern is None else read.lines
    if top is not None:
        invocation.run_options["n_reducers"] = 1
    invocation.run(
        write.tsv,
        map=jobs.Words(None if pattern is None else _compile(pattern, ignore_case), ignore_case),
        reduce=sum if top is None else jobs.Commonest(top),
        combine=sum,
        inputs=source(invocation.files, **invocation.decoding),
        backup_after=_BACKUP_AFTER,
    )


@click.command()
@click.argument("regex")
@click.option("-i", "--ignore-case", is_flag=True, help="Match upper and lower case alike.")
@click.option("-v", "--invert-match", is_flag=True, help="Print the lines that do not match.")
@job_options
def grep(regex: str, ignore_case: bool, invert_match: bool, **options: Any) -> int:
    """Print the lines that match a regular expression.

    Lines come in input order. REGEX is in Python's syntax. The exit status is 1 if no line matched.
    """
    invocation = Invocation(options)
    result = invocation.run(
        write.lines,
        map=jobs.Matches(_compile(regex, ignore_case), invert_match),
        inputs=read.chunks(invocation.files, **invocation.decoding),
        backup_after=_BACKUP_AFTER,
    )
    return 0 if jobs.Matches.COUNTER in result.counters else 1


@click.command()
@job_options
def sort(**options: Any) -> None:
    """Sort lines.

    Whole lines are compared by code point, and duplicates are kept.
    """
    invocation = Invocation(options)
    invocation.run(
        write.lines,
        map=jobs.lines_as_keys,
        reduce=jobs.each_copy,
        partitioner="range",
        inputs=read.chunks(invocation.files, **invocation.decoding),
        backup_after=_BACKUP_AFTER,
    )


def _load_job(path: str) -> dict[str, Any]:
    sys.path.insert(0, os.path.dirname(os.path.abspath(path)))
    sys.argv = [path]  # the command's arguments are not the file's
    try:
        defined = runpy.run_path(path, run_name="__mapreduce_job__")
    except Exception as error:
        if str(error).startswith("no inputs"):
            raise click.UsageError(f"{path} calls run() itself; start it with python") from None
        report = traceback.TracebackException.from_exception(error)
        first = next((n for n, frame in enumerate(report.stack) if frame.filename == path), len(report.stack))
        del report.stack[:first]
        raise TaskError(f"{path} did not load:\n{''.join(report.format()).rstrip()}") from None
    for name, near_miss in (("map", "mapper"), ("reduce", "reducer"), ("combine", "combiner")):
        if name not in defined and near_miss in defined:
            raise click.UsageError(f"{path} defines {near_miss}, which must be named {name}")
    if "map" not in defined:
        raise click.UsageError(f"{path} defines no function named map")
    return {name: defined[name] for name in _JOB_NAMES if defined.get(name, functools.reduce) is not functools.reduce}


@click.command()
@click.argument("job", type=click.Path(exists=True, dir_okay=False), metavar="JOB.py")
@click.option(
    "--format",
    "source",
    type=click.Choice(["lines", "chunks", "files", "paths", "csv", "jsonl", "parquet"]),
    default="lines",
    show_default=True,
    help="What a record is.",
)
@click.option("--delimiter", metavar="CHAR", help=r"For csv; \t is a tab.  [default: worked out]")
@click.option("--no-header", is_flag=True, help="For csv: the first row is data, and records are lists.")
@click.option("--skip-rows", type=int, default=0, metavar="N", help="For csv: lines to drop above the header.")
@click.option(
    "--output-format",
    type=click.Choice(["tsv", "lines", "jsonl", "parquet"]),
    default="tsv",
    show_default=True,
    help="How pairs are written.",
)
@job_options
def run(
    job: str, source: str, delimiter: str | None, no_header: bool, skip_rows: int, output_format: str, **options: Any
) -> None:
    """Run the functions in a Python file.

    JOB.py defines map and, if it needs them, reduce, combine, partitioner, sort_values and setup.
    Counters are printed to stderr.
    """
    invocation = Invocation(options)
    reading = {} if source in ("paths", "parquet") else invocation.decoding
    if source == "csv":
        reading |= {"delimiter": "\t" if delimiter == r"\t" else delimiter, "header": not no_header}
        reading |= {"skip_rows": skip_rows}
    elif delimiter or no_header or skip_rows:
        raise click.UsageError("--delimiter, --no-header and --skip-rows need --format csv")
    if output_format == "parquet" and invocation.output is None:
        raise click.UsageError("--output-format parquet needs --output")
    inputs = getattr(read, source)(invocation.files, **reading)
    print_counters(invocation.run(getattr(write, output_format), inputs=inputs, **_load_job(job)))


@click.command()
@click.option("--mapper", required=True, metavar="CMD", help="Reads input lines, and prints key<TAB>value lines.")
@click.option("--reducer", metavar="CMD", help="Reads those lines sorted by key, and prints the output.")
@job_options
def stream(mapper: str, reducer: str | None, **options: Any) -> None:
    """Run shell commands as map and reduce.

    As in Hadoop Streaming, each task runs its command once, and a line of the form
    reporter:counter:GROUP,NAME,AMOUNT on its stderr adds to a counter.
    """
    from . import streaming

    invocation = Invocation(options)
    result = invocation.run(
        write.lines,
        map=streaming.Mapper(mapper, shuffled=reducer is not None),
        reduce=None if reducer is None else streaming.Reducer(reducer),
        partitioner=None if reducer is None else "range",
        inputs=read.chunks(invocation.files, **invocation.decoding),
    )
    print_counters(result)
