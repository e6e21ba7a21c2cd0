"""Fixtures for all tests.

The folders here follow the package's. They are not packages: pytest puts each of them, and this one, on `sys.path`,
from where workers import test modules and helpers by their bare names. So no two files may have the same name.
"""

import functools
import gc
import os
import subprocess
import sys
import tempfile
import textwrap
import threading

import psutil
import pytest
from hypothesis import HealthCheck, settings
from servers import Cluster, S3Server

import mapreduce
from mapreduce._os import user_code

_CALM = {"deadline": None, "database": None, "suppress_health_check": list(HealthCheck)}
settings.register_profile("quick", derandomize=True, max_examples=30, **_CALM)
settings.register_profile("thorough", max_examples=3000, **_CALM)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))


def pytest_configure():
    """Let Python cache bytecode, or each of the tests' many processes would compile all that it imports again."""
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    sys.dont_write_bytecode = False


@pytest.fixture(autouse=True)
def scratch(tmp_path_factory, monkeypatch):
    """The default scratch space, and a check after every test that no file or process is left."""
    directory = tmp_path_factory.mktemp("scratch")
    monkeypatch.setenv("TMPDIR", str(directory))
    monkeypatch.setattr(tempfile, "tempdir", str(directory))
    yield directory
    if list(directory.glob("mapreduce-*")):
        gc.collect()
    assert not list(directory.glob("mapreduce-*"))
    commands = [" ".join(child.cmdline()) for child in psutil.Process().children() if child.status() != "zombie"]
    assert not [command for command in commands if "mapreduce._os" in command]


@pytest.fixture(autouse=True)
def ignore_earlier_threads(monkeypatch):
    """Keep threads that other tests left, such as a Dask client's, from counting as an inline job's user code."""
    is_running, this = user_code.is_running, threading.current_thread()
    others = [thread for thread in threading.enumerate() if thread is not this and "mapreduce" not in thread.name]

    def is_running_for_this_test():
        return is_running() and not any(
            thread.ident == threading.get_ident() and thread.is_alive() for thread in others
        )

    if others:
        monkeypatch.setattr(user_code, "is_running", is_running_for_this_test)


@pytest.fixture(scope="session")
def s3_server():
    with S3Server() as server, pytest.MonkeyPatch.context() as patch:
        for name, value in server.env.items():
            patch.setenv(name, value)
        yield server


@pytest.fixture
def s3(s3_server):
    import s3fs

    return s3fs.S3FileSystem(endpoint_url=s3_server.endpoint, use_listings_cache=False)


@pytest.fixture
def bucket(s3):
    name = f"bucket-{os.urandom(4).hex()}"
    s3.mkdir(name)
    return f"s3://{name}"


@pytest.fixture(scope="session")
def dask_client(tmp_path_factory, s3_server):
    with Cluster(tmp_path_factory.mktemp("cluster"), s3_server.env) as cluster:
        cluster.add_worker(threads=2)
        cluster.add_worker(threads=1)
        yield cluster.connect(workers=2)


# The tests of Dask itself are in backends/. Running all the others on it too is left to `pytest -m slow`.
_DASK = pytest.param("dask", marks=[pytest.mark.xdist_group("dask"), pytest.mark.slow])


def _backend(request):
    return request.getfixturevalue("dask_client") if request.param == "dask" else request.param


@pytest.fixture(params=["inline", "processes", _DASK])
def run(request):
    """`mapreduce.run`, on each backend in turn."""
    return functools.partial(mapreduce.run, backend=_backend(request))


@pytest.fixture(params=["processes", _DASK])
def backend(request):
    """The backends whose workers can die."""
    return _backend(request)


@pytest.fixture
def pool():
    with mapreduce.Pool(2) as workers:
        yield workers


@pytest.fixture
def inline():
    return functools.partial(mapreduce.run, backend="inline")


@pytest.fixture
def file(tmp_path):
    def write(content, name="input.txt"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return str(path)

    return write


@pytest.fixture
def trace(tmp_path):
    """An empty directory, for `support.note` and `support.meet`."""
    (tmp_path / "trace").mkdir()
    return str(tmp_path / "trace")


class Scripts:
    """Runs a user's program, as a process of its own, in the test's directory."""

    def __init__(self, directory):
        self.directory = directory
        self.started = []

    def start(self, source, *arguments, env=None, **options):
        (self.directory / "script.py").write_text(textwrap.dedent(source))
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "stdin": subprocess.PIPE, "text": True}
        env = os.environ | {"PYTHONPATH": os.path.dirname(__file__)} | (env or {})
        command = [sys.executable, "script.py", *map(str, arguments)]
        self.started.append(subprocess.Popen(command, cwd=self.directory, env=env, **pipes | options))
        return self.started[-1]

    def run(self, source, *arguments, stdin="", **options):
        process = self.start(source, *arguments, **options)
        out, err = process.communicate(stdin, timeout=150)
        return subprocess.CompletedProcess(process.args, process.returncode, out, err)

    def output(self, source, *arguments, **options):
        done = self.run(source, *arguments, **options)
        assert done.returncode == 0, done.stderr
        return done.stdout


@pytest.fixture
def script(tmp_path):
    scripts = Scripts(tmp_path)
    yield scripts
    for process in scripts.started:
        with process:
            process.kill()
