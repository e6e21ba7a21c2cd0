"""Tell an adaptive cluster that a job could use more workers.

It grows with the tasks that wait at its scheduler, and ours wait in the caller. So tasks that no worker
can take wait there in their place. Dask guesses half a second for each, and adds a thread for every five seconds.
"""

from typing import Any

from ..._fs import names

_TASKS_FOR_A_THREAD, _MOST_TASKS = 10, 5000


class Demand:
    def __init__(self, client: Any) -> None:
        self._client = client
        self._futures: list[Any] = []

    def set(self, threads: int) -> None:
        wanted = min(_MOST_TASKS, threads * _TASKS_FOR_A_THREAD)
        while len(self._futures) > wanted:
            self._futures.pop().release()
        if keys := [names.unique("mapreduce_demand-") for _ in range(wanted - len(self._futures))]:
            self._futures += self._client.map(abs, range(len(keys)), key=keys, resources={"mapreduce demand": 1})
