"""What is particular to Dask and to object storage. The rest of the suite runs on Dask too."""

import gzip
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from samples import run_samples
from servers import Cluster
from support import ROOT, first_time, is_alive, keep, meet, note, notes, wait_until, words

import mapreduce
from mapreduce import InputError, MapReduceError, StorageError, context, count, emit, read, write

on_the_shared_cluster = pytest.mark.xdist_group("dask")


@pytest.fixture
def cluster(tmp_path_factory, s3_server):
    with Cluster(tmp_path_factory.mktemp("own-cluster"), s3_server.env) as started:
        yield started


@pytest.mark.slow
def test_inputs_output_and_scratch_in_a_bucket(run, s3, bucket):
    s3.pipe(
        {f"{bucket}/in/a[1].txt": b"a b\n" * 500, f"{bucket}/in/b.gz": gzip.compress(b"b\n"), f"{bucket}/in/.x": b"x"}
    )
    job = {"inputs": f"{bucket}/in", "tmp_dir": f"{bucket}/tmp", "shard_size": 900}
    with run(words, sum, **job) as result:
        assert dict(run(lambda key, n: emit(key, -n), inputs=result, tmp_dir=f"{bucket}/tmp")) == {"a": -500, "b": -501}
    run(words, sum, 2, 3, output=f"{bucket}/out", **job)
    with pytest.raises(StorageError, match="not empty"):
        run(words, sum, output=f"{bucket}/out", **job)
    s3.pipe(f"{bucket}/in/c.txt", b"c")
    result = run(
        words, sum, 2, 1, output=write.tsv(f"{bucket}/out", overwrite=True), **job | {"inputs": f"{bucket}/in/*.txt"}
    )
    assert s3.cat(result.paths[0]) == b"a\t500\nb\t500\nc\t1\n"
    left = [path.split("/", 1)[1] for path in s3.find(bucket) if "/in/" not in path]
    assert left == ["out/_SUCCESS", "out/part-00000"]


@pytest.mark.slow
def test_csv_and_parquet_in_a_bucket(inline, s3, bucket):
    s3.pipe(f"{bucket}/t.csv", b'a;b\n1;"x\ny"\n2;z\n')
    inline(keep, inputs=read.csv(f"{bucket}/t.csv"), output=write.parquet(f"{bucket}/out"))
    rows = [row["value"] for _, row in inline(keep, inputs=read.parquet(f"{bucket}/out"))]
    assert rows == [{"a": "1", "b": "x\ny"}, {"a": "2", "b": "z"}]


@pytest.mark.slow
def test_a_listing_of_several_pages(s3, bucket):
    from mapreduce.read import _listing

    s3.pipe({f"{bucket}/in/{n}": b"" for n in range(1005)})
    assert len(_listing.find(f"{bucket}/in")) == 1005


@pytest.mark.slow
def test_what_is_missing_or_lost_in_a_bucket(inline, s3, bucket, tmp_path):
    for missing in (f"{bucket}/none", f"{bucket}/*.none", "s3://no-such-bucket/x"):
        with pytest.raises(InputError):
            inline(keep, inputs=missing)
    with pytest.raises(StorageError, match="`tmp_dir`"):
        inline(keep, inputs=read.items([1]), tmp_dir="s3://no-such-bucket/tmp")

    def reducer(key, values):
        if first_time(tmp_path / "flag"):
            s3.rm(s3.glob(f"{bucket}/**/*.run"))
        return sum(values)

    assert dict(inline(words, reducer, 1, 4, inputs=read.items(["a b c d e"]), tmp_dir=bucket)) == dict.fromkeys(
        "abcde", 1
    )


def test_credentials_in_a_url_are_never_shown(inline, tmp_path):
    import fsspec

    url = "memory://user:hunter2@host/data?signature=hunter2"
    fsspec.filesystem("memory").pipe(url, b"1\nx\n")
    with pytest.raises(MapReduceError, match="host/data") as caught:
        inline(lambda line: int(line) and None, inputs=url, report=tmp_path / "failed.html")
    result = inline(lambda path, line: int(path), inputs=url, report=tmp_path / "skipped.html", skip_bad_records=2)
    with pytest.raises(MapReduceError):
        inline(lambda path, line: int(path), inputs=url, shard_size=1, skip_bad_records=1, resume=tmp_path / "state")
    written = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()).decode("latin-1")
    assert "hunter2" not in f"{caught.value} {result.skipped} {written}"


def test_urls_that_cannot_work(inline, s3, bucket):
    for url in ("s3://id:hunter2@bucket/x", "s3://id:hunter/2@bucket/x"):
        with pytest.raises(ValueError, match="cannot hold a login") as caught:
            inline(keep, inputs=read.items([1]), tmp_dir=url)
        assert "hunter" not in str(caught.value) + str(MapReduceError(url))
    with pytest.raises(ValueError, match="pathlib"):
        write.tsv(Path(bucket, "out"))
    inline(keep, inputs=read.items([1]), output=f"{bucket}/out")
    with pytest.raises(StorageError, match="holds the input"):
        inline(keep, inputs=f"{bucket}/out", output=write.tsv(f"{bucket}/out".replace("s3:", "s3a:"), overwrite=True))


def test_a_store_that_fails_is_not_the_users_fault(inline, file, bucket, monkeypatch):
    def unreachable(*arguments, **options):
        raise RuntimeError("the connection was closed")

    monkeypatch.setattr("s3fs.core.S3File._upload_chunk", unreachable)
    with pytest.raises(StorageError, match=r"connection was closed.*`tmp_dir`"):
        inline(words, sum, inputs=file("a"), tmp_dir=bucket, skip_bad_records=5)


@pytest.mark.slow
def test_a_cancel_leaves_no_unfinished_upload(s3, bucket, trace):
    def mapper(n):
        emit(n, "x" * (9 << 20))
        note(trace)
        wait_until(lambda: False, 600)

    def uploads():
        return s3.call_s3("list_multipart_uploads", Bucket=bucket.removeprefix("s3://")).get("Uploads", [])

    job = mapreduce.submit(mapper, inputs=read.items([1]), output=f"{bucket}/out")
    wait_until(lambda: notes(trace))
    assert len(uploads()) == 1
    job.cancel()
    assert (uploads(), s3.find(bucket)) == ([], [])


@pytest.mark.slow
def test_a_killed_callers_files_leave_the_bucket(script, s3, bucket, trace, scratch):
    source = """
        import sys, time
        from mapreduce import read, run
        from support import note
        run(lambda n: note("trace") or time.sleep(600), inputs=read.items([1]), tmp_dir=sys.argv[1])
    """
    caller = script.start(source, bucket)
    wait_until(lambda: notes(trace))
    assert s3.find(bucket)
    caller.kill()
    wait_until(lambda: not s3.find(bucket) and not os.listdir(scratch))


@pytest.mark.parametrize("space", ["directory", "bucket"])
@pytest.mark.slow
def test_dask_workers_die_and_join(cluster, tmp_path, trace, bucket, s3, space):
    def waits(moment):
        if first_time(tmp_path / moment):
            note(trace, f"{moment} {os.getppid()} {os.getpid()}")
            wait_until(lambda: False, 600)

    def mapper(n):
        count("records")
        emit(n % 3, n)
        if n == 50:
            waits("map")

    def reducer(key, values):
        count("keys")
        waits("reduce")
        return list(values)

    workers = {worker.pid: worker for worker in (cluster.add_worker(), cluster.add_worker())}
    tmp_dir = bucket if space == "bucket" else tmp_path / "shared"
    job = mapreduce.submit(mapper, reducer, inputs=read.items(range(99)), tmp_dir=tmp_dir, backend=cluster.connect(2))
    for moment in ("map", "reduce"):
        (line,) = wait_until(lambda moment=moment: [line for line in notes(trace) if line.startswith(moment)], 60)
        dask_worker, child = map(int, line.split()[1:])
        workers.pop(dask_worker).kill()
        wait_until(lambda child=child: not is_alive(child))
    cluster.add_worker()  # with both of the first gone, only this one can finish the job
    with job.result(100) as result:
        assert dict(result) == {rest: list(range(rest, 99, 3)) for rest in range(3)}
        assert result.counters == {"records": 99, "keys": 3}
    assert not (s3.find(bucket) if space == "bucket" else os.listdir(tmp_dir))


@pytest.mark.slow
def test_a_frozen_dask_worker_is_passed_over(cluster, monkeypatch):
    from mapreduce._backends.dask import backend as dask_backend

    monkeypatch.setattr(dask_backend, "SILENCE_SECONDS", 3.0)

    def mapper(n):
        if context().attempt == 0:
            os.kill(os.getppid(), signal.SIGSTOP)
        emit(n, context().attempt)

    cluster.add_worker(), cluster.add_worker()
    assert list(mapreduce.run(mapper, inputs=read.items([1]), backend=cluster.connect(2))) == [(1, 1)]


@pytest.mark.skipif(not os.path.exists("/proc/self/cwd"), reason="needs /proc")
@pytest.mark.slow
def test_workers_that_cannot_take_part_are_named_before_any_work(cluster, file, trace, tmp_path, monkeypatch):
    # This path leads elsewhere in each process, as it would on another machine.
    monkeypatch.chdir(tmp_path)
    (unshared := tmp_path / "unshared").symlink_to("/proc/self/cwd")
    cluster.add_worker()
    client, path = cluster.connect(1), file("a")
    with pytest.raises(StorageError, match=r"worker tcp://127.0.0.1.*does not share.*`tmp_dir`"):
        mapreduce.run(lambda line: note(trace), inputs=path, tmp_dir=unshared, backend=client)
    with pytest.raises(InputError, match="cannot see the input"):
        mapreduce.run(lambda line: note(trace), inputs=unshared / "input.txt", backend=client)
    client.run(lambda: setattr(__import__("mapreduce"), "__version__", "0.0.0"))
    with pytest.raises(MapReduceError, match=r"has mapreduce 0\.0\.0"):
        mapreduce.run(lambda line: note(trace), inputs=path, backend=client)
    assert notes(trace) == []


@pytest.mark.slow
def test_an_unfit_worker_that_joins_late_is_left_out(cluster, tmp_path, trace, capsys):
    def waits(n):
        note(trace)
        emit(n, wait_until((tmp_path / "gate").exists, 100))

    cluster.add_worker()
    job = mapreduce.submit(waits, inputs=read.items([1]), backend=cluster.connect(1))
    wait_until(lambda: notes(trace))
    cluster.add_worker(env={"MAPREDUCE_PURE_PYTHON": "1"})
    wait_until(lambda: "plain Python" in capsys.readouterr().err, 60)
    (tmp_path / "gate").touch()
    assert list(job.result()) == [(1, True)]


@pytest.mark.slow
def test_a_cluster_that_requires_tls(tmp_path):
    from distributed.security import Security

    security = Security.temporary()
    (tmp_path / "cert").write_text(security.tls_ca_file)
    (tmp_path / "key").write_text(security.tls_worker_key)
    flags = [f"--tls-ca-file={tmp_path}/cert", f"--tls-cert={tmp_path}/cert", f"--tls-key={tmp_path}/key"]
    with Cluster(tmp_path, tls=flags) as cluster:
        cluster.add_worker()
        assert cluster.address.startswith("tls://")
        client = cluster.connect(1, security=security)
        assert dict(mapreduce.run(words, sum, inputs=read.items(["a a"]), backend=client)) == {"a": 2}


@pytest.mark.slow
def test_a_local_cluster_whose_workers_are_daemons():
    from distributed import Client, LocalCluster

    options = {"n_workers": 1, "threads_per_worker": 2, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(**options) as local, Client(local, set_as_default=False) as client:
        assert dict(mapreduce.run(words, sum, inputs=read.items(["a", "a"]), backend=client)) == {"a": 2}


def in_this_process(workers):
    from distributed import LocalCluster

    options = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}
    return LocalCluster(n_workers=workers, threads_per_worker=1, processes=False, **options)


def test_all_of_eight_dask_workers_are_used(trace):
    with in_this_process(8) as local:
        result = mapreduce.run(lambda n: meet(trace, 8), inputs=read.items(range(8)), backend=local.scheduler_address)
    assert result.stats.attempts == 8


@pytest.mark.slow
def test_an_adaptive_cluster_starts_from_nothing_and_grows(trace):
    with in_this_process(0) as local:
        local.adapt(minimum=0, maximum=3, interval="100ms")
        job = {"inputs": read.items(range(4)), "backend": local.scheduler_address}
        assert len(list(mapreduce.run(lambda n: emit(n, meet(trace, 3)), **job))) == 4


@pytest.mark.slow
def test_work_moves_on_from_a_paused_dask_worker(cluster, tmp_path, trace):
    def pause(dask_worker):
        dask_worker.memory_manager.memory_pause_fraction = 1e-9

    def mapper(n):
        note(trace)
        emit(n, wait_until((tmp_path / "gate").exists))

    cluster.add_worker(), cluster.add_worker()
    client = cluster.connect(2)
    job = mapreduce.submit(mapper, inputs=read.items(range(8)), backend=client)
    wait_until(lambda: len(notes(trace)) == 2)
    client.run(pause, workers=[min(client.nthreads())])
    wait_until(lambda: "paused" in client.run(lambda dask_worker: dask_worker.status.name).values())
    (tmp_path / "gate").touch()
    assert (len(list(job.result(60))), len(notes(trace))) == (8, 8)
    assert len(list(mapreduce.run(keep, inputs=read.items(range(8)), backend=client))) == 8


def test_dask_drops_every_event(monkeypatch):
    monkeypatch.setattr("distributed.Worker.log_event", lambda *arguments: None)
    with in_this_process(1) as local:
        assert dict(mapreduce.run(words, sum, inputs=read.items(["a a"]), backend=local.scheduler_address)) == {"a": 2}


@pytest.mark.slow
@on_the_shared_cluster
def test_the_pool_follows_the_cluster_and_stderr_comes_back(dask_client, capsys):
    result = mapreduce.run(lambda n: print("psst", file=sys.stderr), sum, inputs=read.items([1]), backend=dask_client)
    assert (result.stats.partitions, capsys.readouterr().err) == (3, "psst\n")
    wait_until(lambda: not dask_client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks)))


@on_the_shared_cluster
def test_the_users_modules_reach_the_workers(dask_client, script, file):
    file("from parts.deep import FACTOR\ndef scale(n): return n * FACTOR", "beside.py")
    file("", "parts/__init__.py"), file("FACTOR = 10", "parts/deep.py"), file("OFFSET = 1", "late.py")
    source = """
        import sys, beside
        from mapreduce import emit, read, run
        def mapper(n):
            import late
            emit(beside.scale(n), late.OFFSET)
        print(dict(run(mapper, sum, inputs=read.items([1, 2]), backend=sys.argv[1])))
    """
    assert script.output(source, dask_client.scheduler.address) == "{10: 1, 20: 1}\n"


@on_the_shared_cluster
def test_a_module_that_workers_do_not_need_is_not_sent(dask_client):
    def lookup(name):
        import importlib.util

        emit(name, importlib.util.find_spec(name) is not None and wait_until(lambda: True))

    result = mapreduce.run(lookup, inputs=read.items(["support", __name__]), backend=dask_client)
    assert dict(result) == {"support": True, __name__: False}


@on_the_shared_cluster
def test_a_killed_caller_leaves_nothing_on_the_cluster(dask_client, script, trace, scratch):
    source = """
        import os, sys, time
        from mapreduce import read, run
        from support import note
        run(lambda n: note("trace", os.getpid()) or time.sleep(600), inputs=read.items([1]), backend=sys.argv[1])
    """
    caller = script.start(source, dask_client.scheduler.address)
    pid = int(wait_until(lambda: "".join(notes(trace))))
    caller.kill()
    wait_until(lambda: not is_alive(pid) and not list(scratch.glob("mapreduce-*")))
    wait_until(lambda: not any(dask_client.run(lambda: list(Path(os.environ["TMPDIR"]).glob("mapreduce-*"))).values()))


@on_the_shared_cluster
@pytest.mark.slow
def test_the_command_and_the_manual_on_a_cluster(dask_client, s3, bucket, tmp_path):
    address = dask_client.scheduler.address
    command = [sys.executable, "-m", "mapreduce", "wordcount", "--backend", address, "-"]
    assert subprocess.check_output(command, input=b"b a b") == b"a\t1\nb\t2\n"

    def on_loopback(text):
        return (
            text.replace("tcp://head:8786", address).replace("s3://my-bucket", bucket).replace("/shared", str(tmp_path))
        )

    assert run_samples(ROOT / "docs/cluster.md", tmp_path, on_loopback) > 0
    assert s3.find(f"{bucket}/tmp") == []
