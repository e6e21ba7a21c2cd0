"""The command, as a shell runs it."""

import gzip
import os
import subprocess
import sys

import pytest
from support import output_text

COMMAND = [sys.executable, "-m", "mapreduce"]


@pytest.fixture
def cli(tmp_path):
    def call(*arguments, stdin=b"", status=0):
        done = subprocess.run([*COMMAND, *map(str, arguments)], input=stdin, capture_output=True, cwd=tmp_path)
        assert done.returncode == status, done.stderr.decode()
        return done.stdout.decode(errors="surrogateescape"), done.stderr.decode()

    return call


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ([], "B\t1\na,\t1\nb\t2\né\t2\n"),
        (["--ignore-case", "-m", "3", "-r", "5", "--memory", "1KB"], "a,\t1\nb\t3\né\t2\n"),
        (["--top", "3", "-r", "4"], "b\t2\né\t2\nB\t1\n"),
        (["--pattern", "(a|b)", "-i"], "a\t1\nb\t3\n"),
        (["--pattern", r"\w*\s\w"], " B\t1\nb a\t1\né b\t1\n"),
    ],
)
def test_wordcount(cli, file, options, expected):
    paths = file("b a,\né\n"), file(gzip.compress("é b B".encode()), "more.gz")
    assert cli("wordcount", paths[0], *options, paths[1]) == (expected, "")


def test_grep(cli):
    text = b"one\r\ntwo\n\nTen\nt\xff\tx"
    assert cli("grep", "-i", "^t", "-", "--errors", "surrogateescape", stdin=text)[0] == "two\nTen\nt\udcff\tx\n"
    assert cli("grep", "-v", ".", "--encoding", "latin-1", stdin=text)[0] == "\n"
    assert cli("grep", "z", stdin=b"a", status=1) == ("", "")


def test_sort(cli, file, tmp_path):
    path = file("b\né\n\nB\nb\n\U0001f600\n\uffff\na\tz")
    expected = "\nB\na\tz\nb\nb\né\n\uffff\n\U0001f600\n"
    assert cli("sort", path) == (expected, "")
    assert cli("sort", path, "-r", "3", "-o", "out") == ("", "")
    assert output_text(tmp_path / "out") == expected
    assert "--overwrite" in cli("sort", path, "-o", "out", status=2)[1]


def test_run(cli, file):
    file("RATE = 2", "rates.py")
    job = file(
        "from dataclasses import dataclass\nfrom mapreduce import context, count\nimport rates\n"
        "@dataclass\nclass Sale:\n    price: int\n"
        "def setup(): return rates.RATE\n"
        "def map(row):\n    count('rows')\n    yield row['name'], Sale(int(row['price']) * context().state)\n"
        "def reduce(name, sales): return list(sales)\n"
        "if __name__ == '__main__': raise SystemExit(9)\n",
        "job.py",
    )
    data = file("title\nname;price\nx;1\ny;?\nx;2\n")
    out, err = cli("run", job, data, "--format", "csv", "--skip-rows", "1", "--skip-bad-records", "1")
    assert out == 'x\t[{"price": 2}, {"price": 4}]\n'
    assert ("line 4: ValueError" in err, err.endswith("rows\t2\n")) == (True, True)
    assert "--skip-rows" in cli("run", job, data, "--format", "csv", status=2)[1]
    assert 'job.py", line 10, in map' in cli("run", job, data, status=2)[1]


def test_run_with_tables(cli, file, tmp_path):
    job = file(
        "from mapreduce import emit_to\nreduce = sum\n"
        "def map(row):\n    if row['n'] is None: emit_to('none', None, row)\n"
        "    else: yield (row['a'], row['b']), row['n']\n",
        "job.py",
    )
    data = file("x,1,2.50\nx,1,1\ny,2,\nz,3,9\n", "in.csv"), file("", "bad.gz")
    typed = "--format", "csv", "--names", "a,b,n", "--types", "n=Decimal", "--skip-bad-files", "1", "--key", "a,b"
    options = *typed, "--value", "sum", "--side-output", "none=none.jsonl", "--overwrite"
    out, err = cli("run", job, data[1], data[0], *options, "--table", "csv", "--head", "3")
    assert (out, "skipped" in err) == ("a,b,sum\nx,1,3.50\n", True)
    assert (tmp_path / "none.jsonl").read_text() == '{"a": "y", "b": "2", "n": null}\n'
    cli("run", job, *data, *options, "--table", "tsv", "--partition-by", "a", "-o", "out")
    assert (tmp_path / "out/a=z/part-00000.tsv").read_text() == "a\tb\tsum\nz\t3\t9\n"
    assert "Use `mapreduce run` with --format csv" in cli("run", job, data[0], status=2)[1]
    assert "--key needs --table" in cli("run", job, *data, *typed, status=2)[1]


def test_a_job_file_names_its_inputs_and_outputs(cli, file, tmp_path):
    file("n\n1\n2\n", "in.csv"), file("n\n5\n", "other.csv")
    job = file(
        "from mapreduce import read, write\nreduce = sum\ndef map(row): yield 'sum', int(row['n'])\n"
        "inputs = read.csv('in.csv')\noutput = write.table('out.csv', key='what', overwrite=True)\n",
        "job.py",
    )
    assert cli("run", job) == ("", "")
    assert (tmp_path / "out.csv").read_text() == "what,value\nsum,3\n"
    assert cli("run", job, "--head", "1", "-o", "-")[0] == "sum\t1\n"
    assert "out.csv exists" in cli("run", job, "--head", "1", status=2)[1]
    assert "has its own sources" in cli("run", job, "other.csv", status=2)[1]


def test_files_that_are_not_jobs(cli, file):
    script = file("from mapreduce import run\nrun(print)", "script.py")
    assert "start it with python" in cli("run", script, "-", status=2)[1]
    misnamed = file("def map(line): pass\ndef reducer(key, values): pass", "job.py")
    assert "must be named reduce" in cli("run", misnamed, "-", status=2)[1]
    for unused in ("mapper", "mapper_final", "reducer_init"):
        job = file(f"def map(line): pass\ndef {unused}(): pass", "job.py")
        assert f"{unused}, which nothing would call" in cli("run", job, "-", status=2)[1]
    assert cli("run", file("def mapper(line): yield line, 1\nmap = mapper", "job.py"), stdin=b"a")[0] == "a\t1\n"


@pytest.mark.parametrize(
    ("content", "flags", "cell"),
    [
        (b'n,t\n1,"Go" home', ["--quote", ""], '"Go" home'),
        (b'n,t\n1,"12\\""', ["--escape", "\\"], '12"'),
        (b"# site 4, north\nn,t\n1,x", ["--comment", "#"], "x"),
    ],
)
@pytest.mark.slow
def test_advice_about_csv_names_flags_that_work(cli, file, content, flags, cell):
    command = "run", file("def map(row): yield 0, row['t']", "job.py"), "--format", "csv"
    assert flags[0] in cli(*command, stdin=content, status=2)[1]
    assert cli(*command, *flags, stdin=content)[0] == f"0\t{cell}\n"


def test_compressed_standard_input(cli):
    assert cli("wordcount", stdin=gzip.compress(b"a a"))[0] == "a\t2\n"


def test_stream(cli, file):
    path = file("b a b\nc b\n", "odd; $(touch gotcha) 'name")
    mapper = r"""tr ' ' '\n' | sed 's/$/\t1/'; echo reporter:counter:job,maps,2 >&2"""
    reducer = """awk '$1 != key && NR > 1 {print key, n; n = 0} {key = $1; n += $2} END {print key, n}'"""
    out, err = cli("stream", "--mapper", mapper, "--reducer", reducer, path, "--shard-size", "6", "-r", "2")
    assert (sorted(filter(str.strip, out.splitlines())), err) == (["a 1", "b 3", "c 1"], "job.maps\t4\n")
    assert os.listdir(os.path.dirname(path)) == [os.path.basename(path)]


def test_stream_with_more_than_a_pipe_holds(cli, file):
    lines = [f"{n:07}\t{'x' * 50}\n" for n in range(40_000)]
    path = file("".join(reversed(lines)))
    out, err = cli("stream", "--mapper", "tee /dev/stderr", "--reducer", "cat", path)
    assert (out == "".join(lines), len(err)) == (True, len(out))
    assert cli("stream", "--mapper", "head -1", path, "--shard-size", "1GB")[0] == lines[-1]


def test_stream_runs_a_mapper_for_each_small_file_and_one_reducer(cli, file, tmp_path):
    path = file("header\n" + "row\n" * 100)
    assert cli("stream", "--mapper", "tail -n +2", "--reducer", "wc -l", path)[0].split() == ["100"]
    paths = sorted(file("header\nrow\n", f"d/{n}") for n in range(30))
    mapper = 'echo "$mapreduce_map_input_file $mapreduce_task_partition $mapreduce_task_ismap"; tail -n +2'
    printed = cli("stream", "--mapper", mapper, "d", "-m", "1")[0].split()
    assert (printed[::4], len(set(printed[1::4])), printed[2::4], printed[3::4]) == (
        paths,
        30,
        ["true"] * 30,
        ["row"] * 30,
    )


def test_every_stream_reducer_runs_and_gets_a_tab(cli, file):
    assert cli("stream", "--mapper", r"printf 'b\r\na\t1\t2'", "--reducer", "cat", file("x"))[0] == "a\t1\t2\nb\t\n"
    reducer = "echo $mapreduce_task_partition/$mapreduce_job_reduces $(wc -l)"
    assert cli("stream", "--mapper", "cat", "--reducer", reducer, "-r", "3", file(""))[0] == "0/3 0\n1/3 0\n2/3 0\n"


def test_hadoops_names_for_commands(cli, file):
    os.chmod(file("#!/bin/sh\ncat", "copy.sh"), 0o755)
    lines = b"LongValueSum:a\t1\nUniqValueCount:b\tx\nLongValueSum:a\t2\nUniqValueCount:b\tx\n"
    assert cli("stream", "--mapper", "copy.sh", "--reducer", "NONE", stdin=lines)[0] == lines.decode()
    assert cli("stream", "--mapper", "copy.sh", "--reducer", "aggregate", stdin=lines)[0] == "a\t3\nb\t1\n"


@pytest.mark.parametrize("edited", ["helper.py", "lookup.txt", "unused.txt"])
@pytest.mark.slow
def test_stream_resumes_unless_a_declared_file_has_changed(cli, file, edited):
    file("a", "in/1"), file("b", "in/2"), file("TAG = ''", "helper.py"), file("", "lookup.txt")
    source = "import os, helper; line = input(); assert line == 'a' or os.path.isdir('mended'); open('lookup.txt')"
    file(source + "; print(line, os.path.isdir('mended'))", "mapper.py")
    command = "stream", "-m", "1", "--resume", "state", "--mapper", f"{sys.executable} -m mapper", "in"
    command += "--depends-on", "*.py", "--depends-on", "lookup.txt"
    cli(*command, status=2)
    file("", "mended/now"), file("# edited", edited)
    assert cli(*command)[0] == f"a {edited != 'unused.txt'}\nb True\n"


def test_a_stream_combiner(cli, file):
    add = """awk '$1 != key && NR > 1 {print key "\t" n; n = 0} {key = $1; n += $2} END {print key "\t" n}'"""
    paths = file("b\t1\na\t1\nb\t2\n"), file("b\t4\n", "more")
    assert cli("stream", "--mapper", "cat", "--combiner", add, "--reducer", "cat", *paths)[0] == "a\t1\nb\t3\nb\t4\n"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("order", "expected"),
    [
        ("", "a.10 a.9 ab.-1.5 b.x"),
        ("-k2,2nr", "a.10 a.9 b.x ab.-1.5"),
        ("-k1,1r -k 2n", "b.x ab.-1.5 a.9 a.10"),
        ("-r", "b.x ab.-1.5 a.9 a.10"),
        ("-n -k2.1,2.1", "ab.-1.5 b.x a.10 a.9"),
    ],
)
def test_stream_sorts_by_key_fields(cli, order, expected):
    options = "--separator", ".", "--key-fields", "3", "--sort-by", order
    out, _ = cli("stream", "--mapper", "cat", "--reducer", "cat", *options, stdin=b"a.9\nb.x\nab.-1.5\na.10\n")
    assert out == "".join(f"{key}\t\n" for key in expected.split())


def test_stream_partitions_by_key_fields(cli, tmp_path):
    lines = [f"{user}\t{time}\tseen\n" for user in "abcdefgh" for time in range(12)]
    options = "--key-fields", "2", "--partition-by", "-k1,1", "--sort-by", "-k1,1 -k2,2n", "-r", "3", "-o", "out"
    cli("stream", "--mapper", "cat", "--reducer", "cat", *options, stdin="".join(reversed(lines)).encode())
    parts = [part.read_text() for part in tmp_path.glob("out/part-*")]
    assert parts == ["".join(line for line in lines if f"{line[0]}\t0\t" in part) for part in parts]
    assert (sum(map(len, parts)), sum(map(bool, parts)) > 1) == (len("".join(lines)), True)


def test_a_stream_command_that_fails(cli, file):
    out, err = cli(
        "stream", "--mapper", "cat", "--reducer", "echo partial; echo bad news >&2; exit 7", file("a"), status=2
    )
    assert out == ""
    assert (
        "the reducer `echo partial; echo bad news >&2; exit 7` exited with status 7. Its stderr ends:\nbad news" in err
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["wordcount", "missing"], "missing: no such file"),
        (["wordcount", "-"], "set --encoding"),
        (["wordcount", "-", "--memory", "lots"], "64MB"),
        (["wordcount", "-", "--mappers", "0"], "--mappers must be at least 1"),
        (["wordcount", "-", "--encoding", "klingon"], "unknown encoding"),
        (["grep", "(", "-"], "not a regular expression"),
        (["grep", "[[:digit:]]", "-"], "Python's syntax"),
        (["sort", "--sideways"], "No such option"),
        (["wordcount", "red\x1b[31m"], r"red\x1b[31m"),
        (["stream", "--mapper=cat", "--reducer=cat", "--sort-by=-k2n"], "--key-fields 2"),
        (["stream", "--mapper=cat", "--reducer=cat", "--sort-by=second"], "does not name key fields"),
        (["run", "missing.py", "-"], "does not exist"),
    ],
)
def test_errors_are_one_line(cli, arguments, message):
    out, err = cli(*arguments, stdin=b"\xff", status=2)
    assert (out, err.count("\n"), err.startswith("mapreduce: "), message in err) == ("", 1, True, True), err


@pytest.mark.parametrize("count", [2, 200_000])
def test_a_closed_pipe_is_silent(file, count):
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([*COMMAND, "sort", file("line\n" * count)], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")


def test_help_and_version(cli):
    assert "(compiled shuffle)" in cli("--version")[0]
    for command in ("wordcount", "grep", "sort", "run", "stream"):
        assert command in cli("--help")[0]
        assert "--memory" in cli(command, "--help")[0]


def test_the_top_words_go_to_an_output_that_is_checked_first(cli, file, tmp_path):
    path, out = file("a b b c c c\n"), tmp_path / "out"
    cli("wordcount", path, "--top", "2", "-r", "3", "-o", out)
    assert {part.name: part.read_text() for part in out.iterdir()} == {"part-00000": "c\t3\nb\t2\n", "_SUCCESS": ""}
    assert "--overwrite" in cli("wordcount", file(b"\xff", "bad"), "--top", "2", "-o", out, status=2)[1]
    assert "holds the input" in cli("wordcount", out, "--top", "2", "-o", out, "--overwrite", status=2)[1]
