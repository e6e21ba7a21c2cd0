"""The suite `simulate`: drive the real coordinator with simulated workers, at sizes beyond this machine."""

import heapq
import random
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor

from mapreduce._driver.coordinator import Coordinator
from mapreduce._encoding.runfile import Run
from mapreduce._plan.job import Policy
from mapreduce._plan.messages import Capacity, Finished, Lost, Progress, Started
from mapreduce._plan.outcomes import MapPayload, Outcome, ReducePayload, TaskFiles
from mapreduce._plan.stages import Stage
from mapreduce._report.progress import ProgressMonitor
from mapreduce._report.status import StatusTracker
from mapreduce.read._source import InputSplit

WORKERS = 256
SHARD = 64 << 20


class SimulatedWorkers:
    """Each attempt takes a random time, sends one heartbeat, and one time in a thousand loses its worker."""

    def __init__(self, partitions):
        self._partitions = partitions
        self._rng = random.Random(1)
        self._now = 0.0
        self._ends = []
        self._news = [Capacity(WORKERS)]

    def start(self, assignment):
        heapq.heappush(self._ends, (self._now + self._rng.uniform(1, 2), assignment.attempt))
        self._news += [Started(assignment.attempt, "worker"), Progress(assignment.attempt, 1, SHARD, 1, "")]

    def stop(self, attempt):
        raise AssertionError("nothing here is slow enough to be stopped")

    def want(self, workers):
        pass

    def poll(self, timeout):
        news, self._news = self._news, []
        if self._ends:
            self._now, attempt = heapq.heappop(self._ends)
            run = Run(
                f"/scratch/{attempt.stage}-{attempt.task:05}-0-0123456789abcdef.run", SHARD, SHARD, self._partitions, 9
            )
            outcome = Outcome(
                MapPayload() if attempt.stage == "map" else ReducePayload(), TaskFiles((run,)), size=SHARD
            )
            lost = self._rng.random() < 0.001
            news.append(Lost(attempt, "simulated") if lost else Finished(attempt, outcome))
        return news


def simulate(maps, partitions):
    """Return the CPU seconds and the peak MB that it takes to coordinate a job of this size."""
    shards = [(InputSplit(0, "input", "input", n * SHARD, (n + 1) * SHARD, SHARD),) for n in range(maps)]
    began = time.process_time()
    monitor = ProgressMonitor(progress=False, name=None)
    monitor.begin(StatusTracker(maps, maps * SHARD, partitions))
    with tempfile.TemporaryDirectory() as directory:
        stages = Stage.of_shards("map", shards), Stage("reduce", partitions)
        coordinator = Coordinator(stages, Policy(), {}, directory, [monitor.observe])
        coordinator.run(SimulatedWorkers(partitions), cancelled=lambda: False)
    assert coordinator.scheduler.stage == "done" and len(coordinator.accepted) == maps + partitions
    return time.process_time() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def main(bench):
    sizes = [(1000, 10)] if bench.options.tiny else [(10_000, 1000), (100_000, 10), (100_000, 1000)]
    print(f"{'maps':>8}{'partitions':>12}{'CPU seconds':>13}{'peak MB':>9}   with {WORKERS} workers")
    for maps, partitions in sizes:
        with ProcessPoolExecutor(1) as fresh:
            seconds, peak = fresh.submit(simulate, maps, partitions).result()
        print(f"{maps:>8,}{partitions:>12,}{seconds:>13.2f}{peak:>9.0f}")
