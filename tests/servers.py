"""A real Dask cluster and a real S3 server, on loopback."""

import json
import os
import socket
import subprocess
import sys
from contextlib import ExitStack

import psutil
from support import wait_until


class Cluster(ExitStack):
    def __init__(self, directory, env=None, tls=()):
        super().__init__()
        self._directory, self._env, self._tls = directory, env or {}, list(tls)
        self._started = 0
        contact = directory / "scheduler.json"
        self._dask("scheduler", "--port=0", f"--scheduler-file={contact}", *["--protocol=tls"] * bool(tls))
        wait_until(lambda: contact.exists() and contact.read_text().endswith("}"), 60)
        self.address = json.loads(contact.read_text())["address"]

    def _dask(self, role, *arguments, env=None):
        """Each process has a directory of its own, and cannot import the tests' modules."""
        self._started += 1
        home = self._directory / f"{role}-{self._started}"
        home.mkdir()
        local = ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]
        process = subprocess.Popen(
            [sys.executable, "-m", f"distributed.cli.dask_{role}", *local, *self._tls, *arguments],
            cwd=home,
            env=os.environ | self._env | {"TMPDIR": str(home)} | (env or {}),
            stderr=self.enter_context(open(home / "log", "w")),
        )
        self.callback(process.wait)
        self.callback(process.kill)
        return psutil.Process(process.pid)

    def add_worker(self, threads=1, env=None):
        return self._dask("worker", self.address, f"--nthreads={threads}", "--no-nanny", env=env)

    def connect(self, workers, **options):
        from distributed import Client

        client = self.enter_context(Client(self.address, set_as_default=False, **options))
        client.wait_for_workers(workers, timeout=60)
        return client


class S3Server(ExitStack):
    def __init__(self):
        super().__init__()
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        command = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(port)]
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        self.callback(process.wait)
        self.callback(process.kill)
        self.endpoint = f"http://127.0.0.1:{port}"
        self.env = {
            "AWS_ACCESS_KEY_ID": "dummy-id",
            "AWS_SECRET_ACCESS_KEY": "dummy-secret",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_ENDPOINT_URL": self.endpoint,
            "NO_PROXY": "127.0.0.1",
            "no_proxy": "127.0.0.1",
        }
        wait_until(lambda: self._listens(port), 60)

    @staticmethod
    def _listens(port):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0
