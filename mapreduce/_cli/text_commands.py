"""The commands `wordcount`, `grep` and `sort`. Their map and reduce functions are in `text_jobs.py`."""

import re
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import click

from mapreduce import read, write

from . import text_jobs
from .job_options import Invocation, SinkFactory, job_options, table_format_of

_BACKUP_AFTER_SECONDS = 10.0  # a second attempt of a slow task is safe, since these jobs have no side effects


def _compile_pattern(pattern: str, ignore_case: bool) -> re.Pattern[str]:
    """Compile the user's regular expression, and raise a usage error if it is not valid."""
    flags = re.IGNORECASE if ignore_case else re.NOFLAG
    try:
        # Python only warns about POSIX classes such as [[:digit:]], and then matches something else.
        with warnings.catch_warnings(action="error", category=FutureWarning):
            return re.compile(pattern, flags)
    except (re.error, FutureWarning) as error:
        raise click.UsageError(f"{pattern!r} is not a regular expression in Python's syntax: {error}") from None


@click.command()
@click.option(
    "--top",
    type=click.IntRange(min=1),
    metavar="N",
    help="Print only the N most frequent words, in descending order of count.",
)
@click.option("-i", "--ignore-case", is_flag=True, help="Convert words to lower case before counting.")
@click.option("--pattern", metavar="REGEX", help=r"Count each match of REGEX as a word, such as '\w+'.")
@job_options
def wordcount(top: int | None, ignore_case: bool, pattern: str | None, **options: Any) -> None:
    """Count words.

    Prints a word<TAB>count line for each word, sorted by word. Words are separated by white space.
    """
    invocation = Invocation(options)
    make_sink: SinkFactory = write.tsv
    if invocation.output is not None and table_format_of(invocation.output):
        make_sink = partial(write.table, key="word", value="count")

    source: Callable[..., read.Source] = read.chunks
    word_pattern = None
    if pattern is not None:
        source = read.lines
        word_pattern = _compile_pattern(pattern, ignore_case)

    reduce: Callable[..., object] = sum
    select = None
    if top is not None:
        commonest = text_jobs.Commonest(top)
        reduce = commonest
        select = commonest.merge_partitions

    invocation.run(
        make_sink,
        select,
        map=text_jobs.Words(word_pattern, ignore_case=ignore_case),
        reduce=reduce,
        combine=sum,
        inputs=source(invocation.files, **invocation.decoding),
        backup_after=_BACKUP_AFTER_SECONDS,
    )


@click.command()
@click.argument("regex")
@click.option("-i", "--ignore-case", is_flag=True, help="Ignore the difference between upper and lower case.")
@click.option("-v", "--invert-match", is_flag=True, help="Print the lines that do not match.")
@job_options
def grep(regex: str, ignore_case: bool, invert_match: bool, **options: Any) -> int:
    """Print the lines that match a regular expression.

    Lines come in input order. REGEX is in Python's syntax. The exit status is 1 if no line matched.
    """
    invocation = Invocation(options)
    result = invocation.run(
        write.lines,
        map=text_jobs.Matches(_compile_pattern(regex, ignore_case), invert=invert_match),
        inputs=read.chunks(invocation.files, newline="\n", **invocation.decoding),
        backup_after=_BACKUP_AFTER_SECONDS,
    )
    return 0 if text_jobs.Matches.COUNTER in result.counters else 1


@click.command()
@job_options
def sort(**options: Any) -> None:
    """Sort lines.

    Whole lines are compared by code point, and duplicates are kept.
    """
    invocation = Invocation(options)
    invocation.run(
        write.lines,
        map=text_jobs.lines_as_keys,
        reduce=text_jobs.SortedLines().add,
        partitioner="range",
        inputs=read.chunks(invocation.files, newline="\n", **invocation.decoding),
        backup_after=_BACKUP_AFTER_SECONDS,
    )
