"""Workers that are kept between jobs."""

import weakref

from .._os import machine
from .._os.cleanup import exits
from .._os.cleanup.janitor import Janitor
from .._values.amounts import count
from .._workers.pool import LocalPool


class Pool:
    """`n` worker processes for any number of jobs; by default, one for each usable core.

    >>> from mapreduce import Pool, emit, read, run
    >>> with Pool(2) as pool:
    ...     for power in (2, 3):
    ...         print(dict(run(lambda n: emit("sum", n**power), sum, inputs=read.items([1, 2]), backend=pool)))
    {'sum': 5}
    {'sum': 9}

    Workers keep their imports, and their state while `setup` is unchanged. Each job still sees the caller
    as it is at that call. Jobs that are submitted together take turns.
    """

    def __init__(self, n: int | None = None) -> None:
        size, janitor = count("n", n) or machine.usable_cores(), Janitor()
        workers = self._workers = LocalPool(size, janitor, lasting=True)

        def close() -> None:
            with exits.uninterrupted():
                workers.close()
                janitor.dismiss()
                exits.unregister(close)

        exits.register(close)
        self._close = weakref.finalize(self, close)
        self._close.atexit = False  # `exits` does it, after the jobs that use it
        janitor.watch()
        workers.crew.fill(workers.surroundings(), workers.size)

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
