"""The stages before the maps, in which workers find out what the caller would be slow to.

"borders" is for files that were cut inside records, and "survey" for columns that need the same types in every shard.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import groupby
from operator import attrgetter

from ..read._source import InputSplit
from .job import Job
from .messages import Shard
from .outcomes import BoundariesPayload, Outcome, SchemaPayload


def shards_for(
    job: Job, wholes: Sequence[InputSplit], shards: Sequence[Shard], workers: int | None
) -> dict[str, list[Shard]]:
    """By stage. With no number of `workers`, no task's pieces depend on any other's."""
    unsure = [piece for shard in shards for piece in shard if piece.states]
    workers = workers or len(unsure)
    wanted = {}
    for index, files in groupby(wholes, attrgetter("input")):
        inference = job.sources[index]._schema_capability
        if inference is not None and inference.is_needed(list(files)):
            wanted[index] = inference

    def surveyed(piece: InputSplit) -> InputSplit:
        return piece if wanted[piece.input].reads_records else piece._replace(slicing=None)

    typed = (tuple(surveyed(it) for it in shard if it.input in wanted) for shard in shards if wanted)
    return {
        "borders": [tuple(unsure[first::workers]) for first in range(min(workers, len(unsure)))],
        "survey": list(filter(None, typed)),
    }


class Findings:
    def __init__(self, job: Job, outcomes: Callable[[str], list[Outcome]]) -> None:
        """`outcomes` gives those of a stage."""
        self._job, self._outcomes = job, outcomes

    @cached_property
    def _states(self) -> dict[tuple[int, int, int], tuple[int, int]]:
        found, state = {}, 0
        for index, number, start, effect in sorted(
            it for own in self._outcomes("borders") for it in own.payload_as(BoundariesPayload).effects
        ):
            before = state if start else 0
            found[index, number, start] = before, (state := effect[before])
        return found

    @cached_property
    def _types(self) -> dict[int, str]:
        found = defaultdict(list)
        for index, types in (
            entry for outcome in self._outcomes("survey") for entry in outcome.payload_as(SchemaPayload).types
        ):
            found[index].append(types)
        merged = {}
        for index, schemas in found.items():
            inference = self._job.sources[index]._schema_capability
            assert inference is not None
            merged[index] = inference.merge(schemas)
        return merged

    def added_to(self, piece: InputSplit, stage: str) -> InputSplit:
        """With all that the stages before this one have found."""
        if piece.states and stage != "borders":
            piece = piece._replace(states=self._states[piece.input, piece.number, piece.start])
        return (
            piece._replace(types=self._types[piece.input]) if stage == "map" and piece.input in self._types else piece
        )
