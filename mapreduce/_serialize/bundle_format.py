"""Define the layout of a bundle's file: the pickles, the buffers that they refer to, a table, and its offset."""

import os
import pickle
from typing import TYPE_CHECKING, Literal, NamedTuple

from .object_paths import ObjectPath
from .rng import RngSeeds
from .settings import Settings

if TYPE_CHECKING:
    from .unpicklable import WorkerObject

ALIGNMENT = 64  # of buffers, which Arrow and vector instructions prefer

# A worker can "import" a module, or "reuse" it if something has imported it. Otherwise it makes an empty module, and
# will either "register" that in sys.modules or keep it "private".
ModuleSource = Literal["import", "reuse", "register", "private"]


class ModuleEntry(NamedTuple):
    """Tells a worker how to get the module for one of the caller's namespaces."""

    name: str
    package: str | None
    file: str | None
    source: ModuleSource


class BundleTable(NamedTuple):
    """Holds what a worker must know before it can load the pickles. It contains none of the user's objects."""

    pickle_count: int  # the last pickle holds the payload
    buffers: list[tuple[int, int]]  # where each starts and ends
    modules: list[ModuleEntry]  # by the numbers of their namespaces
    imports: list[str]  # in the caller's order
    import_counts: dict[str, int]  # by which a Pool's worker tells that the caller has reloaded a module
    pool_numbers: dict[int, int]  # maps a class's or sentinel's number here to that in the bundle of the Pool's `setup`
    worker_objects: "list[WorkerObject]"
    default_connection: str | None  # a description of DuckDB's, if the job's modules may use it
    counterparts: list[ObjectPath]
    lists_subclasses: bool  # the job's code uses `__subclasses__`
    assigned_globals: set[tuple[str, str]]  # the module and name of each global that the job's functions assign
    notebook_cells: dict[str, object]  # entries for `linecache`
    argv: list[str]
    shared_files: list[str]  # that the caller has open, and workers may append to
    settings: Settings
    rng_seeds: RngSeeds


def to_bytes(table: BundleTable, offset: int) -> bytes:
    """Return the end of a bundle's file, to be written at this offset."""
    return pickle.dumps(table, 5) + offset.to_bytes(8)


def read(path: str) -> BundleTable:
    """Return the table of the bundle in this file."""
    with open(path, "rb") as file:
        file.seek(-8, os.SEEK_END)
        file.seek(int.from_bytes(file.read(8)))
        table: BundleTable = pickle.load(file)
    return table
