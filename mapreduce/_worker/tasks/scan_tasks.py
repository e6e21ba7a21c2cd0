"""Attempts of the tasks that scan the input before the maps: for column types, and for row boundaries."""

from itertools import groupby
from operator import attrgetter

from ..._plan.messages import Progress
from ..._plan.outcomes import BoundariesPayload, Outcome, SchemaPayload
from ...errors import BadFileError
from ...read._location import RecordLocation
from ...read._source import InputSplit
from .base import Task

ACTIVITY = "reading"  # for the report


class _ScanTask(Task):
    """A task whose progress is the number of splits that it has begun."""

    _path: str | None = None
    _splits_begun = 0

    def _begin(self, split: InputSplit) -> None:
        self._path = split.path
        self._splits_begun += 1

    def where(self) -> str:
        return str(RecordLocation(self._path))

    def progress(self, exact: bool) -> Progress:
        return Progress(self.attempt, done=0, total=0, records=self._splits_begun, place=self.where())


class SchemaTask(_ScanTask):
    """Infers the types of a shard's columns."""

    def run(self) -> Outcome:
        types = []
        for index, splits in groupby(self.assignment.shard, attrgetter("input")):
            inference = self.job.sources[index]._schema_capability
            assert inference is not None
            schemas = []
            for split in splits:
                self._begin(split)
                try:
                    schemas.append(inference.infer(split))
                except BadFileError:
                    if not self.job.skip_bad_files:  # or else the map will find it bad too
                        raise
            if schemas:
                types.append((index, inference.merge(schemas)))
        return Outcome(SchemaPayload(tuple(types), self.has_next_slice()))


class BoundariesTask(_ScanTask):
    """Finds the parser's state at the end of each split, for each state that it might have at the start."""

    def run(self) -> Outcome:
        transitions = []
        for split in self.assignment.shard:
            self._begin(split)
            splitting = self.job.sources[split.input]._split_capability
            assert splitting is not None
            transitions.append((split.input, split.number, split.start, tuple(splitting.state_transitions(split))))
        return Outcome(BoundariesPayload(tuple(transitions)))
