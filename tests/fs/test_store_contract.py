"""One contract for every store: whatever it replies, a job gives the right answer or a clear error."""

import gzip
import io
import re
import sys
import zipfile
from contextlib import ExitStack, contextmanager

import fsspec
import pyarrow.parquet
import pytest
from servers import WebServer, serve
from support import keep, records

from mapreduce import InputError, read
from mapreduce._fs import local, remote

LINES = [f"line {n}" for n in range(1000)]
TEXT = "".join(f"{line}\n" for line in LINES).encode()


class Trouble:
    """One kind of misbehaviour, for so many replies after the first few."""

    kind, after, times, hits = None, 0, 0, 0

    def strikes(self, *kinds):
        if self.kind not in kinds:
            return False
        self.after -= 1
        if struck := -self.times <= self.after < 0:
            self.hits += 1
        return struck

    def size(self, true):
        return {"small size": true // 2, "zero size": 0, "large size": true * 2}[self.kind]

    def tamper(self, request, status, headers, body):
        is_listing = "list-type" in request.path
        is_data = request.command == "GET" and not is_listing
        if self.strikes("passing error"):
            return 503, {"Content-Length": 0}, b""
        if is_data and self.strikes("cut connection"):
            return status, headers, body[: len(body) // 2]
        if status == 206 and self.strikes("short read"):
            return status, headers | {"Content-Length": len(body) // 2}, body[: len(body) // 2]
        if status == 206 and self.strikes("ignored range"):
            return 200, {"Content-Length": len(TEXT)}, TEXT
        if self.strikes("small size", "zero size", "large size"):
            true, told = str(len(TEXT)), str(self.size(len(TEXT)))
            if is_listing:
                body = body.replace(f"<Size>{true}<".encode(), f"<Size>{told}<".encode())
                headers["Content-Length"] = len(body)
            elif "Content-Range" in headers:
                headers["Content-Range"] = headers["Content-Range"].replace(f"/{true}", f"/{told}")
            elif not is_data or self.kind == "large size":  # a body that ends where it says cannot be told from a file
                headers["Content-Length"] = told
        return status, headers, body


@contextmanager
def _local(request, directory, trouble):
    def pread(descriptor, count, position):
        if trouble.strikes("passing error", "cut connection"):
            raise OSError(5, "Input/output error")
        return real_pread(descriptor, (count + 1) // 2 if trouble.strikes("short read") else count, position)

    def stamp(status):
        found = real_stamp(status)
        is_served = status.st_ino in (path.stat().st_ino for path in directory.rglob("*"))
        wrong = is_served and trouble.strikes("small size", "zero size", "large size")
        return found._replace(size=trouble.size(found.size)) if wrong else found

    real_pread, real_stamp, patch = local.os.pread, local._version_in, request.getfixturevalue("monkeypatch")
    patch.setattr(local.os, "pread", pread)
    patch.setattr(local, "_version_in", stamp)
    yield str(directory), lambda name, data: request.getfixturevalue("file")(data, f"site/{name}")


@contextmanager
def _web(request, directory, trouble):
    with WebServer(directory, ranges=request.param == "http") as server:
        server.tamper = trouble.tamper
        yield server.url, lambda name, data: request.getfixturevalue("file")(data, f"site/{name}")


@contextmanager
def _s3(request, directory, trouble):
    s3, bucket, patch = map(request.getfixturevalue, ("s3", "bucket", "monkeypatch"))
    with WebServer(upstream=request.getfixturevalue("s3_server").port) as proxy:
        proxy.tamper = trouble.tamper
        once = {"retries": {"total_max_attempts": 1}}
        patch.setitem(fsspec.config.conf, "s3", {"endpoint_url": proxy.url, "config_kwargs": once})
        patch.setattr(type(s3), "retries", 1)  # so that it is our own patience that is tried
        yield bucket, lambda name, data: s3.pipe(f"{bucket}/{name}", data)


@pytest.fixture
def trouble(monkeypatch):
    monkeypatch.setattr(remote, "_PAUSES", (0, 0, 0))
    return Trouble()


@pytest.fixture(params=["local", "s3", "http", "http without ranges"])
def store(request, tmp_path, trouble):
    """Its root, and a function that puts a file there."""
    with {"local": _local, "s3": _s3}.get(request.param, _web)(request, tmp_path / "site", trouble) as made:
        yield made


@pytest.mark.slow
def test_what_every_store_gives(store):
    root, put = store
    pyarrow.parquet.write_table(pyarrow.table({"n": range(9)}), table := io.BytesIO(), row_group_size=2)
    with zipfile.ZipFile(archive := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as packing:
        packing.writestr("a.txt", TEXT)
    for name, data in {"d/a": TEXT, "d/empty": b"", "d/sub/b.gz": gzip.compress(b"last"), "d/.x": b"x"}.items():
        put(name, data)
    put("t.parquet", table.getvalue()), put("f.zip", archive.getvalue()), put("a::b", b"colons")
    assert records(f"{root}/d/a", shard_size=1000) == records(f"{root}/f.zip") == LINES
    assert records(f"{root}/d") == records(f"{root}/d/") == [*LINES, "last"]
    put("e/é", b"3"), put("e/[z]", b"2"), put("e/10:00", b"1")
    assert (records(f"{root}/e"), records(f"{root}/e/é*")) == (["1", "2", "3"], ["3"])
    assert records(f"{root}/d/**/*.gz") == ["last"]
    assert records(f"{root}/a::b") == ["colons"]
    assert records(read.parquet(f"{root}/t.parquet")) == [{"n": n} for n in range(9)]
    with pytest.raises(InputError, match="none: no such file"):
        records(f"{root}/none")


@pytest.mark.parametrize(
    "kind", ["passing error", "cut connection", "short read", "ignored range", "small size", "zero size", "large size"]
)
@pytest.mark.slow
def test_a_store_that_misbehaves(store, trouble, kind):
    root, put = store
    put("d/f", TEXT)
    trouble.kind, passes = kind, "size" not in kind and root.startswith(("s3:", "http:"))
    for after, times in [(0, 1), (1, 1), (2, 1), (4, 1), (0, sys.maxsize), (2, sys.maxsize)]:
        for name in ("d/f", "d")[: 1 + (times > 1)]:
            trouble.after, trouble.times = after, times
            try:
                assert records(f"{root}/{name}", shard_size=4000, skip_bad_records=9) == LINES
            except InputError as error:
                assert f"{root}/d" in str(error)
                assert not passes or times > 1, error
    assert trouble.hits or kind in ("short read", "ignored range")


def test_pythons_own_web_server(run, file, tmp_path):
    file(TEXT, "site/lines.txt")
    with ExitStack() as stack:
        port = serve(stack, "http.server", "-b", "127.0.0.1", "-d", tmp_path / "site")
        for name in ("lines.txt", ""):
            assert [line for _, line in run(keep, inputs=f"http://127.0.0.1:{port}/{name}")] == LINES


@pytest.mark.slow
def test_what_else_a_web_server_may_do(file, tmp_path):
    file(TEXT, "f"), file(gzip.compress(TEXT), "f.gz"), file("<p>Welcome", "home/index.html")
    with WebServer(tmp_path) as server:
        assert records(f"{server.url}/f.gz?sig=1", "processes") == LINES
        assert records(f"{server.url}/f", "processes", shard_size=1000) == LINES
        with pytest.raises(InputError, match="holds no file"):
            records(f"{server.url}/home/")
        server.gzips = True
        assert records(f"{server.url}/f") == LINES
        server.tamper = lambda *reply: (403, {}, b"")
        with pytest.raises(InputError, match="HTTP 403"):
            records(f"{server.url}/f")


def test_a_read_error_that_outlasts_its_retries_costs_one_attempt(inline, s3, bucket, trouble, monkeypatch):
    def flaky(store, system, path, start, end):
        if reduced and re.search(r"map-.*\.run$", path) and trouble.strikes(None):
            raise ConnectionResetError
        return get(store, system, path, start, end)

    get, reduced, trouble.times = remote.RemoteStore._get, [], 4
    monkeypatch.setattr(remote.RemoteStore, "_get", flaky)
    job = {"inputs": read.items("ab"), "tmp_dir": bucket, "shard_size": "1MB"}
    result = inline(lambda key: [(key, 1)], lambda key, ones: reduced.append(key) or 1, 1, 2, "range", **job)
    assert (dict(result), reduced, trouble.hits, result.stats.attempts) == ({"a": 1, "b": 1}, ["a", "b"], 4, 4)
    result.close()


def test_an_empty_object_with_a_directorys_name(s3, bucket):
    s3.pipe({f"{bucket}/d": b"", f"{bucket}/d/a": b"a", f"{bucket}/d/b": b"b"})
    assert records(f"{bucket}/d") == records(bucket) == ["a", "b"]
    s3.pipe(f"{bucket}/d", b"d")
    assert (records(f"{bucket}/d"), records(f"{bucket}/d/")) == (["d"], ["a", "b"])


def test_scratch_space_whose_name_looks_like_a_glob(inline, s3, bucket):
    with inline(keep, max, inputs=read.items([1]), tmp_dir=f"{bucket}/tmp[1]") as result:
        assert list(result) == [(None, 1)]
    assert s3.find(bucket) == []


@pytest.mark.slow
def test_an_upload_of_five_terabytes_fits_in_ten_thousand_parts(monkeypatch):
    class Counting:
        blocksize, blocks = 1, 0

        def write(self, data):
            self.blocks += len(data) / self.blocksize
            return len(data)

    scale = remote._UPLOAD_BLOCK
    monkeypatch.setattr(remote, "_UPLOAD_BLOCK", 1)
    upload = remote.REMOTE.create("memory://large", durable=False)
    upload._file = Counting()
    for _ in range((5 << 40) // scale):
        upload.write(b"x")
    assert upload._file.blocks < 10_000
