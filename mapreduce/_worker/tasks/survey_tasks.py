"""Attempts of the tasks that come before the maps."""

from contextlib import suppress
from itertools import groupby
from operator import attrgetter

from ..._plan.messages import Progress
from ..._plan.outcomes import BoundariesPayload, Outcome, SchemaPayload
from ...errors import BadFileError
from ...read._location import RecordLocation
from .base import Task

ACTIVITY = "reading"  # for the report


class SurveyTask(Task):
    """Finds the types of a shard's columns."""

    _path: str | None = None
    _done = 0

    def run(self) -> Outcome:
        types = []
        for index, pieces in groupby(self.assignment.shard, attrgetter("input")):
            inference, found = self.job.sources[index]._schema_capability, []
            assert inference is not None
            for piece in pieces:
                self._path, self._done = piece.path, self._done + 1
                with suppress(*[BadFileError] if self.job.skip_bad_files else ()):  # the map will find it bad too
                    found.append(inference.infer(piece))
            types += [(index, inference.merge(found))] if found else []
        return Outcome(SchemaPayload(tuple(types), self.has_next_slice()))

    def where(self) -> str:
        return str(RecordLocation(self._path))

    def progress(self, exact: bool) -> Progress:
        return Progress(self.attempt, 0, 0, self._done, self.where())


class BordersTask(SurveyTask):
    def run(self) -> Outcome:
        effects = []
        for piece in self.assignment.shard:
            self._path, self._done = piece.path, self._done + 1
            splitting = self.job.sources[piece.input]._split_capability
            assert splitting is not None
            effects.append((piece.input, piece.number, piece.start, tuple(splitting.state_transitions(piece))))
        return Outcome(BoundariesPayload(tuple(effects)))
