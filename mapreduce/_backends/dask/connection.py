"""The caller's connection to a Dask cluster: it lists the workers, and calls the functions of `host` on them.

Everything that is sent to Dask from here is a local function that refers to nothing in mapreduce. Such functions are
pickled by value, so the Dask scheduler needs no mapreduce, and a worker that has none can say so.
"""

import sys
import threading
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from distributed import Client, Future

from ... import __version__
from ..._fs import names
from ...errors import MapReduceError, WorkerLostError
from . import host

WorkerInfo = dict[str, Any]  # what the Dask scheduler says of one worker

_LEAVE_SECONDS = 5.0


class ClusterConnection:
    """Wraps the user's `distributed.Client`, or a client that it opens itself for a scheduler's address."""

    def __init__(self, cluster: str | Client) -> None:
        self._owns_client = isinstance(cluster, str)
        try:
            self.client = Client(cluster, set_as_default=False) if isinstance(cluster, str) else cluster
        except OSError as error:
            raise MapReduceError(f"cannot reach the Dask scheduler at {cluster}: {error}") from None
        if self.client.asynchronous:
            raise ValueError("backend must be a synchronous distributed.Client")
        self._call_host, self._leave = _make_remote_functions()

    def list_workers(self) -> dict[str, WorkerInfo]:
        """Return all workers of the cluster by address. Raises WorkerLostError if the scheduler is out of reach."""
        try:
            if self.client.status != "running":
                raise OSError(f"the client is {self.client.status}")
            # In some versions, scheduler_info() would give only the five workers that the client has cached.
            return dict(self.client.sync(self.client.scheduler.identity, n_workers=-1)["workers"])
        except (OSError, KeyError) as error:
            raise WorkerLostError(f"the connection to the Dask scheduler is lost: {error}") from None

    def submit(self, address: str, function: Callable[..., object], *arguments: object) -> Future:
        """Run a function of `host` as a Dask task that is pinned to one worker. The task's key is its last argument."""
        call_host = self._call_host
        name = function.__name__
        key = names.unique(f"mapreduce_{name}-")
        # The arguments go in a closure, since Dask would take a string that equals a key for a dependency.
        return self.client.submit(
            lambda: call_host(name, *arguments, key), key=key, pure=False, retries=0, workers=[address]
        )

    def run_everywhere(self, function: Callable[..., object], *arguments: object) -> list[object]:
        """Call a function of `host` on every worker, and return each one's result or exception."""
        call_host = self._call_host
        name = function.__name__
        return list(self.client.run(lambda: call_host(name, *arguments), on_error="return").values())

    def leave(self, token: str, addresses: list[str]) -> None:
        """Tell these workers to leave the job, and wait a few seconds at most for them to do so."""

        def tell_workers() -> None:
            with suppress(Exception):
                self.client.run(self._leave, token, workers=addresses, on_error="ignore")

        thread = threading.Thread(target=tell_workers, daemon=True)
        thread.start()
        thread.join(_LEAVE_SECONDS)

    def close(self) -> None:
        """Close the client, unless it is the user's."""
        if self._owns_client:
            self.client.close()


def _make_remote_functions() -> tuple[Callable[..., object], Callable[..., Awaitable[None]]]:
    """Return two functions that a Dask worker can run even if it has no mapreduce.

    The first calls a function of `host` by its name, or returns a `host.Refusal` if the worker's versions of mapreduce
    and Python are not the caller's. The second calls `host.leave` through it.
    """
    ours = f"mapreduce {__version__} on Python {sys.version_info[0]}.{sys.version_info[1]}"
    host_module = host.__name__
    leave_name = host.leave.__name__

    def call_host(name: str, *arguments: object) -> Any:
        from importlib import import_module
        from sys import version_info

        try:
            version = import_module("mapreduce").__version__
        except ImportError:
            return "version", f"does not have mapreduce. Install {ours} there"
        theirs = f"mapreduce {version} on Python {version_info[0]}.{version_info[1]}"
        if theirs != ours:
            return "version", f"has {theirs}. Install {ours} there, as the caller has"
        return getattr(import_module(host_module), name)(*arguments)

    async def leave(token: str, dask_worker: Any) -> None:  # Dask fills a parameter of this name with the worker
        await call_host(leave_name, token, dask_worker.address)

    return call_host, leave
