"""Unusual keys and replies of object stores, and failures of any store under `skip_bad_files`."""

import errno
import gzip
import io
import os
import zipfile

import fsspec
import pyarrow.parquet
import pytest
from fsspec.implementations.memory import MemoryFileSystem
from support import records

from mapreduce import InputError, read
from mapreduce._fs import local


def test_keys_with_empty_steps_and_dots(s3, bucket):
    keys = ["d/../f.txt", "d/./e.txt", "d///c.txt", "d//b.txt", "d/b.txt", "d/sub//g.txt"]
    for key in [*keys, "d//_SUCCESS"]:
        s3.call_s3("put_object", Bucket=bucket.removeprefix("s3://"), Key=key, Body=key.encode())
    assert records(f"{bucket}/d") == records(f"{bucket}/d/**/*.txt") == keys
    assert records(f"{bucket}/d/*.txt") == keys[:-1]
    assert records(read.paths(f"{bucket}/d//")) == [f"{bucket}/{key}" for key in keys]


class Cloud(MemoryFileSystem):
    """A store that answers as gcsfs and adlfs do. `before_read` may raise."""

    protocol = "cloud"
    cachable = False
    status_attribute = "code"
    before_read = staticmethod(lambda: None)

    @classmethod
    def _strip_protocol(cls, path):
        return super()._strip_protocol(path.removeprefix("cloud://"))

    def info(self, path, **options):
        return super().info(path) | {"etag": '"0x8D"'}

    def ls(self, path, detail=True, **options):
        return [info | {"etag": "0x8D"} for info in super().ls(path)]

    def find(self, path, **options):
        return {info["name"]: info for info in self.ls(path)}

    def cat_file(self, path, start=None, end=None, **options):
        self.before_read()
        data = super().cat_file(path, start, end)
        if not data:
            error = Exception("The requested range cannot be satisfied")
            setattr(error, self.status_attribute, 416)
            raise error
        return data


@pytest.fixture
def cloud(monkeypatch):
    monkeypatch.setattr(Cloud, "store", {})
    monkeypatch.setattr(Cloud, "pseudo_dirs", [""])
    fsspec.register_implementation("cloud", Cloud, clobber=True)
    return Cloud()


@pytest.mark.parametrize("attribute", ["code", "status_code"], ids=["gcsfs", "adlfs"])
def test_empty_objects_and_etags_without_quotes(cloud, monkeypatch, attribute):
    monkeypatch.setattr(Cloud, "status_attribute", attribute)
    cloud.pipe({"/d/a": b"a", "/d/empty": b""})
    assert records("cloud://d") == ["a"]
    assert records(read.files("cloud://d/empty")) == [""]


def sample(name):
    content = io.BytesIO()
    if name.endswith(".parquet"):
        pyarrow.parquet.write_table(pyarrow.table({"n": [1]}), content)
    elif name.endswith(".zip"):
        with zipfile.ZipFile(content, "w") as archive:
            archive.writestr("a", "n\n1\n")
    else:
        content.write(gzip.compress(b"n\n1\n") if name.endswith(".gz") else b"n\n1\n")
    return content.getvalue()


@pytest.mark.parametrize("name", ["a.csv", "a.gz", "a.zip", "a.parquet"])
@pytest.mark.parametrize("error", [PermissionError("token expired"), FileNotFoundError()], ids=["expired", "vanished"])
def test_a_failure_at_any_read_is_not_a_bad_file(cloud, monkeypatch, name, error):
    def before_read():
        nonlocal reads_left
        reads_left -= 1
        if reads_left < 0:
            raise error

    cloud.pipe(f"/d/{name}", sample(name))
    monkeypatch.setattr(Cloud, "before_read", staticmethod(before_read))
    source = (read.parquet if name.endswith(".parquet") else read.csv)("cloud://d")
    reads_left = 1000
    assert len(records(source, skip_bad_files=1)) == 1
    for allowed in range(1000 - reads_left):
        reads_left = allowed
        with pytest.raises(InputError, match=rf"cannot read cloud://d/{name}(/a)?: (token expired|no such file)"):
            records(source, skip_bad_files=1)


def test_an_s3_key_that_vanishes_is_not_a_bad_file(inline, s3, bucket):
    s3.pipe({f"{bucket}/d/a": b"a", f"{bucket}/d/b": b"b"})
    with pytest.raises(InputError, match="d/b: no such file"):
        inline(lambda line: s3.rm_file(f"{bucket}/d/b"), n_mappers=1, inputs=f"{bucket}/d", skip_bad_files=1)


@pytest.mark.parametrize("failing", ["_descriptor", "_fetch"])
def test_a_local_file_that_the_system_does_not_deliver_is_not_a_bad_file(file, monkeypatch, failing):
    def fail(*arguments):
        raise OSError(errno.EIO, "Input/output error")

    path = file("a\n")
    monkeypatch.setattr(local, failing, fail)
    with pytest.raises(InputError, match="Input/output error"):
        records(path, skip_bad_files=1)


def test_a_file_that_is_rewritten_in_the_middle_of_a_read_is_not_a_bad_file(file):
    path = file(gzip.compress(os.urandom(1_000_000).hex("\n", 50).encode()), "a.gz")
    lines = iter(read.lines(path))
    next(lines)
    file(b"\xff" * os.path.getsize(path), "a.gz")
    with pytest.raises(InputError, match="changed while the job ran"):
        list(lines)
