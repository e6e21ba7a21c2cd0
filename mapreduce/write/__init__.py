"""Sinks, which turn a job's pairs into files.

`table` writes rows. The others take a directory or URL, and the options of `Sink`.
"""

from ._sink import PartWriter, Sink
from ._table.sinks import Pairs as parquet
from ._table.sinks import Table as table
from ._text import JsonLines as jsonl
from ._text import Lines as lines
from ._text import Tsv as tsv

ACTIVITY = "writing"  # for the report

__all__ = ["PartWriter", "Sink", "jsonl", "lines", "parquet", "table", "tsv"]
