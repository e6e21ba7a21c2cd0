"""Sinks: how a job's pairs become files.

Each takes a directory or URL, and the options `overwrite`, `name` and `compression` of `Sink`.
"""

from ._parquet import Parquet as parquet
from ._sink import PartWriter, Sink
from ._text import JsonLines as jsonl
from ._text import Lines as lines
from ._text import Tsv as tsv

__all__ = ["PartWriter", "Sink", "jsonl", "lines", "parquet", "tsv"]
