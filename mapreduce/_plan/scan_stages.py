"""Plan the stages that scan the input before the maps, and pass on what they find.

Workers do these scans, since the caller would be slow at them. The stage "boundaries" finds where rows start, in files
whose split points may lie inside one. The stage "schema" infers the column types that every shard must share.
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
    job: Job, files: Sequence[InputSplit], shards: Sequence[Shard], workers: int | None
) -> dict[str, list[Shard]]:
    """Return the shards of each scanning stage. With no number of `workers`, no task's splits depend on another's."""
    return {"boundaries": _boundary_shards(shards, workers), "schema": _schema_shards(job, files, shards)}


def _boundary_shards(shards: Sequence[Shard], workers: int | None) -> list[Shard]:
    uncertain = [split for shard in shards for split in shard if split.states]
    tasks = min(workers or len(uncertain), len(uncertain))
    return [tuple(uncertain[first::tasks]) for first in range(tasks)]


def _schema_shards(job: Job, files: Sequence[InputSplit], shards: Sequence[Shard]) -> list[Shard]:
    reads_records = {}  # for each input that needs a schema
    for index, input_files in groupby(files, attrgetter("input")):
        inference = job.sources[index]._schema_capability
        if inference is not None and inference.is_needed(list(input_files)):
            reads_records[index] = inference.reads_records
    if not reads_records:
        return []
    schema_shards = []
    for shard in shards:
        splits = [split for split in shard if split.input in reads_records]
        if splits:
            schema_shards.append(
                tuple(split if reads_records[split.input] else split._replace(slicing=None) for split in splits)
            )
    return schema_shards


class Findings:
    """What the scanning stages have found."""

    def __init__(self, job: Job, outcomes_of_stage: Callable[[str], list[Outcome]]) -> None:
        self._job = job
        self._outcomes_of_stage = outcomes_of_stage

    def added_to(self, split: InputSplit, stage: str) -> InputSplit:
        """Return a split with all that the stages before this one have found out about it."""
        if split.states and stage != "boundaries":
            split = split._replace(states=self._states[split.input, split.number, split.start])
        if stage == "map" and split.input in self._types:
            split = split._replace(types=self._types[split.input])
        return split

    @cached_property
    def _states(self) -> dict[tuple[int, int, int], tuple[int, int]]:
        """The parser's state at the start and end of each split, found by following each file from its start."""
        outcomes = self._outcomes_of_stage("boundaries")
        scans = [scan for outcome in outcomes for scan in outcome.payload_as(BoundariesPayload).transitions]
        states = {}
        end_state = 0
        for index, number, start, transitions in sorted(scans):
            start_state = end_state if start else 0
            end_state = transitions[start_state]
            states[index, number, start] = start_state, end_state
        return states

    @cached_property
    def _types(self) -> dict[int, str]:
        """The merged schema of each input that needs one."""
        schemas_by_input = defaultdict(list)
        for outcome in self._outcomes_of_stage("schema"):
            for index, schema in outcome.payload_as(SchemaPayload).types:
                schemas_by_input[index].append(schema)
        merged = {}
        for index, schemas in schemas_by_input.items():
            inference = self._job.sources[index]._schema_capability
            assert inference is not None
            merged[index] = inference.conclude(schemas)
        return merged
