"""Commits in stores that copy slowly, limit their keys, or have a login in their URLs."""

import json
import math
import os
import sys
from contextlib import ExitStack

import fsspec
import pytest
from azure_like import AzureLike
from servers import serve
from support import emit_pair, keep, output_text, records, wait_until

from mapreduce import StorageError, read, write
from mapreduce._commit import recovery
from mapreduce._fs import masked_urls, objects, remote
from mapreduce.read import _listing

AZURE = "abfss://container@account.dfs.core.windows.net"


@pytest.fixture
def azure(tmp_path, monkeypatch):
    """The directory that holds the container's blobs."""
    monkeypatch.setitem(sys.modules["fsspec.registry"]._registry, "abfss", AzureLike)
    monkeypatch.setattr(AzureLike, "root", tmp_path)
    monkeypatch.setattr(AzureLike, "pending", {})
    monkeypatch.setattr(objects, "_FIRST_PAUSE", 0)
    monkeypatch.setattr(remote, "_PAUSES", ())
    monkeypatch.setattr(_listing, "_PATIENCE", 0)
    return tmp_path / "container"


def test_a_slow_copy_is_waited_for(inline, azure):
    for words in (["a", "b", "c"], ["d"]):
        inline(keep, inputs=read.items(words), output=write.lines(f"{AZURE}/out", overwrite=True))
        assert output_text(azure / "out").split() == words
    assert sorted(os.listdir(azure / "out")) == ["_SUCCESS", "part-00000"]


def test_a_single_file_is_never_seen_empty(inline, azure, monkeypatch):
    def watched(system, path, value, pipe_file=AzureLike.pipe_file):
        if path.endswith("out.csv"):
            seen.append(value)
        pipe_file(system, path, value)

    seen = []
    monkeypatch.setattr(AzureLike, "pipe_file", watched)
    inline(keep, inputs=read.items(["a"]), output=f"{AZURE}/out.csv")
    assert seen == [b"value\na\n"]


def test_a_store_whose_copies_never_finish_is_refused_before_any_work(inline, azure, monkeypatch):
    monkeypatch.setattr(AzureLike, "looks_for_a_copy", math.inf)
    monkeypatch.setattr(objects, "_PATIENCE", 0)
    with pytest.raises(StorageError, match="has copied 0 of the 1 bytes"):
        inline(lambda item: 1 / 0, inputs=read.items(["a"]), output=f"{AZURE}/out")


def test_the_source_of_an_unfinished_copy_is_kept(azure, file, monkeypatch):
    monkeypatch.setattr(AzureLike, "looks_for_a_copy", math.inf)
    monkeypatch.setattr(objects, "_PATIENCE", 0)
    file("rows", "container/source")
    with pytest.raises(OSError, match="has copied 0 of the 4 bytes"):
        remote.REMOTE.move(f"{AZURE}/source", f"{AZURE}/target")
    assert (azure / "source").read_text() == "rows"


KILLED_BETWEEN_OUTPUTS = """
    import os, sys
    from pathlib import Path
    from mapreduce import emit_to, read, run
    from mapreduce._commit import journal
    from mapreduce._os.cleanup import janitor
    from support import die

    root = sys.argv[1]
    if root.startswith("abfss"):
        import azure_like, fsspec
        fsspec.register_implementation("abfss", azure_like.AzureLike, clobber=True)
    if "power cut" in sys.argv:
        janitor.Janitor._tell = lambda *given: None

    def make(move, make=journal.Move.make):
        make(move)
        if move.target.endswith("a.csv"):
            notes = [*Path(os.environ["TMPDIR"]).rglob("remote"), *Path().rglob("joint")]
            print([path.read_text() for path in notes], flush=True)
            die()

    def to_each(word):
        for name in ("a.csv", "b", "c.csv"):
            emit_to(name, None, word)

    journal.Move.make = make
    sides = {"a.csv": f"{root}/a.csv", "b": f"{root}/b", "c.csv": "c.csv"}
    run(to_each, inputs=read.items(["new"]), side_outputs=sides, backend="inline")
"""


def test_the_next_job_finishes_a_killed_commit_in_an_azure_container(script, inline, azure, tmp_path):
    assert script.run(KILLED_BETWEEN_OUTPUTS, AZURE, "power cut").returncode == -9
    assert not (tmp_path / "c.csv").exists()
    inline(keep, inputs=read.items(["other"]), output=f"{AZURE}/other")
    assert [(azure / "a.csv").read_text(), (tmp_path / "c.csv").read_text()] == ["value\nnew\n"] * 2
    assert (output_text(azure / "b"), (azure / "b/_SUCCESS").exists()) == ("null\tnew\n", True)


def test_a_killed_commit_does_not_replace_a_later_output(script, inline, azure, tmp_path):
    assert script.run(KILLED_BETWEEN_OUTPUTS, AZURE, "power cut").returncode == -9
    (tmp_path / "c.csv").write_text("later")
    inline(keep, inputs=read.items(["other"]), output=f"{AZURE}/other")
    assert ((tmp_path / "c.csv").read_text(), output_text(azure / "b")) == ("later", "null\tnew\n")


@pytest.mark.slow
def test_a_killed_commit_is_finished_with_a_login_that_is_never_written(script, tmp_path, scratch):
    (site := tmp_path / "site").mkdir()
    with ExitStack() as stack:
        port = serve(stack, "pyftpdlib", "-i", "127.0.0.1", "-w", "-d", site, "-u", "ann", "-P", "hunter2", "-p")
        killed = script.run(KILLED_BETWEEN_OUTPUTS, f"ftp://ann:hunter2@127.0.0.1:{port}")
        assert killed.returncode == -9 and "ftp://" in killed.stdout and "hunter2" not in killed.stdout
        wait_until(lambda: not list(scratch.glob("mapreduce-*")) and not list(tmp_path.rglob(".mapreduce-*")))
    assert [(site / "a.csv").read_text(), (tmp_path / "c.csv").read_text()] == ["value\nnew\n"] * 2
    assert output_text(site / "b") == "null\tnew\n"


def test_masked_urls(monkeypatch):
    monkeypatch.setattr(masked_urls, "known_logins", {})
    for url in ("/data/a@b", "s3://bucket/a@b", f"{AZURE}/out"):
        assert masked_urls.unmask(url) == masked_urls.mask(url) == url
    urls = ["ftp://ann:hunter2@host:21/out", "ftp://bob:hunter@2@host:21/out", "simplecache::sftp://hunter@host/a@b"]
    masked = [masked_urls.mask(url) for url in urls]
    assert "hunter" not in "".join(masked) and [masked_urls.unmask(url) for url in masked] == urls
    masked_urls.known_logins.clear()
    with pytest.raises(PermissionError, match="no login"):
        masked_urls.unmask(masked[0])


def test_a_journal_in_the_earlier_format_is_finished(file, tmp_path):
    moves = [[file("new", f".mapreduce-staging-{name * 16}/part"), file("old", name)] for name in "ab"]
    for source, _ in moves:
        file(json.dumps(moves), os.path.join(os.path.dirname(source), "joint"))
    assert recovery.settle(os.path.dirname(moves[1][0]))
    assert [(tmp_path / name).read_text() for name in "ab"] == ["new", "new"]


def test_a_journal_in_the_earlier_format_whose_urls_are_redacted_does_not_block_its_output(inline, azure, file):
    stagings = [f"{name}/.mapreduce-staging-{name * 16}" for name in "ab"]
    moves = [[f"ftp://***@127.0.0.1/{it}/list", f"ftp://***@127.0.0.1/{it[0]}/_PUBLISHING"] for it in stagings]
    file(json.dumps(moves), f"container/{stagings[1]}/joint")
    inline(keep, inputs=read.items(["next"]), output=write.lines(f"{AZURE}/b"))
    assert output_text(azure / "b") == "next\n"


def test_a_key_that_is_too_long_is_refused_before_the_commit(inline, bucket):
    def job(length):
        table = write.table(url, "csv", key=("a", "b", "c"), partition_by=("a", "b", "c"), overwrite=True)
        return inline(emit_pair, inputs=read.items([(("x" * 250, "y" * 250, "z" * length), 1)]), output=table)

    url = f"{bucket}/{'d' * 300}"
    (path,) = job(200).paths
    assert len(path.removeprefix(f"{bucket}/")) == 1024
    with pytest.raises(StorageError, match="1,025 bytes, and the store takes 1,024"):
        job(201)
    assert fsspec.filesystem("s3").find(url, refresh=True) == sorted([f"{url[5:]}/_SUCCESS", path[5:]])
    assert len(records(job(1).paths)) == 2


@pytest.mark.parametrize("size", [10_000 * (50 << 20) + 1, 5 << 40])
def test_a_huge_object_is_copied_in_ten_thousand_parts(s3_server, size):
    import s3fs

    class Huge(s3fs.S3FileSystem):
        async def _info(self, path, *arguments, **options):
            return {"name": path, "size": size, "type": "file"}

        async def _call_s3(self, method, *arguments, **request):
            if method == "upload_part_copy":
                first, last = map(int, request["CopySourceRange"].removeprefix("bytes=").split("-"))
                lengths.append(last + 1 - first)
            return {"UploadId": "1", "CopyPartResult": {"ETag": "1"}}

    lengths = []
    objects.copy_or_rename(Huge(endpoint_url=s3_server.endpoint), "bucket/source", "bucket/target")
    assert sum(lengths) == size and len(lengths) <= 10_000 and max(lengths) <= 5 << 30
