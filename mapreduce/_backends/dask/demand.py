"""Tell an adaptive cluster that a job could use more workers.

Such a cluster grows with the tasks that wait at its scheduler, but our attempts wait in the caller. So we submit
placeholder tasks that need a resource which no worker has. Dask guesses that each takes half a second, and adds a
thread for every five seconds of waiting work.
"""

from distributed import Client, Future

from ..._fs import names

_TASKS_PER_THREAD = 10
_MAX_TASKS = 5000


class Demand:
    """Holds the placeholder tasks that wait at the Dask scheduler."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._futures: list[Future] = []

    def set(self, threads: int) -> None:
        """Submit or release placeholders, so that they ask for this many threads."""
        wanted = min(_MAX_TASKS, threads * _TASKS_PER_THREAD)
        while len(self._futures) > wanted:
            self._futures.pop().release()
        keys = [names.unique("mapreduce_demand-") for _ in range(wanted - len(self._futures))]
        if keys:
            self._futures += self._client.map(abs, range(len(keys)), key=keys, resources={"mapreduce demand": 1})
