"""Run a benchmark's script, and note what each attempt and the caller cost:  record.py NOTES SCRIPT ARGUMENT...

However many workers there are, only as many as this machine has cores get their attempt at a time, so that none is
charged for sharing a core. For the same reason no reduce is told of idle workers. It needs Linux.
"""

import os
import sys
import time

from mapreduce._backends.process_pool import ProcessPool
from mapreduce._backends.worker_process import WorkerProcess
from mapreduce._driver.coordinator import Coordinator
from mapreduce._plan.messages import Finished

CORES = os.cpu_count()
notes = {"spawns": [], "attempts": [], "messages": 0}
waiting, running, sent, used = [], {}, {}, {}
plain_add, plain_flush = ProcessPool._add_worker, WorkerProcess.flush
plain_handle, plain_run = Coordinator._handle, Coordinator.run


def add_worker(*arguments):
    plain_add(*arguments)
    notes["spawns"].append(time.process_time())


def admit():
    while waiting and len(running) < CORES:
        worker = waiting.pop(0)
        running[worker.assignment.attempt] = worker._process.pid
        plain_flush(worker)


def flush(worker):
    sent[worker.assignment.attempt] = time.process_time()
    waiting.append(worker)
    admit()


def handle(coordinator, event, workers):
    notes["messages"] += hasattr(event, "attempt")
    if isinstance(event, Finished):
        attempt, pid = event.attempt, running.pop(event.attempt)
        before, used[pid] = used.get(pid, 0), time.clock_gettime(~pid << 3 | 2)  # that process's CPU clock
        notes["attempts"].append((*attempt.key, used[pid] - before, sent[attempt]))
        admit()
    plain_handle(coordinator, event, workers)


def run(coordinator, *arguments):
    notes.setdefault("began", time.process_time())
    plain_run(coordinator, *arguments)
    notes["ended"], notes["own"] = time.process_time(), time.thread_time()


ProcessPool._add_worker, WorkerProcess.flush, Coordinator._handle, Coordinator.run = add_worker, flush, handle, run
path, sys.argv = sys.argv[1], sys.argv[2:]
with open(sys.argv[0]) as source:
    script = sys.modules["__main__"] = type(sys)("__main__")
    exec(compile(source.read(), sys.argv[0], "exec"), vars(script))
own = time.thread_time() - notes["own"]
notes["after"] = own + (time.process_time() - notes["ended"] - own) / 8  # the threads that remove files
notes["exits"] = sum(os.times()[2:4]) - sum(used.values())
with open(path, "w") as file:
    file.write(repr(notes))
