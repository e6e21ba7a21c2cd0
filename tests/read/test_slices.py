"""One file that cannot be cut, on all workers: compressed, in an archive, in a wide encoding, or from a pipe."""

import bz2
import csv
import gzip
import io
import json
import lzma
import os
import random
import struct
import tarfile
import threading
import time
import zipfile
import zlib
from contextlib import suppress
from functools import partial
from itertools import pairwise
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from sharding import splits_of
from support import collect, die, first_time, keep, meet, note, notes, records, wait_until

import mapreduce
from mapreduce import InputError, TaskError, context, emit, read
from mapreduce._compression import compressors, frames
from mapreduce._compression.zstd import zstd
from mapreduce._fs import compressed_tar as inflated_module
from mapreduce.read import _text
from mapreduce.read._csv import boundaries


def bgzf(data):
    packer = zlib.compressobj(wbits=-15)
    body = packer.compress(data) + packer.flush()
    header = b"\x1f\x8b\x08\x04" + bytes(6) + b"\x06\0BC\x02\0" + struct.pack("<H", len(body) + 25)
    return header + body + struct.pack("<II", zlib.crc32(data), len(data))


CODECS = {"gz": gzip.compress, "bgz": bgzf, "bz2": bz2.compress, "xz": lzma.compress, "zst": zstd.compress}
NUMBERS = "".join(f"{n}\n" for n in range(20_000))


def everything(source, size):
    """Each record with its line and mark, and each bad one with its line."""
    found, bad = [], []
    try:
        for piece in splits_of(source, size, threads=2):
            for batch in source._read(piece, lambda place, why, text: bad.append((place.exact().line, text))):
                marks = batch.marks() if batch.records else ()
                found += [(it, batch.locate(at).exact().line, marks[at]) for at, it in enumerate(batch.records)]
    except InputError as error:
        return str(error)
    return found, sorted(bad, key=lambda it: it[0])


def check_sweep(source, data, monkeypatch):
    whole = everything(source, 1 << 30)
    monkeypatch.setattr(_text, "CHUNK", data.draw(st.sampled_from([1, 2, 48 << 10])))
    monkeypatch.setattr(boundaries, "_LOOK_BACK", 6)
    for size in (1, 2, 3, 5, 8, 13):
        assert everything(source, size) == whole, f"at shard size {size}"
    return whole


def in_members(data, content, file):
    pack = CODECS[data.draw(st.sampled_from(sorted(CODECS)))]
    cuts = sorted(data.draw(st.lists(st.integers(0, len(content)), max_size=4)))
    return file(b"".join(pack(content[a:b]) for a, b in pairwise([0, *cuts, len(content)])), "input.gz")


ENCODINGS = st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "shift_jis", "iso2022_jp"])


@given(st.data(), st.text("ab\r\n\n\u3042\u010a", max_size=30), ENCODINGS, st.sampled_from([None, "\n"]))
def test_lines_at_any_border_of_slices_and_members(file, data, text, encoding, newline):
    content = text.encode(encoding, "replace")
    with pytest.MonkeyPatch.context() as patch:
        found, _ = check_sweep(read.lines(in_members(data, content, file), encoding, newline=newline), data, patch)
    lines = io.TextIOWrapper(io.BytesIO(content), encoding, newline=newline)
    assert found == [(line.removesuffix("\n"), number, number) for number, line in enumerate(lines, 1)]


JSON_BITS = [b'{"a":', b"1}", b'{"a":1}', b"2", b"\n", b"\r", b" ", b'"\xc3\xa9"', b'"\xff"', b'"\xed\xa0\x80"', b"NaN"]


@given(
    st.data(), st.lists(st.sampled_from([*JSON_BITS, b"\n", b"\xef\xbb\xbf"]), max_size=12).map(b"".join), st.booleans()
)
def test_json_is_parsed_a_line_at_a_time_at_any_border(file, data, content, is_compressed):
    content, good, bad = b"0\n" + content, [], []
    path = in_members(data, content, file) if is_compressed else file(content)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(json, "loads", partial(json.loads, parse_constant=str))
        found, refused = check_sweep(read.jsonl(path), data, patch)
        for number, line in enumerate(content.splitlines(), 1):
            try:
                good += [(json.loads(line.decode().removeprefix("\ufeff")), number)] if line.strip() else []
            except ValueError:
                bad.append(number)
    assert ([it[:2] for it in found], [number for number, _ in refused]) == (good, bad)


@pytest.mark.slow
def test_a_bad_byte_in_json_is_named_by_its_offset(file):
    content = b'{"a": 1}\n' * 6_000 + b'"\xff"\n'
    for path, shard_size in ((file(content), 52_000), (file(gzip.compress(content), "input.gz"), 150)):
        with pytest.raises(InputError, match="line 6001: byte 0xFF at offset 54001 "):
            records(read.jsonl(path), shard_size=shard_size)


@given(
    st.data(),
    st.lists(
        st.tuples(st.text('a,"\r\n\u3042\\#', max_size=6).map("x{}".format), st.text('"\n,\u3042', max_size=4)),
        max_size=6,
    ),
    ENCODINGS,
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from([{}, {"escape": "\\"}, {"comment": "#"}, {"delimiter": "\u3042"}]),
)
def test_rows_with_quoted_line_breaks_at_any_border(file, data, rows, encoding, ending, options):
    options, text = {"delimiter": ","} | options, io.StringIO()
    text.write(f'a title with one "{ending}')
    writer = csv.writer(
        text,
        delimiter=options["delimiter"],
        escapechar=options.get("escape"),
        lineterminator=ending,
        quoting=csv.QUOTE_ALL,
    )
    writer.writerows([("a", "b"), *rows])
    source = read.csv(
        in_members(data, text.getvalue().encode(encoding), file), skip_rows=1, encoding=encoding, **options
    )
    with pytest.MonkeyPatch.context() as patch:
        found, bad = check_sweep(source, data, patch)
    assert ([row for row, _, _ in found], bad) == ([{"a": a, "b": b} for a, b in rows], [])


@given(
    st.data(),
    st.lists(st.sampled_from([b"1", b"\n", b"\r", b"\xff", b"\x82\xa0", b"x"]), max_size=20),
    st.sampled_from(["utf-8", "shift_jis"]),
    st.sampled_from(["strict", "ignore"]),
)
def test_bad_records_keep_their_lines(file, data, bits, encoding, errors):
    with pytest.MonkeyPatch.context() as patch:
        check_sweep(read.jsonl(in_members(data, b"".join(bits), file), encoding, errors), data, patch)


def inflated(content, threads):
    try:
        return b"".join(compressors.decompressed(io.BytesIO(content), "input.gz", 1 << 16, threads))
    except Exception:
        return None


@pytest.mark.parametrize("kind", ["bz2", "bgz", "zst"])
def test_frames_side_by_side_give_the_same_text_or_fault(kind, monkeypatch):
    rng = random.Random(0)
    text = rng.randbytes(130_000).hex().encode()
    if kind == "bz2":  # whose blocks end anywhere in a byte
        whole = bz2.compress(text, 1) + bz2.compress(b"") + bz2.compress(text[:9], 2)
    else:
        whole = b"".join(
            CODECS[kind](part) for part in [*(text[at : at + 60_000] for at in range(0, len(text), 60_000)), text[:9]]
        )
    monkeypatch.setattr(frames, "_GATHERED", 1)
    cut = {"bz2": frames.of_bzip2, "bgz": frames.of_gzip, "zst": frames.of_zstd}[kind]
    for step in (1 << 20, 40_009):
        monkeypatch.setattr(frames, "_STEP", step)
        assert len(list(cut(io.BytesIO(whole)))) >= 4
        assert inflated(whole, 2) == text + text[:9]
    places = [rng.randrange(len(whole)) for _ in range(4)] + [len(whole) - back for back in (1, 3, 9, 14, 30, 52)]
    for at in places:
        for changed in (whole[:at], whole[:at] + bytes([whole[at] ^ 16]) + whole[at + 1 :]):
            assert inflated(changed, 2) == inflated(changed, 1)
    for tail in (b"\0" * 8, b"junk", gzip.compress(b"more")):
        assert inflated(whole + tail, 2) == inflated(whole + tail, 1)


@given(st.integers(11, 60))
def test_a_bzip2_mark_may_straddle_two_reads(step):
    whole = b"".join(bz2.compress(b"line %d\n" % n * n) for n in range(12))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(frames, "_STEP", step)
        assert b"".join(map(bz2.decompress, frames.of_bzip2(io.BytesIO(whole)))) == bz2.decompress(whole)


def one_member(file, name):
    path = file("", name)
    if name.endswith(".zip"):
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("a.txt", NUMBERS)
    else:
        with tarfile.open(path, "w:gz" if name.endswith("gz") else "w") as archive:
            archive.add(file(NUMBERS), "a.txt")
    return read.lines(path)


@pytest.mark.parametrize("kind", ["gz", "a.zip", "a.tar", "a.tar.gz", "utf-16", "returns"])
def test_all_workers_map_one_file(file, trace, kind):
    def mapper(line):
        if not hasattr(context(), "met"):
            context().met = meet(trace, 2)
        emit(None, int(line))

    source = {
        "gz": lambda: file(gzip.compress(NUMBERS.encode())),
        "utf-16": lambda: read.lines(file(NUMBERS.encode("utf-16")), "utf-16"),
        "returns": lambda: file(NUMBERS.replace("\n", "\r")),
    }.get(kind, lambda: one_member(file, kind))()
    assert [n for _, n in mapreduce.run(mapper, n_mappers=2, inputs=source)] == list(range(20_000))


def test_a_large_member_of_a_compressed_tar_is_not_copied(file, tmp_path, monkeypatch):
    def mapper(line):
        if line == "last":
            emit("copied", sum(path.stat().st_size for path in tmp_path.glob("tmp/*/input-*")))
        emit(os.path.basename(context().path), len(line))

    monkeypatch.setattr(inflated_module, "_LARGE", 1 << 20)
    with tarfile.open(tmp_path / "a.tgz", "w:gz", compresslevel=1) as archive:
        for name, text in {"a": "first", "b": ("x" * 999 + "\n") * 9000, "c": "last"}.items():
            archive.add(file(text), name)
    found = dict(mapreduce.run(mapper, sum, inputs=tmp_path / "a.tgz", tmp_dir=tmp_path / "tmp"))
    assert found.pop("copied") < 2 << 20 and found == {"a": 5, "b": 999 * 9000, "c": 4}
    assert list(map(len, records(read.files(tmp_path / "a.tgz")))) == [5, 9_000_000, 4]


def test_order_positions_and_prints_among_other_files(run, file, capsys):
    def mapper(line):
        if line.endswith("000"):
            print(line)
        emit("all", (context().position, context().task, line))

    packed = gzip.compress(NUMBERS.encode())
    inputs = [file("a\n", "1"), file(packed, "2.gz"), file("b\n", "3"), file(packed, "4.gz"), file("c\n", "5")]
    result = run(mapper, collect, inputs=inputs, shard_size=30_000)
    positions, tasks, lines = zip(*dict(result)["all"], strict=True)
    assert lines == ("a", *NUMBERS.split(), "b", *NUMBERS.split(), "c")
    assert list(positions) == sorted(set(positions)) and list(tasks) == sorted(tasks)
    assert result.stats.shards == result.stats.attempts - result.stats.partitions == len(set(tasks)) == 11
    assert capsys.readouterr().out.split() == [str(n) for n in range(1000, 20_000, 1000)] * 2


def test_many_files_are_read_whole(inline, file):
    inputs = [file(gzip.compress(NUMBERS.encode()), f"{n}.gz") for n in range(7)]
    assert inline(lambda line: None, n_mappers=2, inputs=inputs).stats.shards == 7


def test_scratch_holds_a_window_and_the_file_is_opened_once(backend, file, trace, tmp_path):
    class Noted(type(read.lines("x"))):
        def _open_slicer(self, whole, threads):
            note(trace)
            return super()._open_slicer(whole, threads)

    def mapper(line):
        if line.endswith("00"):
            time.sleep(0.002)
            emit("slices", len(list(tmp_path.glob("tmp/*/*.slice"))))

    source = Noted(file(gzip.compress(NUMBERS.encode())), "utf-8", "strict")
    result = mapreduce.run(mapper, max, 2, inputs=source, shard_size=3000, tmp_dir=tmp_path / "tmp", backend=backend)
    assert result.stats.shards > 30 and 2 <= dict(result)["slices"] <= 4
    assert len(notes(trace)) == 1


@pytest.mark.slow
def test_the_reader_is_killed_and_slices_and_runs_are_lost(backend, file, tmp_path):
    class Fragile(type(read.lines("x"))):
        def _blocks_to_slice(self, *arguments, **more):
            for number, stretch in enumerate(super()._blocks_to_slice(*arguments, **more)):
                if number == 1 and first_time(tmp_path / "reader"):
                    die()
                yield stretch

    def remove(pattern):
        for path in tmp_path.glob(f"tmp/*/{pattern}"):
            with suppress(OSError):
                path.unlink()

    def mapper(line):
        number = int(line)
        if number % 9000 == 0 and first_time(tmp_path / line):
            die()
        if number == 50_000 and first_time(tmp_path / "slices"):
            remove("*.slice")
        if number == 99_999 and first_time(tmp_path / "runs"):
            remove("map-0000[25]*.run")
        emit(number % 3, number)

    source = Fragile(file(gzip.compress("".join(f"{n}\n" for n in range(100_000)).encode())), "utf-8", "strict")
    options = {"shard_size": 40_000, "tmp_dir": tmp_path / "tmp", "backend": backend}
    assert dict(mapreduce.run(mapper, collect, 2, inputs=source, **options)) == {
        rest: list(range(rest, 100_000, 3)) for rest in range(3)
    }
    assert (tmp_path / "reader").exists()


def test_errors_and_skips_name_the_line(run, file):
    path = file(gzip.compress(NUMBERS.replace("17000", "oops").encode()), "numbers.gz")
    with pytest.raises(TaskError, match=r"numbers\.gz, line 17001"):
        run(lambda line: emit(1, int(line)), sum, inputs=path, shard_size=9000)
    result = run(lambda line: emit(1, int(line)), sum, inputs=path, shard_size=9000, skip_bad_records=1)
    assert [record.line for record in result.skipped] == [17_001]


@pytest.mark.slow
def test_damage_at_the_end_takes_back_all_slices(run, file):
    many = "".join(f'{{"n": {n}}}\n' for n in range(50_000))
    inputs = [file(gzip.compress(many.encode())[:-9], "cut.gz"), file('{"n": 1}\n')]
    with pytest.raises(InputError, match=r"cut\.gz.*skip_bad_files"):
        run(keep, inputs=inputs, shard_size=50_000)
    for source, size in ((read.jsonl(inputs), len), (read.columns(read.jsonl(inputs)), len)):
        result = run(
            lambda rows, size=size: emit("n", size(rows)), sum, inputs=source, shard_size=50_000, skip_bad_files=1
        )
        assert (dict(result), [it.path for it in result.skipped]) == ({"n": 1}, inputs[:1])


@pytest.mark.parametrize("garble", [b"\xff", b"x"], ids=["no text", "no number"])
@pytest.mark.parametrize("shard_size", [None, 20_000])
def test_damage_that_shows_first_as_a_bad_record_is_named(inline, file, garble, shard_size):
    with zipfile.ZipFile(archive := io.BytesIO(), "w") as members:
        members.writestr("member", NUMBERS)
    for name, whole in (("a.gz", gzip.compress(NUMBERS.encode(), 0)), ("a.zip", archive.getvalue())):
        path = file(whole.replace(b"\n77\n", b"\n7" + garble + b"\n"), name)
        with pytest.raises(InputError, match=r"cannot read .*CRC.*skip_bad_files"):
            inline(lambda line: emit(0, int(line)), sum, inputs=path, shard_size=shard_size)
        with pytest.raises(TaskError, match="line 78: ZeroDivisionError"):
            inline(lambda line: emit(0, 1 / (int(line) - 77)), sum, inputs=file(whole, name), shard_size=shard_size)


def test_resume_goes_on_inside_the_file(run, file, tmp_path, trace, capfd):
    def mapper(line):
        if line == "15000" and first_time(tmp_path / "failed"):
            raise OSError
        if line == "0":
            note(trace)
        emit(None, line)

    options = {"inputs": file(gzip.compress(NUMBERS.encode())), "shard_size": 9000, "resume": tmp_path / "state"}
    with pytest.raises(TaskError):
        run(mapper, n_mappers=1, **options)
    result = run(mapper, n_mappers=1, **options)
    assert [line for _, line in result] == NUMBERS.split()
    assert (result.stats.resumed_tasks, len(notes(trace))) == (8, 1)
    assert "and at least 1 to run" in capfd.readouterr().err


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_maps_start_while_a_pipe_is_being_read(backend, tmp_path, pack):
    rng, seen = random.Random(0), tmp_path / "seen"
    lines = [rng.randbytes(500).hex() for _ in range(10_000)]
    content = pack("\n".join(lines).encode())

    def feed():
        with open(tmp_path / "pipe", "wb") as pipe:
            pipe.write(content[: len(content) // 2])
            wait_until(seen.exists)
            pipe.write(content[len(content) // 2 :])

    def mapper(line):
        if first_time(seen):
            die()
        emit(None, line)

    os.mkfifo(tmp_path / "pipe")
    threading.Thread(target=feed).start()
    assert [line for _, line in mapreduce.run(mapper, inputs=tmp_path / "pipe", backend=backend)] == lines


def test_a_job_fails_at_once_while_its_pipe_is_open(script):
    process = script.start("from mapreduce import *; run(int, inputs='-')")
    with suppress(BrokenPipeError):
        process.stdin.write("x\n" * 1_000_000)
    assert process.wait(30) == 1 and "standard input, line" in process.stderr.read()


def test_the_head_of_a_pipe_needs_no_end(script):
    process = script.start("from mapreduce import *; print(len(run(lambda _: [(0, 0)], inputs=read.head('-', 2))))")
    with suppress(BrokenPipeError):
        process.stdin.write("x\n" * 1_000_000)
    assert (process.wait(30), process.stdout.read()) == (0, "2\n")


def test_a_pipe_that_breaks_fails_the_job(monkeypatch):
    class Breaking(io.BytesIO):
        def read1(self, size):
            raise OSError(5, "Input/output error")

    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(Breaking(b"x\n" * 1_000_000)))
    with pytest.raises(InputError, match="Input/output error"):
        records("-")


def test_workers_find_the_rows_of_a_large_csv(run, file):
    quoted = 'no,"",row\n' * 200_000
    path = file("a,b\n" + f"1,{'x' * 99}\n" * 15_000 + f'2,"{quoted}"\n' + f"3,{'x' * 99}\n" * 15_000)
    assert Path(path).stat().st_size > 4 << 20
    result = run(lambda row: emit(row["a"], len(row["b"])), sum, inputs=read.csv(path), shard_size="600KB")
    assert dict(result) == {"1": 99 * 15_000, "2": len(quoted) - 200_000, "3": 99 * 15_000}
