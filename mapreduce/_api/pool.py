"""The public `Pool` class, which keeps worker processes between jobs."""

import weakref
from collections.abc import Callable
from types import FunctionType

from .._backends.local import LocalWorkers
from .._checks import worker_count
from .._driver.options import PoolSetup, SharedPool
from .._fs import files, names
from .._os import machine, stdio
from .._os.cleanup import exits
from .._os.cleanup.janitor import Janitor
from .._os.cleanup.scratch import Scratch, default_parent
from .._worker.channel import SetupBundle
from . import checks


class Pool:
    """Keeps worker processes alive between jobs, so that each job is spared their start-up and their imports.

    Pass it as the `backend` of `run`, `submit`, `imap` or `Dataset`. Use it in a `with` block, or call `close`.

    Each job sees the caller's globals as they are when that job starts, and nothing that an earlier job left behind.
    Jobs that are submitted together take turns.

    Args:
        n: The number of workers. The default is the number of usable cores.
        setup: A function that runs once in each worker, for example to load a model. Its result is `context().state` in
            every job that has no `setup` of its own. It must return what it loads, and not assign it to a global.

    Example:
        >>> from mapreduce import Pool, context, emit, read, run
        >>> def total(n):
        ...     emit("sum", n * context().state["rate"])
        >>> with Pool(2, setup=lambda: {"rate": 10}) as pool:
        ...     for numbers in ([1, 2], [3, 4]):
        ...         print(dict(run(total, sum, inputs=read.items(numbers), backend=pool)))
        {'sum': 30}
        {'sum': 70}
    """

    def __init__(self, n: int | None = None, setup: Callable[[], object] | None = None) -> None:
        if setup is not None:
            checks.check_function("setup", setup, {0: ""})
        size = worker_count("n", n) or machine.usable_cores()
        janitor = Janitor()
        workers = LocalWorkers(size, janitor, persistent=True)
        self._workers = workers
        directories: list[Scratch] = []

        # This must not refer to `self`, or the Pool could never be garbage-collected.
        def close() -> None:
            with exits.uninterrupted():
                workers.close()
                for directory in directories:
                    directory.remove()
                janitor.dismiss()
                exits.unregister(close)

        exits.register(close)
        self._close = weakref.finalize(self, close)
        self._close.atexit = False  # at exit, `exits` closes the Pool, after the jobs that use it
        self._setup: PoolSetup | None = None
        try:
            janitor.watch()
            workers.processes.grow_to(size, workers.worker_environment())
            if setup is not None:
                directories.append(Scratch(default_parent()))
                janitor.watch(*directories)
                self._setup = _pack_setup(setup, directories[0])
                workers.setup = SetupBundle(self._setup.bundle.path, workers.worker_environment())
        except BaseException:
            self._close()
            raise

    def _share(self) -> SharedPool:
        """Return what a job needs of this Pool."""
        return SharedPool(self, self._workers, self._setup)

    def close(self) -> None:
        """Stop the workers. A job that is still running on them fails. The Results of finished jobs stay readable."""
        self._close()

    def __enter__(self) -> "Pool":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> str:
        raise TypeError("a Pool serves only the process that made it")

    def __repr__(self) -> str:
        state = ", closed" if self._workers.closed else ""
        return f"<Pool of {self._workers.size}{state}>"


def _pack_setup(setup: Callable[[], object], directory: Scratch) -> PoolSetup:
    """Write the bundle of a Pool's `setup`. Warns if it assigns a global, which no job would see."""
    from .._cache.digest import digest
    from .._serialize import bundling, bytecode

    if isinstance(setup, FunctionType):
        assigned = bytecode.mentions_of(setup.__code__, None).assigned
        if assigned:
            stdio.say(
                f"the Pool's setup assigns the global {min(assigned)}, but each job gets the caller's globals. "
                "Return the value, and read it from context().state"
            )
    bundle = bundling.write_setup_bundle(setup, lambda: files.NewFile(names.bundle(directory.local)))
    return PoolSetup(setup, bundle, digest(setup).text)
