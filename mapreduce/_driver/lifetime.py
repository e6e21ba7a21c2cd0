"""What a job holds from its call to its end, and lets go of however it ends."""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import TYPE_CHECKING

from .._api.options import Options
from .._backends.base import Backend
from .._fs import files, names
from .._os import stdio
from .._os.cleanup import exits
from .._os.cleanup.janitor import Janitor, dispose
from .._os.cleanup.scratch import Scratch, default_parent
from .._report.progress import ProgressMonitor
from .._report.status import JobPhase
from ..errors import MapReduceError, StorageError, printable, redact

if TYPE_CHECKING:
    from .._fs.pipes import PipeCopier
    from .._report.history import History


class Lifetime:
    def __init__(self, options: Options) -> None:
        self.options = options
        self.monitor = ProgressMonitor(options.progress, options.name)
        self.cancelled = threading.Event()
        self.history: History | None = None
        if options.report is not None:
            from .._report import history

            self.history = history.History(options.name)
        self.janitor = Janitor()
        self.settle: Callable[[], None] = lambda: None  # the job's effect on the caller's random generators
        self.before_cleanup, self.cleanup = ExitStack(), ExitStack()  # and so before and after its directories go
        self.cleanup.callback(self.janitor.dismiss)
        self._backend: Backend | None = None
        self._scratch: Scratch | None = None
        self._owned: list[Scratch] = []
        self.pumps: list[PipeCopier] = []
        self.has_published = False

    def use(self, backend: Backend) -> None:
        self._backend, self.janitor = backend, backend.janitor or self.janitor

    def scratch(self) -> Scratch:
        """It is made at its first use, so that a job which is refused leaves no trace."""
        if self._scratch is None:
            self._scratch = self.own(lambda: Scratch(self.options.tmp_dir or default_parent()))
        return self._scratch

    def follow(self, pipe: str) -> tuple[str, bool]:
        """Where its copy is, and whether that goes on beside the job."""
        from .._fs.pipes import PipeCopier

        pump = PipeCopier(pipe, files.absolute(names.spool(self.scratch().path)))
        self.pumps += [pump] * pump.is_followed
        return pump.location, pump.is_followed

    def own(self, make: Callable[[], Scratch]) -> Scratch:
        with exits.uninterrupted():
            self._owned.append(directory := make())
            self.janitor.watch(directory)
        return directory

    def disown(self, directory: Scratch) -> None:
        self._owned.remove(directory)
        self.janitor.forget(directory)

    def stop_workers(self, failed: bool) -> None:
        with exits.uninterrupted():
            backend, self._backend = self._backend, None
            while self.pumps:
                self.pumps.pop().close()
            if backend is not None:
                backend.close(failed)

    def _clean_up(self) -> None:
        with exits.uninterrupted(), ExitStack() as last:
            last.callback(exits.unregister, self._clean_up)
            last.push(self.cleanup)
            for directory in self._owned:
                last.callback(self.disown, directory)
                last.callback(dispose, directory)
            last.push(self.before_cleanup)
            self.stop_workers(failed=True)

    @contextmanager
    def ending_on_error(self) -> Iterator[None]:
        try:
            exits.register(self._clean_up)
            yield
        except BaseException as error:
            if isinstance(error, MapReduceError) and self.options.name is not None:
                error.args = (f"{printable(self.options.name, keep='')}: {error}",)
            self.end(error)
            raise

    @contextmanager
    def after_commit(self, problem: str) -> Iterator[None]:
        """Report a step's error on stderr if outputs have been published, since the job can then no longer fail."""
        try:
            yield
        except Exception as error:
            if not self.has_published:
                raise
            if not isinstance(error, BrokenPipeError):  # a reader such as `head` has seen enough
                with suppress(OSError, ValueError):  # stderr may be closed too
                    stdio.say(redact(f"the output is complete, but {problem}: {type(error).__name__}: {error}"))

    def end(self, error: BaseException | None) -> None:
        with self.after_commit("cleaning up failed"):
            self._clean_up()
        interrupted = self.cancelled.is_set() or isinstance(error, KeyboardInterrupt)
        phase: JobPhase = "done" if error is None else "cancelled" if interrupted else "failed"
        with self.after_commit("the last call of `progress` failed"):
            self.monitor.end(phase)
        if self.history is not None and (path := self.options.report) is not None:
            from .._report.page import render

            try:
                with files.writing_to(path.rpartition("/")[0], "report"):
                    files.store_of(path).put(path, render(self.history, self.monitor.status, error))
            except StorageError as trouble:  # which must cost neither the result nor the job's own error
                stdio.say(f"no report was written: {trouble}")
