"""Hold a job's workers, directories and pipes, and release them however the job ends."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import TYPE_CHECKING

from .._backends.base import Backend
from .._fs import files, names
from .._os.cleanup import exits
from .._os.cleanup.janitor import Janitor, dispose
from .._os.cleanup.scratch import Scratch, default_parent

if TYPE_CHECKING:
    from .._fs.pipes import PipeCopier


class JobResources:
    """Everything that must not outlive a job."""

    def __init__(self, tmp_dir: str | None) -> None:
        self._tmp_dir = tmp_dir
        self.janitor = Janitor()
        self.pipes: list[PipeCopier] = []  # that are still being copied while the job runs
        self.before_removal = ExitStack()  # callbacks that run before the job's directories are removed
        self.after_removal = ExitStack()
        self.after_removal.callback(self.janitor.dismiss)
        self._backend: Backend | None = None
        self._scratch: Scratch | None = None
        self._directories: list[Scratch] = []

    def add_backend(self, backend: Backend) -> None:
        """Take charge of the job's workers. A Pool brings a janitor of its own."""
        self._backend = backend
        self.janitor = backend.janitor or self.janitor

    def add_directory(self, make: Callable[[], Scratch]) -> Scratch:
        """Make a directory that is removed when the job ends, even if the caller is killed."""
        with exits.uninterrupted():
            directory = make()
            self._directories.append(directory)
            self.janitor.watch(directory)
        return directory

    def keep_directory(self, directory: Scratch) -> None:
        """Leave a directory's removal to someone else."""
        self._directories.remove(directory)
        self.janitor.forget(directory)

    def scratch(self) -> Scratch:
        """Return the job's scratch directory. It is made at first use, so that a refused job leaves no trace."""
        if self._scratch is None:
            self._scratch = self.add_directory(lambda: Scratch(self._tmp_dir or default_parent()))
        return self._scratch

    def new_spool(self) -> str:
        """Return a new file name in scratch space, for the copy of an input."""
        return names.spool(self.scratch().path)

    def follow_pipe(self, pipe: str) -> tuple[str, bool]:
        """Start to copy a pipe. Returns where the copy is, and whether it is still growing."""
        from .._fs.pipes import PipeCopier

        copier = PipeCopier(pipe, files.absolute(self.new_spool()))
        if copier.is_followed:
            self.pipes.append(copier)
        return copier.location, copier.is_followed

    def stop_workers(self, failed: bool) -> None:
        with exits.uninterrupted():
            backend, self._backend = self._backend, None
            while self.pipes:
                self.pipes.pop().close()
            if backend is not None:
                backend.close(failed)

    def release(self) -> None:
        """Stop the workers, and then remove the directories. Every step is tried, even if an earlier one fails."""
        with exits.uninterrupted(), ExitStack() as steps:  # which runs them from the last to the first
            steps.callback(exits.unregister, self.release)
            steps.push(self.after_removal)
            for directory in self._directories:
                steps.callback(self.keep_directory, directory)
                steps.callback(dispose, directory)
            steps.push(self.before_removal)
            self.stop_workers(failed=True)
