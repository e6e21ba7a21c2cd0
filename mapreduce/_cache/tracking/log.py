"""The dependencies that one process has collected."""

import hashlib

from .dependencies import Dependency


class DependencyLog:
    """It only grows: what one task has read may stay in memory, so it counts for all later tasks of the process."""

    def __init__(self) -> None:
        self.taken: set[Dependency] = set()
        self._new: set[Dependency] = set()
        self.name = ""  # of all that this job has taken

    def add(self, dependency: Dependency) -> None:
        if dependency not in self.taken:
            self._new.add(dependency)

    def withdraw(self, dependency: Dependency) -> None:
        """Remove one that the running task has added."""
        self._new.discard(dependency)

    def everything(self) -> list[Dependency]:
        return [*self.taken, *self._new]

    def begin_job(self) -> None:
        """Have the next `take` give everything, since this job's store may know nothing of the earlier jobs."""
        self._new, self.taken, self.name = self._new | self.taken, set(), ""

    def take(self) -> tuple[Dependency, ...]:
        """Return those that were added since the last call, and give the longer log a new name."""
        new, self._new = tuple(sorted(self._new.copy())), set()
        self.taken.update(new)
        if new:
            self.name = hashlib.sha256(ascii((self.name, new)).encode()).hexdigest()
        return new
