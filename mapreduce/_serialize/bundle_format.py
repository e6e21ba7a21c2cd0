"""A bundle's file: the pickles, then the buffers that they refer to, then this table and its offset."""

import os
import pickle
from typing import NamedTuple

from .object_paths import ObjectPath
from .rebuild import WorkerObject
from .rng import RngSeeds
from .settings import Settings

ALIGNMENT = 64  # of buffers, as Arrow and vector instructions like it


class Namespace(NamedTuple):
    name: str
    package: str | None
    file: str | None
    how: str  # "import"; "reuse" an import if there is one; or make it, and "list" it in sys.modules or "hide" it


class BundleTable(NamedTuple):
    pickles: int  # the last of them holds the job
    buffers: list[tuple[int, int]]  # where each starts and ends
    spaces: list[Namespace]
    imports: list[str]  # in the caller's order
    import_counts: dict[str, int]  # by which a pool's worker tells that a module was reloaded
    pool_classes: dict[int, int]  # by a class's or sentinel's number here, that in the bundle of the pool's `setup`
    own: list[WorkerObject]
    default_connection: str | None  # DuckDB's, described, where the job's modules may use it
    twins: list[ObjectPath]
    lists_subclasses: bool
    remade: set[tuple[str, str]]
    cells: dict[str, object]  # a notebook's source, for tracebacks
    argv: list[str]
    shared_files: list[str]  # that the caller has open, and workers may add to
    settings: Settings
    chance: RngSeeds


def to_bytes(contents: BundleTable, offset: int) -> bytes:
    return pickle.dumps(contents, 5) + offset.to_bytes(8)


def read(path: str) -> BundleTable:
    with open(path, "rb") as file:
        file.seek(-8, os.SEEK_END)
        file.seek(int.from_bytes(file.read(8)))
        contents: BundleTable = pickle.load(file)
    return contents
