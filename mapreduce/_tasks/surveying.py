"""One attempt of a task that finds the types of a shard's columns."""

from contextlib import suppress
from itertools import groupby
from operator import attrgetter

from .._plan.messages import Outcome, Progress
from ..errors import BadFileError
from ..read._place import Place
from .task import Task


class SurveyTask(Task):
    _path: str | None = None
    _done = 0

    def run(self) -> Outcome:
        types = []
        for index, pieces in groupby(self.assignment.shard, attrgetter("input")):
            source, found = self.job.sources[index], []
            for piece in pieces:
                self._path, self._done = piece.path, self._done + 1
                with suppress(*[BadFileError] if self.job.skip_bad_files else ()):  # the map will find it bad too
                    found.append(source._types_in(piece))
            types += [(index, source._merged_types(found))] if found else []
        return Outcome(types=tuple(types))

    def where(self) -> str:
        return str(Place(self._path))

    def progress(self, exact: bool) -> Progress:
        return Progress(self.attempt, 0, 0, self._done, self.where())
