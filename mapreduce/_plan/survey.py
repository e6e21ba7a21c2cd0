"""A stage before the maps, for inputs whose columns must have the same types in every shard."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import groupby
from operator import attrgetter

from ..read._source import Piece
from .job import Job
from .messages import Outcome, Shard


def shards_for(job: Job, wholes: Sequence[Piece], shards: Sequence[Shard]) -> list[Shard]:
    wanted = {at for at, own in groupby(wholes, attrgetter("input")) if job.sources[at]._needs_survey(list(own))}
    return list(filter(None, (tuple(it for it in shard if it.input in wanted) for shard in shards if wanted)))


def merged(job: Job, outcomes: Iterable[Outcome]) -> dict[int, str]:
    """Each input's types."""
    found = defaultdict(list)
    for index, types in (entry for outcome in outcomes for entry in outcome.types):
        found[index].append(types)
    return {index: job.sources[index]._merged_types(own) for index, own in found.items()}
