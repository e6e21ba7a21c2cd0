"""Reading from web servers: index pages, redirects, encodings, proxies and time limits."""

import gzip
import http.server
import io
import re
import threading
import time
from contextlib import suppress
from email.utils import formatdate
from types import SimpleNamespace

import fsspec
import pyarrow.parquet
import pytest
from support import records

from mapreduce import InputError, read
from mapreduce._compression.zstd import zstd
from mapreduce._fs import http_client, remote


class Handler(http.server.BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def do_GET(self):
        self.server.requests.append(self)
        reply = self.server.routes.get(self.path, (404, {}, b""))
        if callable(reply):
            reply = reply(self)
        status, headers, body = (200, {}, reply) if isinstance(reply, bytes) else reply
        self.send_response_only(status)
        for name, value in headers.items():
            self.send_header(name, value)
        with suppress(ConnectionError):
            self.end_headers()
            for chunk in [body] if isinstance(body, bytes) else body:
                self.wfile.write(chunk)


@pytest.fixture
def site(monkeypatch):
    """A server whose `routes` map an exact request target to a body, a whole reply, or a function that gives one."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.routes, server.requests, server.url = {}, [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.005,)).start()
        yield server
        server.shutdown()


@pytest.fixture(autouse=True)
def pauses(monkeypatch):
    """The seconds that were to be waited between tries."""
    waited = []
    monkeypatch.setattr(remote, "time", SimpleNamespace(sleep=waited.append))
    return waited


def page(*links, head=""):
    return 200, {"Content-Type": "text/html"}, (head + "".join(f'<a href="{link}">x</a>' for link in links)).encode()


def redirect(target):
    return 302, {"Location": target}, b""


def ranged(request, body, etag):
    start, last = map(int, re.findall(r"\d+", request.headers["Range"]))
    end = min(len(body), last + 1)
    return 206, {"Content-Range": f"bytes {start}-{end - 1}/{len(body)}", "ETag": etag}, body[start:end]


def test_links_of_an_index_page(site):
    ignored = ["../", "?C=N;O=D", "#top", "/elsewhere.log", "mailto:a@b", "%2Ehidden", "c.log?download=1", "c.log#end"]
    links = ["./a:b.log", "b.log?x=1", "R&amp;D.log", f"{site.url}/d/c.log", "/d/deep/e f.log", "sub", "bare", "é.log"]
    site.routes = {
        "/d/": page(*ignored, *links, head='<!-- <a href="old.log"> --><A HREF=g.log>'),
        "/d/a:b.log": b"a",
        "/d/b.log?x=1": b"b",
        "/d/R&D.log": b"R",
        "/d/c.log": b"c",
        "/d/deep/e%20f.log": b"e",
        "/d/g.log": b"g",
        "/d/%C3%A9.log": b"z",
        "/d/sub": redirect("/d/sub/"),
        "/d/sub/": page("..", "s.log"),
        "/d/sub/s.log": b"s",
        "/d/bare": page("/d/bare/n.log"),
        "/d/bare/n.log": b"n",
    }
    assert records(f"{site.url}/d/") == records(f"{site.url}/d/**/*.log") == list("Rabncegsz")
    assert records(f"{site.url}/d/*.log") == list("Rabcgz")


@pytest.mark.parametrize("target", ["/mirror/v2/", "/mirror/v2/index.html"])
def test_links_are_relative_to_a_redirected_index(inline, site, target):
    site.routes = {
        "/d/?key=1": redirect(target),
        target: page("day=1/", "latest", "/mirror/"),
        "/mirror/v2/latest": redirect("day=1/"),
        "/mirror/v2/day=1/": page("a.csv", head='<base href="/mirror/v2/day=1/">'),
        "/mirror/v2/day=1/a.csv": b"n\n1\n",
    }
    result = inline(lambda path, row: [(path, row)], inputs=read.csv(f"{site.url}/d/?key=1"))
    assert list(result) == [(f"{site.url}/d/day=1/a.csv", {"n": "1", "day": 1})]


def test_a_login_in_the_url_is_used_for_the_files_of_its_index(site):
    site.routes = {"/d/": page("a"), "/d/a": b"a"}
    assert records(site.url.replace("//", "//user:secret@") + "/d/") == ["a"]
    assert {request.headers["Authorization"] for request in site.requests} == {"Basic dXNlcjpzZWNyZXQ="}


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        (redirect("/login"), "the server redirects it to the unrelated page"),
        (redirect("/"), "the server redirects it to the unrelated page"),
        ((403, {}, b""), "HTTP 403"),
        ((404, {}, b""), "no such file"),
    ],
)
def test_a_link_that_fails_is_not_a_bad_file(site, reply, reason):
    site.routes = {"/d/": page("a.log", "b.txt"), "/d/a.log": reply, "/d/b.txt": b"b", "/login": page(), "/": page()}
    with pytest.raises(InputError, match=rf"d/a\.log: {reason}"):
        records(f"{site.url}/d/", skip_bad_files=1)
    assert records(f"{site.url}/d/*.txt") == ["b"]


def test_ranges_of_two_versions_are_not_mixed(site):
    def two_mirrors(request):
        is_old = request.headers["Range"].startswith("bytes=0-")
        return ranged(request, b"old\n" * 30_000, '"1"') if is_old else ranged(request, b"new\n" * 30_000, '"2"')

    site.routes["/f"] = two_mirrors
    with pytest.raises(InputError, match="changed while the job ran"):
        records(f"{site.url}/f", shard_size=40_000, skip_bad_files=1)


def test_the_time_limit_is_on_silence(site, monkeypatch):
    def stalling():
        yield b"a\n"
        finished.wait(60)

    site.routes["/f"], finished = lambda request: (200, {}, stalling()), threading.Event()
    monkeypatch.setattr(http_client, "_SILENCE_SECONDS", 0.05)
    try:
        with pytest.raises(InputError, match=r"(?i)/f: .*timeout"):
            records(f"{site.url}/f")
    finally:
        finished.set()


def test_a_download_may_take_any_time(site, monkeypatch):
    def slow():
        for _ in range(20):  # in which the client's clock passes 800 seconds, and it is never silent for 60
            yield b"a\n"
            assert received.acquire(timeout=60)

    site.routes["/f"], received, skipped = lambda request: (200, {}, slow()), threading.Semaphore(0), 0
    system = fsspec.filesystem("http")
    monkeypatch.setattr(system.loop, "time", lambda: time.monotonic() + skipped)
    with http_client.get(system, f"{site.url}/f") as reply:
        while reply.read(2):
            skipped += 40
            received.release()
    assert skipped == 800


@pytest.mark.parametrize("as_date", [False, True])
def test_retry_after_is_obeyed(site, pauses, as_date):
    header = formatdate(time.time() + 200, usegmt=True) if as_date else "200"
    site.routes["/f"] = lambda request: b"a" if pauses else (429, {"Retry-After": header}, b"")
    assert records(f"{site.url}/f") == ["a"]
    assert pauses == [pytest.approx(200, abs=60)]


def test_a_very_long_retry_after_is_an_error(site, pauses):
    site.routes["/f"] = 503, {"Retry-After": "86400"}, b""
    with pytest.raises(InputError, match="try again in 86,400 seconds"):
        records(f"{site.url}/f")
    assert not pauses


def test_a_signed_url_is_sent_as_it_is_spelled(site):
    signed = "/a%3Db%2Fc%7e?sig=x%3D%2F%2B&t=1%3A2"
    site.routes = {signed: b"a", "/go": redirect(signed), "/space": redirect("/x y"), "/x%20y": b"a", "/9%25": b"a"}
    for target in (signed, "/go", "/space", "/x y", "/9%"):
        assert records(site.url + target) == ["a"]


def test_a_proxy_from_the_environment(site, monkeypatch):
    site.routes = {f"{site.url}/f": b"by proxy", "/f": b"direct"}  # a proxy is asked for the whole URL
    monkeypatch.setenv("http_proxy", site.url)
    assert records(f"{site.url}/f") == ["direct"]
    monkeypatch.setenv("no_proxy", "")
    assert records(f"{site.url}/f") == ["by proxy"]


def test_settings_in_fsspecs_configuration_win(site, monkeypatch):
    site.routes["/f"] = lambda request: request.headers["X-Key"].encode()
    monkeypatch.setenv("http_proxy", site.url)
    monkeypatch.setenv("no_proxy", "")
    options = {"client_kwargs": {"trust_env": False, "headers": {"X-Key": "k"}}}
    monkeypatch.setitem(fsspec.config.conf, "http", options)
    assert records(f"{site.url}/f") == ["k"]


@pytest.mark.parametrize(("encoding", "encode"), [("gzip", gzip.compress), ("zstd", zstd.compress)])
def test_a_content_encoding_is_decoded(site, encoding, encode):
    pyarrow.parquet.write_table(pyarrow.table({"n": [1]}), table := io.BytesIO())
    headers = {"Content-Encoding": encoding}
    site.routes = {
        "/d/": (200, headers | page()[1], encode(page("raw")[2])),
        "/d/raw": (200, headers, encode(b"\0\1") + encode(b"\2")),
        "/t": (200, headers, encode(table.getvalue())),
        "/twice.gz": (200, headers, encode(gzip.compress(b"a"))),
        "/once.gz": (200, {"Content-Encoding": "gzip"}, gzip.compress(b"a")),
        "/short": (200, headers, encode(b"a\n" * 99)[:-5]),
    }
    assert records(read.files(f"{site.url}/d/", encoding=None)) == [b"\0\1\2"]
    assert records(read.parquet(f"{site.url}/t")) == [{"n": 1}]
    assert records(f"{site.url}/twice.gz") == records(f"{site.url}/once.gz") == ["a"]
    with pytest.raises(InputError, match="ended before"):
        records(f"{site.url}/short", skip_bad_files=1)
