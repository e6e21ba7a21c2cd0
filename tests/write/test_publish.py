"""What happens to an output directory."""

import errno
import os
import stat
from contextlib import ExitStack

import pytest
from servers import serve
from support import keep, output_text, records, wait_until, words

import mapreduce
from mapreduce import InputError, StorageError, TaskError, emit, read, write
from mapreduce._fs import local, remote
from mapreduce.read import _listing
from mapreduce.write import _publish


def test_overwrite(run, file, tmp_path):
    out, path = tmp_path / "out", file("a b c")
    run(words, sum, 2, 8, "range", inputs=path, output=out)
    with pytest.raises(StorageError, match=r"not empty.*`overwrite`"):
        run(lambda line: 1 / 0, inputs=path, output=out)
    with pytest.raises(TaskError):
        run(words, lambda key, values: 1 / 0, inputs=path, output=write.tsv(out, overwrite=True))
    with pytest.raises(StorageError, match="holds the input"):
        run(words, sum, inputs=out, output=write.tsv(out, overwrite=True))
    assert (output_text(out), len(os.listdir(out))) == ("a\t1\nb\t1\nc\t1\n", 9)
    run(words, sum, 2, 2, inputs=file("z"), output=write.tsv(out, overwrite=True))
    assert (output_text(out), len(os.listdir(out))) == ("z\t1\n", 3)
    assert sorted(os.listdir(tmp_path)) == ["input.txt", "out"]


@pytest.mark.parametrize("name", ["thesis.txt", "part-00007", ".hidden", "_SUCCESS"])
def test_files_that_no_job_wrote_are_never_replaced(inline, file, tmp_path, name):
    inline(words, sum, 1, inputs=file("a"), output=tmp_path / "out")
    file("mine", f"out/{name}")
    with pytest.raises(StorageError, match="no part of an earlier job"):
        inline(words, sum, inputs=file("b"), output=write.tsv(tmp_path / "out", overwrite=True))
    assert (tmp_path / "out" / name).read_text() == "mine"


def test_an_output_that_is_a_file(inline, file):
    with pytest.raises(StorageError, match="Not a directory"):
        inline(words, sum, inputs=file("a"), output=file("mine", "out"))


def test_two_jobs_do_not_mix_in_one_output(file, tmp_path):
    gate, out = tmp_path / "gate", tmp_path / "out"
    late = mapreduce.submit(lambda line: wait_until(gate.exists) and emit("late", 1), inputs=file("x"), output=out)
    mapreduce.run(words, sum, inputs=file("early", "other"), output=out)
    gate.touch()
    with pytest.raises(StorageError, match="not empty"):
        late.result()
    assert output_text(out) == "early\t1\n"


KILLS = """
    import itertools, os, shutil, sys
    from pathlib import Path
    from interruptions import is_killed
    from mapreduce import InputError, emit_to, read, run, write
    from mapreduce._os.cleanup import scratch
    from mapreduce.read import _listing

    _listing._PATIENCE, scratch._UNLOCKED_GRACE = 0, -1
    os.fsync = lambda descriptor: sys.audit("os.fsync")

    def job(words, places):
        kinds = {"out": {"format": "jsonl"}, "folders": {"format": "jsonl", "partition_by": "value"}, "one.jsonl": {}}
        sides = {name: write.table(f"place/{name}", overwrite=True, **kinds[name]) for name in places}
        def to_each(word):
            for name in places:
                emit_to(name, None, word)
        run(to_each, inputs=read.items(words), side_outputs=sides, backend="inline")

    def found(name):
        try:
            words = [row["value"] for row in read.jsonl(f"place/{name}")]
        except InputError as error:
            assert "no such file" in str(error)
            return []
        if Path(f"place/{name}/_SUCCESS").exists():
            plain = sorted(row["value"] for path in Path("place", name).rglob("part-*") for row in read.jsonl(path))
            assert plain in (old, words)
        assert name == "one.jsonl" or [row["value"] for row in read.jsonl(f"place/{name}/*")] == words
        return words

    old, new, places, seen = sys.argv[1].split(), ["new", "newer"], sys.argv[2:], []
    for number in itertools.count():
        shutil.rmtree("place", ignore_errors=True)
        os.mkdir("place")
        if old:
            job(old, places)
        was_killed = is_killed(lambda: job(new, places), number)
        assert all(found(name) in (old, new) for name in places)
        job(["next"], places[-1:])
        seen.append([found(name) for name in places[:-1]])
        assert found(places[-1]) == ["next"] and not list(Path("place", places[-1]).glob("[._][!S]*"))
        if not was_killed:
            break
    print(*(words for words, _ in itertools.groupby(seen)), number > 20, sep="\\n")
"""


@pytest.mark.parametrize("old", [[], ["old", "older", "oldest"]], ids=["new", "overwrite"])
@pytest.mark.slow
def test_a_kill_before_each_file_operation(script, old):
    """Each output is whole at any moment, and they all agree once a job has written to any one."""
    out = script.output(KILLS, " ".join(old), "out", "one.jsonl", "folders")
    assert out.splitlines() == [str([old] * 2), str([["new", "newer"]] * 2), "True"]


@pytest.mark.parametrize("step", [0, 1, 3, 6, 8])
@pytest.mark.slow
def test_a_store_that_is_lost_during_an_overwrite(inline, bucket, monkeypatch, step):
    def failing(method):
        def call(store, location, *rest):
            if armed and (armed.append(1) or len(armed) > step + 1):
                raise OSError("the network is down")
            return method(store, location, *rest)

        return call

    armed, old, new = [], ["old", "older", "oldest"], ["new", "newer"]
    monkeypatch.setattr(_listing, "_PATIENCE", 0)
    inline(keep, inputs=read.items(old), output=write.lines(bucket + "/out"))
    for name in ("move", "delete", "put"):
        monkeypatch.setattr(remote.RemoteStore, name, failing(getattr(remote.RemoteStore, name)))
    with pytest.raises(StorageError, match="network is down"), monkeypatch.context() as patch:
        patch.setattr(_publish, "publish", lambda parts, publish=_publish.publish: armed.append(1) or publish(parts))
        inline(keep, inputs=read.items(new), output=write.lines(bucket + "/out", overwrite=True))
    assert records(bucket + "/out") == (new if step else old)
    armed.clear()
    inline(keep, inputs=read.items(["next"]), output=write.lines(bucket + "/out", overwrite=True))
    assert records(bucket + "/out") == ["next"]


def test_a_broken_output_of_format_1_is_refused_and_replaced(inline, file, tmp_path, monkeypatch):
    monkeypatch.setattr(_listing, "_PATIENCE", 0)
    file("", "out/_PUBLISHING"), file("half\n", "out/part-00000")
    with pytest.raises(InputError, match="did not finish"):
        records(tmp_path / "out")
    inline(keep, inputs=read.items(["whole"]), output=write.lines(tmp_path / "out"))
    assert records(tmp_path / "out") == ["whole"]


def test_a_mount_point_that_cannot_sync_directories(inline, tmp_path, monkeypatch):
    def within_one_mount(rename):
        def checked(source, target):
            if str(source).startswith(f"{out}/") != str(target).startswith(f"{out}/") or str(out) in (source, target):
                raise OSError(errno.EXDEV, "Invalid cross-device link")
            rename(source, target)

        return checked

    def sync(descriptor):
        if stat.S_ISDIR(os.fstat(descriptor).st_mode):
            raise OSError(errno.EINVAL, "Invalid argument")

    (out := tmp_path / "out").mkdir()
    for name in ("rename", "replace", "link"):
        monkeypatch.setattr(os, name, within_one_mount(getattr(os, name)))
    monkeypatch.setattr(os, "fsync", sync)
    for word in ("a", "b"):
        inline(keep, inputs=read.items([word]), output=write.lines(out, overwrite=True))
        assert records(out) == [word]


def test_a_full_sync_is_used_where_there_is_one(inline, tmp_path, monkeypatch):
    commands = []
    monkeypatch.setattr(local.fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(local.fcntl, "fcntl", lambda descriptor, command: commands.append(command))
    inline(keep, inputs=read.items([1]), output=tmp_path / "out")
    assert set(commands) == {51}


def test_an_ftp_server(inline, tmp_path):
    with ExitStack() as stack:
        url = f"ftp://127.0.0.1:{serve(stack, 'pyftpdlib', '-i', '127.0.0.1', '-w', '-d', tmp_path, '-p')}/out"
        for lines in (["a", "b", "c"], ["d"]):
            inline(keep, inputs=read.items(lines), output=write.lines(url, overwrite=True))
            assert records(url) == lines
    assert sorted(os.listdir(tmp_path / "out")) == ["_SUCCESS", "part-00000"]


def test_parts_take_the_directorys_group_and_are_no_more_open_than_before(inline, tmp_path):
    group = 4321 if os.geteuid() == 0 else max(os.getgroups(), key=lambda other: other != os.getegid())
    (out := tmp_path / "out").mkdir()
    os.chown(out, -1, group)
    out.chmod(0o2775)
    (part,) = inline(keep, inputs=read.items([1]), output=out).paths
    assert os.stat(part).st_gid == group
    os.chmod(part, 0o600)
    parts = inline(keep, inputs=read.items([1, 2]), output=write.tsv(out, overwrite=True)).paths
    assert [(os.stat(part).st_gid, stat.S_IMODE(os.stat(part).st_mode)) for part in parts] == [(group, 0o600)] * 2


def test_a_closed_stdout_does_not_cost_the_output(script, tmp_path):
    source = """
        from mapreduce import emit, read, run
        run(lambda n: (print("x" * 100_000), emit(n, n)) and None, inputs=read.items([1, 2]), output="out")
    """
    reader, writer = os.pipe()
    os.close(reader)
    script.start(source, stdout=writer).communicate()
    os.close(writer)
    assert records(tmp_path / "out") == ["1\t1", "2\t2"]


def test_earlier_parts_are_known_by_their_names_and_the_empty_marker(inline, file, tmp_path):
    sink = write.tsv(tmp_path / "out", overwrite=True, name="p{}")
    file("a\t1\n", "out/part-00000.gz")
    with pytest.raises(StorageError, match=r"part-00000\.gz"):
        inline(words, sum, 1, inputs=file("b"), output=sink)
    file("", "out/_SUCCESS")
    inline(words, sum, 1, inputs=file("b"), output=sink)
    assert {path.name: path.read_text() for path in (tmp_path / "out").iterdir()} == {"_SUCCESS": "", "p0": "b\t1\n"}
    assert list(inline(keep, inputs=read.files((tmp_path / "out").iterdir()))) == [(None, "b\t1\n")]
