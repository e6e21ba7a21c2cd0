"""Publish a job's outputs: check them before any work, and put the accepted parts in them afterwards, all or nothing.

Each output has a `Publisher` (`_publishers.py`), which goes through three steps.

1. When it is made, it checks that the job may write there, and makes a hidden staging directory.
2. After the last task, `take` gathers the accepted parts in that directory, and numbers them.
3. `publish` locks all outputs, has each publisher prepare the one move that commits it, and gives those moves to
   `_commit/protocol.py`.

A file, or a new local directory, is made beside its destination and renamed. Any other directory has its parts replaced
as `_commit/replacement.py` describes. `_SUCCESS` is empty, since people run `cat out/*`.

`_overwrite.py` decides which existing files a job may replace. `_partitions/` has the publisher that replaces only
some of a table's partitions.
"""

from collections.abc import Iterable

from .._commit import recovery, replacement
from .._commit.protocol import commit
from .._fs import files, names
from ._publishers import DirectoryPublisher, FilePublisher, Publisher, ScratchOwner, destination_of
from ._sink import Sink


def finish_killed_commit(sink: Sink) -> None:
    """Finish the commit that a killed job left in a sink's directory, if there is one.

    A job that may read its own output calls this before it lists its inputs, since this moves parts.
    """
    directory = destination_of(sink)
    with files.writing_to(directory, "output"), recovery.exclusive_access([names.join(directory, names.PUBLISHING)]):
        replacement.complete_pending(directory)


def publisher_for(sink: Sink, inputs: Iterable[str], own_scratch: ScratchOwner) -> Publisher:
    """Check a sink's output, and return its publisher. The output may not replace any of the locations in `inputs`."""
    if sink._is_one_file:
        return FilePublisher(sink, inputs, own_scratch)
    if sink.overwrite == "partitions":
        from ._partitions.publisher import PartitionPublisher

        return PartitionPublisher(sink, inputs, own_scratch)
    return DirectoryPublisher(sink, inputs, own_scratch)


def publish(publishers: list[Publisher]) -> dict[Publisher, list[str]]:
    """Commit the parts that the publishers have taken, and return their final paths."""

    def complete() -> None:
        for publisher in publishers:
            publisher.complete()

    directories = [publisher for publisher in publishers if isinstance(publisher, DirectoryPublisher)]
    with files.writing_to(" or ".join(publisher.destination for publisher in publishers), "output"):
        while True:
            with recovery.exclusive_access([publisher.lock_target for publisher in publishers]):
                to_restage = [directory for directory in directories if directory.needs_restaging()]
                if not to_restage:
                    commit([publisher.prepare() for publisher in publishers], complete)
                    return {publisher: publisher.final_paths() for publisher in publishers}
            for directory in to_restage:
                directory.restage_inside()
