"""The command `mapreduce stream`, which runs shell commands as map and reduce, like Hadoop Streaming."""

import os
from typing import Any

import click

from mapreduce import read, write

from .job_options import Invocation, Options, job_options, unescape_tab
from .messages import print_counters

_HADOOP_BLOCK_SIZE = "128MB"


@click.command()
@click.option(
    "--mapper", required=True, metavar="CMD", help="A command that reads input lines and prints key<TAB>value lines."
)
@click.option(
    "--reducer", metavar="CMD", help="A command that reads the mapper's lines, sorted by key, and prints the output."
)
@click.option(
    "--combiner", metavar="CMD", help="A command that reduces sorted batches of a mapper's lines before the shuffle."
)
@click.option(
    "--separator",
    default=r"\t",
    show_default=True,
    metavar="TEXT",
    help="The separator between the fields that the mapper prints.",
)
@click.option(
    "--key-fields",
    type=click.IntRange(min=1),
    default=1,
    metavar="N",
    help="The key is the first N fields of a line.  [default: 1]",
)
@click.option(
    "--key-separator", metavar="TEXT", help="The separator between fields inside the key.  [default: --separator]"
)
@click.option("--partition-by", metavar="KEYS", help="The key fields that choose a reducer, such as -k1,2.")
@click.option(
    "--sort-by",
    metavar="KEYS",
    help="The sort order of keys, such as '-k1,1 -k2,2nr'. n is numeric, and r is descending.",
)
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

    This works like Hadoop Streaming. The mapper runs once for each file, or once for each 128MB of a larger file.
    There is one reducer, unless you ask for more with -r. To add to a counter, a command prints
    reporter:counter:GROUP,NAME,AMOUNT on stderr.
    """
    from . import stream_aggregate, stream_job, stream_keys

    invocation = Invocation(options)
    reducers = invocation.run_options.pop("n_reducers", 1)
    if reducer in (None, "NONE") or reducers == 0:
        if combiner or partition_by or sort_by or key_fields > 1:
            raise click.UsageError("--combiner and key fields need a --reducer, such as cat")
        reducer = None
        reducers = 0

    if "" in (separator, key_separator):
        raise click.UsageError("a separator cannot be empty")
    rules = stream_keys.KeyRules(
        separator=os.fsencode(unescape_tab(separator)),
        key_fields=key_fields,
        key_separator=os.fsencode(unescape_tab(key_separator or separator)),
        partition_by=stream_keys.parse_key_field_specs(partition_by or ""),
        sort_by=stream_keys.parse_key_field_specs(sort_by or ""),
        reducers=reducers,
    )
    last_field = max((spec.field for spec in rules.partition_by + rules.sort_by), default=1)
    if rules.separator == rules.key_separator and last_field > key_fields:
        raise click.UsageError(f"field {last_field} is not in the key; set --key-fields {last_field}")

    inputs: list[read.Source] = [read.chunks(invocation.files, **invocation.decoding)]
    reduce_options: Options = {}
    if reducer is not None:
        inputs.append(read.items([None]))  # for this record, the mapper emits the markers that start the reducers
        reduce_options["n_reducers"] = reducers
        if reducer == "aggregate":
            reduce_options["reduce"] = stream_aggregate.aggregate
        else:
            reduce_options["reduce"] = stream_job.Reducer(reducer, reducers)
    result = invocation.run(
        write.lines,
        map=stream_job.Mapper(mapper, combiner, rules),
        partitioner=stream_keys.partition_of if reducers > 1 else None,
        inputs=inputs,
        shard_size=_HADOOP_BLOCK_SIZE,
        **reduce_options,
    )
    print_counters(result)
