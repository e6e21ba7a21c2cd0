"""A real Dask cluster, and real S3, web and FTP servers, on loopback."""

import gzip
import http.client
import http.server
import json
import os
import re
import socket
import subprocess
import sys
import threading
from contextlib import ExitStack, suppress
from functools import partial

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


def serve(stack, module, *arguments):
    """Run a server whose last argument is its port, until the stack closes. Returns the port."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [sys.executable, "-m", module, *map(str, arguments), str(port)]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    stack.callback(process.wait)
    stack.callback(process.kill)

    def listens():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    wait_until(listens, 60)
    return port


class S3Server(ExitStack):
    def __init__(self):
        super().__init__()
        self.port = serve(self, "moto.server", "-H", "127.0.0.1", "-p")
        self.endpoint = f"http://127.0.0.1:{self.port}"
        self.env = {
            "AWS_ACCESS_KEY_ID": "dummy-id",
            "AWS_SECRET_ACCESS_KEY": "dummy-secret",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_ENDPOINT_URL": self.endpoint,
            "NO_PROXY": "127.0.0.1",
            "no_proxy": "127.0.0.1",
        }


class _Handler(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def _reply(self):
        web = self.server
        if web.upstream:
            connection = http.client.HTTPConnection("127.0.0.1", web.upstream)
            sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            connection.request(self.command, self.path, sent, dict(self.headers))
            with connection.getresponse() as reply:
                return reply.status, dict(reply.headers), reply.read()
        with open(self.translate_path(self.path), "rb") as file:
            body = file.read()
        if web.gzips:
            return 200, {"Content-Encoding": "gzip"}, gzip.compress(body)
        if not web.ranges or not (span := re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))):
            return 200, {}, body
        start, end = int(span[1]), min(len(body), int(span[2]) + 1)
        if start >= end:
            return 416, {}, b""
        return 206, {"Content-Range": f"bytes {start}-{end - 1}/{len(body)}"}, body[start:end]

    def do_GET(self):
        if not self.server.upstream and not os.path.isfile(self.translate_path(self.path)):
            return super().do_GET()
        status, headers, body = self._reply()
        status, headers, body = self.server.tamper(self, status, {"Content-Length": len(body)} | headers, body)
        self.send_response_only(status)
        for name, value in headers.items():
            self.send_header(name, value)
        with suppress(ConnectionError):
            self.end_headers()
            self.wfile.write(b"" if self.command == "HEAD" else body)

    do_HEAD = do_GET


class WebServer(http.server.ThreadingHTTPServer):
    """Serves a directory, or stands before the server at the port `upstream`. `tamper` may change each reply."""

    def __init__(self, directory=None, ranges=True, gzips=False, upstream=None):
        super().__init__(("127.0.0.1", 0), partial(_Handler, directory=directory))
        self.ranges, self.gzips, self.upstream = ranges, gzips, upstream
        self.tamper = lambda request, *reply: reply
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.02,)).start()

    def server_close(self):
        self.shutdown()
        super().server_close()
