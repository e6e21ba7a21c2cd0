"""Collect the dependencies of the tasks that one process runs."""

import hashlib

from .dependencies import Dependency


class DependencyLog:
    """Holds a process's dependencies. What one task has read may stay in memory, so it counts for all later tasks."""

    def __init__(self) -> None:
        self.taken: set[Dependency] = set()
        self._new: set[Dependency] = set()
        self.name = ""  # a digest of all that this job has taken

    def add(self, dependency: Dependency) -> None:
        """Record a dependency for the next `take`, unless an earlier one has returned it."""
        if dependency not in self.taken:
            self._new.add(dependency)

    def withdraw(self, dependency: Dependency) -> None:
        """Remove a dependency that the current task has added."""
        self._new.discard(dependency)

    def everything(self) -> list[Dependency]:
        """Return all the dependencies, whether or not they have been taken."""
        return [*self.taken, *self._new]

    def begin_job(self) -> None:
        """Have the next `take` give everything, since this job's store may know nothing of the earlier jobs."""
        self._new = self._new | self.taken
        self.taken = set()
        self.name = ""

    def peek(self) -> tuple[str, tuple[Dependency, ...]]:
        """Return the dependencies that were added since the last `take`, after a name for the log with them."""
        new = tuple(sorted(self._new.copy()))
        if not new:
            return self.name, new
        return hashlib.sha256(ascii((self.name, new)).encode()).hexdigest(), new

    def take(self) -> tuple[Dependency, ...]:
        """Return the dependencies that were added since the last call, and give the longer log a new name."""
        self.name, new = self.peek()
        self._new = set()
        self.taken.update(new)
        return new
