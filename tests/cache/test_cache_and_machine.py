"""The limits that the engine reads for itself are no input of a cached task."""

from mapreduce import emit, read, run
from mapreduce._os import machine


def test_a_task_does_not_depend_on_the_allocation_that_the_engine_reads(tmp_path, monkeypatch):
    def mapper(n):
        machine.usable_cores()  # as when a map iterates a source that reads a compressed tar
        emit(n, n)

    def cached_tasks(cores):
        monkeypatch.setenv("SLURM_CPUS_PER_TASK", cores)
        return run(mapper, inputs=read.items([1]), n_mappers=1, cache=tmp_path / "cache").stats.cached_tasks

    assert [cached_tasks("1"), cached_tasks("2")] == [0, 1]
