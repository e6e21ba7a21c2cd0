"""A bundle's file: the pickles, then the buffers that they refer to, then this table and its offset."""

import os
import pickle
from typing import BinaryIO, NamedTuple

from .arrival import Own
from .chance import Chance
from .places import Place
from .settings import Settings

ALIGNMENT = 64  # of buffers, as Arrow and vector instructions like it


class Namespace(NamedTuple):
    name: str
    package: str | None
    file: str | None
    how: str  # "import"; "reuse" an import if there is one; or make it, and "list" it in sys.modules or "hide" it


class Layer(NamedTuple):
    """How much of everything the walk had met when it ended a part of the pickle."""

    offset: int = 0
    pickles: int = 0
    buffers: int = 0
    spaces: int = 0
    classes: int = 0
    twins: int = 0


class Contents(NamedTuple):
    setup_digest: str  # of the first layer; empty where there is none, or no worker will see a second job
    layers: tuple[Layer, Layer]  # what `setup` reaches, and then the rest
    buffers: list[tuple[int, int]]  # where each starts and ends
    spaces: list[Namespace]
    imports: list[str]  # in the caller's order
    own: list[Own]
    twins: list[Place]
    lists_subclasses: bool
    remade: set[tuple[str, str]]
    cells: dict[str, object]  # a notebook's source, for tracebacks
    argv: list[str]
    settings: Settings
    chance: Chance


def to_bytes(contents: Contents, offset: int) -> bytes:
    return pickle.dumps(contents, 5) + offset.to_bytes(8)


def read(file: BinaryIO) -> Contents:
    file.seek(-8, os.SEEK_END)
    file.seek(int.from_bytes(file.read(8)))
    contents: Contents = pickle.load(file)
    return contents
