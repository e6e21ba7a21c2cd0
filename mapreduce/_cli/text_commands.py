"""The commands that bring their own job."""

import os
import re
import warnings
from functools import partial
from typing import Any

import click

from mapreduce import read, write

from . import text_jobs
from .job_options import Invocation, format_of, job_options, print_counters, with_tab

_BACKUP_AFTER = 10.0  # the bundled jobs have no side effects to repeat
_HADOOP_BLOCK = "128MB"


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
    commonest = None if top is None else text_jobs.Commonest(top)
    is_table = invocation.output is not None and format_of(invocation.output)
    invocation.run(
        partial(write.table, key="word", value="count") if is_table else write.tsv,
        commonest.of_all if commonest else None,
        map=text_jobs.Words(None if pattern is None else _compile(pattern, ignore_case), ignore_case),
        reduce=commonest or sum,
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
        map=text_jobs.Matches(_compile(regex, ignore_case), invert_match),
        inputs=read.chunks(invocation.files, newline="\n", **invocation.decoding),
        backup_after=_BACKUP_AFTER,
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
        reduce=text_jobs.each_copy,
        partitioner="range",
        inputs=read.chunks(invocation.files, newline="\n", **invocation.decoding),
        backup_after=_BACKUP_AFTER,
    )


@click.command()
@click.option("--mapper", required=True, metavar="CMD", help="Reads input lines, and prints key<TAB>value lines.")
@click.option("--reducer", metavar="CMD", help="Reads those lines sorted by key, and prints the output.")
@click.option("--combiner", metavar="CMD", help="Shortens sorted batches of a mapper's lines, as a reducer would.")
@click.option("--separator", default=r"\t", show_default=True, metavar="TEXT", help="Between a mapper's fields.")
@click.option("--key-fields", type=click.IntRange(min=1), default=1, metavar="N", help="In the key.  [default: 1]")
@click.option("--key-separator", metavar="TEXT", help="Between fields inside the key.  [default: --separator]")
@click.option("--partition-by", metavar="KEYS", help="The key fields that choose a reducer, such as -k1,2.")
@click.option("--sort-by", metavar="KEYS", help="The order of keys, such as '-k1,1 -k2,2nr'.")
@job_options
def stream(
    mapper: str,
    reducer: str | None,
    combiner: str | None,
    separator: str,
    key_fields: int,
    key_separator: str | None,
    partition_by: str | None,
    sort_by: str | None,
    **options: Any,
) -> None:
    """Run shell commands as map and reduce.

    As in Hadoop Streaming, the mapper runs once for each file, or each 128MB of one, there is one reducer
    unless -r says otherwise, and a line of the form reporter:counter:GROUP,NAME,AMOUNT on stderr adds to a counter.
    """
    from . import stream_aggregate, stream_job, stream_keys

    invocation = Invocation(options)
    reducers = invocation.run_options.pop("n_reducers", 1)
    if reducer in (None, "NONE") or reducers == 0:
        if combiner or partition_by or sort_by or key_fields > 1:
            raise click.UsageError("--combiner and key fields need a --reducer, such as cat")
        reducer, reducers = None, 0
    if "" in (separator, key_separator):
        raise click.UsageError("a separator cannot be empty")
    between, inside = (os.fsencode(with_tab(mark)) for mark in (separator, key_separator or separator))
    partition_spans, sort_spans = stream_keys.parse_spans(partition_by or ""), stream_keys.parse_spans(sort_by or "")
    last = max((span.field for span in partition_spans + sort_spans), default=1)
    if between == inside and last > key_fields:
        raise click.UsageError(f"field {last} is not in the key; set --key-fields {last}")
    keying = stream_keys.Keying(between, key_fields, inside, partition_spans, sort_spans, reducers)
    shuffle = {} if reducer is None else {"reduce": stream_job.Reducer(reducer, reducers), "n_reducers": reducers}
    if reducer == "aggregate":
        shuffle["reduce"] = stream_aggregate.aggregate
    result = invocation.run(
        write.lines,
        map=stream_job.Mapper(mapper, combiner, keying),
        partitioner=stream_keys.partition_of if reducers > 1 else None,
        inputs=[read.chunks(invocation.files, **invocation.decoding), *[read.items([None])] * bool(reducers)],
        shard_size=_HADOOP_BLOCK,
        **shuffle,
    )
    print_counters(result)
