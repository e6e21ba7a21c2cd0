"""Pickle a job for its workers, as it is at the moment of the call."""

import linecache
import os
import pickle

from ._job import Job, Workspace
from ._shuffle.classes import ClassTable
from ._shuffle.pickling import JobPickler
from ._tasks import module_state

_ROLES = ("map", "reduce", "combine", "partitioner", "sort_values", "setup", "sources", "sink", "retry_on")
_UNPICKLABLE = (TypeError, ValueError, RuntimeError, pickle.PicklingError)


class Shipment:
    """Classes can still join the table, as inputs are planned, until the shipment is sealed."""

    def __init__(self, job: Job, required: bool) -> None:
        self._pickler = JobPickler()
        try:
            self._pickler.dump(job)
        except _UNPICKLABLE as error:
            if required:
                raise TypeError(
                    f"`{_culprit(job)}` cannot be sent to workers: {error}. If it uses a global such as a "
                    "connection or an open file, make that in `setup`, and get it from context().state"
                ) from None
        # In an order that a resumed job will find again.
        classes = sorted(self._pickler.classes, key=lambda cls: (cls.__module__, cls.__qualname__))
        self.classes = ClassTable(classes, growing=True)
        self.imported_names = self._pickler.imported_names
        self.settings = module_state.capture(self._pickler.functions, self._pickler.named)

    def seal(self, workspace: Workspace) -> bytes:
        """The second pickle refers to objects of the first, so workers get each class once."""
        self.classes.growing = False
        self.classes.modules |= self._pickler.modules
        functions = list(self._pickler.functions)
        # A notebook's cells are in no file, so tracebacks in workers could not show their lines.
        used = {function.__code__.co_filename for function in functions}
        cells = {name: linecache.cache[name] for name in used & linecache.cache.keys() if not os.path.exists(name)}
        cells = {name: entry for name, entry in cells.items() if len(entry) > 1}  # not a lazy entry
        self._pickler.dump((self.classes, workspace, functions, cells, [setting for setting, _ in self.settings]))
        self._pickler.clear_memo()
        return self._pickler.file.getvalue()


def _culprit(job: Job) -> str:
    for role in _ROLES:
        try:
            JobPickler().dump(getattr(job, role))
        except _UNPICKLABLE:
            return {"sources": "inputs", "sink": "output"}.get(role, role)
    return "the job"
