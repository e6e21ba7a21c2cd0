"""Workers that are kept between jobs."""

import weakref
from collections.abc import Callable
from types import FunctionType

from .._backends.local import LocalWorkers
from .._checks import count
from .._driver.options import PoolSetup, SharedPool
from .._fs import files, names
from .._os import machine, stdio
from .._os.cleanup import exits
from .._os.cleanup.janitor import Janitor
from .._os.cleanup.scratch import Scratch, default_parent
from .._worker.channel import SetupBundle
from . import checks


class Pool:
    """Keeps `n` worker processes for any number of jobs; by default, one for each usable core.

    >>> from mapreduce import Pool, context, emit, read, run
    >>> with Pool(2, setup=lambda: {"rate": 10}) as pool:
    ...     for power in (2, 3):
    ...         total = lambda n: emit("sum", n**power * context().state["rate"])
    ...         print(dict(run(total, sum, inputs=read.items([1, 2]), backend=pool)))
    {'sum': 50}
    {'sum': 90}

    `setup` runs once in each worker, before its first task. What it returns is `context().state` in every job that
    has no `setup` of its own. Each job sees the caller's globals as they are at that call, and nothing of an earlier
    job. Jobs that are submitted together take turns.
    """

    def __init__(self, n: int | None = None, setup: Callable[[], object] | None = None) -> None:
        if setup is not None:
            checks.arguments("setup", setup, {0: ""})
        size, janitor = count("n", n) or machine.usable_cores(), Janitor()
        workers = self._workers = LocalWorkers(size, janitor, lasting=True)
        directories: list[Scratch] = []

        def close() -> None:
            with exits.uninterrupted():
                workers.close()
                for directory in directories:
                    directory.remove()
                janitor.dismiss()
                exits.unregister(close)

        exits.register(close)
        self._close = weakref.finalize(self, close)
        self._close.atexit = False  # `exits` does it, after the jobs that use it
        self._setup: PoolSetup | None = None
        try:
            janitor.watch()
            workers.crew.fill(workers.surroundings(), workers.size)
            if setup is not None:
                directories.append(Scratch(default_parent()))
                janitor.watch(*directories)
                self._setup = _pack(setup, directories[0])
                workers.setup = SetupBundle(self._setup.bundle.path, workers.surroundings())
        except BaseException:
            self._close()
            raise

    def _share(self) -> SharedPool:
        """Return what a job needs of this Pool."""
        return SharedPool(self, self._workers, self._setup)

    def close(self) -> None:
        """End the workers. A job that is still running on them fails."""
        self._close()

    def __enter__(self) -> "Pool":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> str:
        raise TypeError("a Pool serves only the process that made it")

    def __repr__(self) -> str:
        return f"<Pool of {self._workers.size}{', closed' if self._workers.closed else ''}>"


def _pack(setup: Callable[[], object], directory: Scratch) -> PoolSetup:
    from .._cache.digest import digest
    from .._serialize import bundling, bytecode

    if isinstance(setup, FunctionType) and (assigned := bytecode.mentions_of(setup.__code__, None).assigned):
        stdio.say(
            f"the Pool's setup assigns the global {min(assigned)}, but each job gets the caller's globals. "
            "Return the value, and read it from context().state"
        )
    bundle = bundling.write_setup_bundle(setup, lambda: files.NewFile(names.bundle(directory.local)))
    return PoolSetup(setup, bundle, digest(setup).text)
