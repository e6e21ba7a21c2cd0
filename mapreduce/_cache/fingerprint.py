"""What must be unchanged for a job's finished tasks to be used again."""

import pickle
import sys
from collections.abc import Callable, Sequence
from typing import Any

from .._bundle import settings
from .._bundle.data import Unsendable
from .._bundle.digest import digest
from .._plan.job import Job
from .._plan.messages import Shard
from .._store import files


def _state(source_or_sink: Any, *ignored: str) -> Any:
    state = source_or_sink.__getstate__() or {}
    return type(source_or_sink), {k: v for k, v in state.items() if k not in ignored} if isinstance(
        state, dict
    ) else state


def of_job(
    job: Job, classes: list[type], shards: Sequence[Shard], in_caller: bool, hear: Callable[[str], object]
) -> dict[str, str]:
    """Options that cannot change the answer, such as `memory`, are left out."""
    functions = job.maps, job.input_names, job.reduce, job.combine, job.partitioner, job.sort_values, job.setup
    sinks = {
        name: (_state(it, "overwrite", "directory"), files.absolute(it.directory)) for name, it in job.sinks.items()
    }
    hash_seed = hash("seed") if in_caller and callable(job.partitioner) else None
    try:
        return {
            "code or globals": digest((functions, classes, sys.version_info[:2]), hear=hear),
            "settings": digest(settings.affecting_answers()),
            "n_reducers or output": digest((job.n_reducers, sinks, hash_seed)),
            "input or sharding": digest(
                (
                    [_state(source, "_patterns") for source in job.sources],
                    [[job.sources[piece.input]._identify(piece) for piece in shard] for shard in shards],
                )
            ),
        }
    except (Unsendable, RecursionError, pickle.PicklingError) as error:
        raise TypeError(f"`resume` needs a job that can be pickled, to recognise it: {error}") from None
