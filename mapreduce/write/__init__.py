"""Sinks, which say where and how a job writes its output.

    table       Rows as CSV, TSV, JSON Lines, Parquet or Excel, in one file or in a directory. The usual choice.
    tsv         A directory of `key<TAB>value` lines.
    lines       A directory of lines that hold only the values.
    jsonl       A directory of `{"key": ..., "value": ...}` lines.
    parquet     A directory of Parquet files with the columns `key` and `value`.
    Sink        The base class of your own sinks, whose `open` returns a `PartWriter`.

Pass a sink to `run` as `output` or in `side_outputs`, or to `Dataset.write`. A plain path works there too: a name such
as "out.csv" or "out.parquet" means `table`, and a name with no extension means `tsv`. A Dataset has rows and no keys,
so for it `tsv`, `jsonl` and `parquet` write rows as `table` does.

Writing is atomic: a job's outputs appear together when it succeeds, and a job that fails changes nothing. An output
that already exists is refused, unless its sink has `overwrite=True`.

Example:
    >>> from mapreduce import emit_keys, read, run, write
    >>> table = write.table("counts.csv", key="word", value="n", overwrite=True)
    >>> run(lambda line: emit_keys(line.split(), 1), sum, inputs=read.items(["up up down"]), output=table).paths
    ['counts.csv']
    >>> list(read.lines("counts.csv"))
    ['word,n', 'down,1', 'up,2']
"""

from ._sink import PartWriter, Sink
from ._table.sinks import Pairs as parquet
from ._table.sinks import Table as table
from ._text import JsonLines as jsonl
from ._text import Lines as lines
from ._text import Tsv as tsv

ACTIVITY = "writing"  # for the report

__all__ = ["PartWriter", "Sink", "jsonl", "lines", "parquet", "table", "tsv"]
