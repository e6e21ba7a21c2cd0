"""The default numbers of workers and bytes follow the job's allocation, and not the whole machine."""

import os

import pytest

from mapreduce._os import machine

MB, GB = 1 << 20, 1 << 30


@pytest.fixture
def node(tmp_path, monkeypatch):
    """A machine of 64 cores and 256 GB. Call it to set environment variables."""
    for name in list(os.environ):
        if name.startswith(("SLURM_", "PYTHON_CPU_COUNT")):
            monkeypatch.delenv(name)
    sysconf, sizes = os.sysconf, {"SC_PAGE_SIZE": 4096, "SC_PHYS_PAGES": 256 * GB // 4096}
    monkeypatch.setattr(os, "sysconf", lambda name: sizes.get(name) or sysconf(name))
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: set(range(64)), raising=False)
    monkeypatch.setattr(machine, "_CGROUPS", str(tmp_path / "cgroup"))
    monkeypatch.setattr(machine, "_MEMBERSHIP", str(tmp_path / "membership"))
    machine._cgroup_limits.cache_clear()
    yield monkeypatch.setenv
    machine._cgroup_limits.cache_clear()


@pytest.mark.parametrize(
    ("variables", "cores", "memory"),
    [
        ({}, 64, 256 * GB),
        ({"SLURM_CPUS_PER_TASK": "4", "SLURM_CPUS_ON_NODE": "16", "SLURM_MEM_PER_NODE": "2000"}, 4, 2000 * MB),
        ({"SLURM_CPUS_ON_NODE": "16", "SLURM_MEM_PER_CPU": "1024"}, 16, 16 * GB),
        ({"SLURM_CPUS_PER_TASK": "100", "SLURM_MEM_PER_NODE": "0"}, 64, 256 * GB),
        ({"PYTHON_CPU_COUNT": "3"}, 3, 256 * GB),
        ({"PYTHON_CPU_COUNT": "default", "SLURM_CPUS_PER_TASK": "", "SLURM_MEM_PER_NODE": "-1"}, 64, 256 * GB),
    ],
)
def test_environment_variables(node, variables, cores, memory):
    for name, value in variables.items():
        node(name, value)
    assert (machine.usable_cores(), machine.usable_memory()) == (cores, memory)


def test_cgroup_v2(node, file):
    file("0::/job/step\n", "membership")
    for name, text in {"cpu.max": "250000 100000", "memory.max": 8 * GB, "memory.high": "max"}.items():
        file(f"{text}\n", f"cgroup/job/{name}")
    for name, text in {"cpu.max": "max 100000", "memory.max": "max", "memory.high": 2 * GB}.items():
        file(f"{text}\n", f"cgroup/job/step/{name}")
    assert (machine.usable_cores(), machine.usable_memory()) == (3, 2 * GB)


@pytest.mark.parametrize("mount", ["cpu,cpuacct", "cpuacct,cpu", "cpu"])
def test_cgroup_v1(node, file, mount):
    file("5:memory:/job\n4:cpuacct,cpu:/job\n3:cpuset:/\n", "membership")
    for group, quota in {".": -1, "job": 200000}.items():
        file(f"{quota}\n", f"cgroup/{mount}/{group}/cpu.cfs_quota_us")
        file("100000\n", f"cgroup/{mount}/{group}/cpu.cfs_period_us")
    file(f"{GB}\n", "cgroup/memory/job/memory.limit_in_bytes")
    assert (machine.usable_cores(), machine.usable_memory()) == (2, GB)


def test_a_free_threaded_python_loads_the_compiled_module_quietly(script):
    source = """
        import sys, warnings

        class FreeThreaded:
            def find_spec(self, name, *rest):
                if name == "mapreduce._native._compiled":
                    print("warned")
                    message = f"The global interpreter lock (GIL) has been enabled to load module {name!r}"
                    warnings.warn(message, RuntimeWarning)

        warnings.simplefilter("error", RuntimeWarning)
        sys.meta_path.insert(0, FreeThreaded())
        import mapreduce._native.loops
    """
    assert script.output(source, env={"MAPREDUCE_PURE_PYTHON": ""}) == "warned\n"
