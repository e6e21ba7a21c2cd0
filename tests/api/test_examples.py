"""Every program in examples/ gives a known answer, and every sample in the docs runs as shown."""

import doctest
import gzip
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from support import output_text

import mapreduce

ROOT = Path(__file__).parent.parent
A, B, C = "http://a.test/", "http://a.test/b", "http://c.test/"
PAGES = [
    {"url": A, "links": [B, C], "text": "x y X"},
    {"url": B, "links": [C], "text": "y y z"},
    {"url": C, "links": [A], "text": "w"},
]
DOCUMENTS = [{"lang": lang, "text": f"a b {n}"} | {"n": n} for n, lang in enumerate(["en", "de", "en", None, "en"])]
FILES = {
    "a.txt": "the cat\nthe dog\n",
    "b.txt": "a cat\n",
    "log.gz": gzip.compress(b"2024-03-01T23:50 al /\n2024-03-02T09:00 al /\nreboot\n2024-03-02T00:10 al /b\n"),
    "docs.jsonl": "".join(json.dumps(document) + "\n" for document in DOCUMENTS),
    "access.log": '- "GET /x HTTP/1.1" 200\n- "POST /x HTTP/1.1" 200\nrestarted\n- "GET /a HTTP/2" 404\n',
    "pages.jsonl": "".join(json.dumps(page) + "\n" for page in PAGES),
    "customers.csv": "id,name\n2,Bo\n1,Al\n",
    "orders.jsonl": '{"customer": 1, "item": "pen"}\n{"customer": 9, "item": "ink"}\n{"customer": 2, "item": "cup"}\n',
}
COUNTS = "a 1\ncat 2\ndog 1\nthe 2\n"
EXAMPLES = {
    "wordcount": ("a.txt b.txt", COUNTS),
    "wordcount_c_style": ("a.txt b.txt", COUNTS),
    "wordcount_lab_style": ("a.txt b.txt", "10 files\n"),
    "grep": ("c.t a.txt b.txt", "a.txt:the cat\nb.txt:a cat\n"),
    "url_counts": ("access.log", "/a 1\n/x 2\n{'other lines': 1}\n"),
    "reverse_links": ("pages.jsonl", f"{A} {C}\n{B} {A}\n{C} {A} {B}\n"),
    "term_vectors": ("pages.jsonl", "a.test [('y', 3), ('x', 2)]\nc.test [('w', 1)]\n"),
    "inverted_index": ("a.txt b.txt", "a b.txt\ncat a.txt b.txt\ndog a.txt\nthe a.txt\n"),
    "sort": ("a.txt b.txt", ""),
    "sessions": ("log.gz", ""),
    "split_by_language": ("90 docs.jsonl", ""),
    "join": ("customers.csv orders.jsonl", "Al pen\nBo cup\n"),
    "pagerank": ("pages.jsonl", f"{A} 0.388\n{B} 0.215\n{C} 0.397\n"),
}


def test_no_example_is_left_out():
    assert {path.stem for path in (ROOT / "examples").glob("*.py")} == {
        *EXAMPLES,
        *(f"tpch_q{n}" for n in (1, 3, 6, 13)),
    }


@pytest.mark.parametrize("name", EXAMPLES)
@pytest.mark.slow
def test_example(name, file, tmp_path):
    for filename, content in FILES.items():
        file(content, filename)
    arguments, expected = EXAMPLES[name]
    command = [sys.executable, ROOT / f"examples/{name}.py", *arguments.split()]
    out = subprocess.check_output(command, cwd=tmp_path, text=True)
    assert ("".join(sorted(out.splitlines(True))) if name == "wordcount_c_style" else out) == expected
    if name == "sort":
        assert output_text(tmp_path / "sorted") == "a cat\nthe cat\nthe dog\n"
    if name in ("sessions", "split_by_language"):
        assert len((ROOT / f"examples/{name}.py").read_text().splitlines()) <= 20
    if name == "sessions":
        assert [
            [str(row[name]) for name in ("user", "day", "end")] for row in mapreduce.read.parquet(tmp_path / name)
        ] == [
            ["al", "2024-03-01", "2024-03-02 00:10:00"],
            ["al", "2024-03-02", "2024-03-02 09:00:00"],
        ]
        assert output_text(tmp_path / "rejects") == "reboot\n"
    if name == "split_by_language":
        found = {str(path.relative_to(tmp_path)): path.read_text() for path in tmp_path.glob("corpus/*/*")}
        lines = FILES["docs.jsonl"].splitlines(True)
        assert (tmp_path / "dropped.jsonl").read_text() == lines[3]
        assert found == {
            "corpus/lang=de/part-00000.jsonl": lines[1],
            "corpus/lang=en/part-00000.jsonl": lines[0] + lines[2],
            "corpus/lang=en/part-00001.jsonl": lines[4],
        }
    if name == "wordcount_lab_style":
        lines = [line for n in range(10) for line in (tmp_path / f"out/mr-out-{n}").read_text().splitlines(True)]
        assert "".join(sorted(lines)) == COUNTS


def test_docstring_examples():
    for module in (
        sys.modules[it.__module__]
        for it in (mapreduce.run, mapreduce.Pool, mapreduce.hash_partition, mapreduce.agg.sum)
    ):
        failed, attempted = doctest.testmod(module)
        assert (failed, attempted > 0) == (0, True)


_BLOCK = re.compile(r"^```(\w+)(?: (\S+))?\n(.*?)^```$", re.M | re.S)
_PAGES = [page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if page.name != "cluster.md"]


def run_samples(page, directory, rewrite=str):
    """`python` blocks run, and print the `text` block after them. `console` blocks are transcripts.

    A block with a file name after its language is saved under that name. `py` and `sh` are only shown.
    """
    env = os.environ | {"PATH": os.path.dirname(sys.executable) + os.pathsep + os.environ["PATH"]}
    (directory / "LICENSE").write_text((ROOT / "LICENSE").read_text())

    def output(*command):
        done = subprocess.run(command, cwd=directory, env=env, capture_output=True, text=True)
        assert done.returncode == 0, f"{command[-1]}\n{done.stderr}"
        return done.stdout

    blocks, ran = _BLOCK.findall(rewrite(page.read_text())), 0
    for (language, name, body), following in zip(blocks, [*blocks[1:], ("", "", "")], strict=False):
        if name:
            (directory / name).write_text(body)
        elif language == "python":
            (directory / "sample.py").write_text(body)
            assert output(sys.executable, "sample.py") == (following[2] if following[:2] == ("text", "") else "")
            ran += 1
        elif language == "console":
            for command, expected in re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", body, re.M):
                assert output("bash", "-o", "pipefail", "-c", command) == expected
                ran += 1
    return ran


@pytest.mark.parametrize(
    "page", [p for p in _PAGES if re.search("```(python|console)", p.read_text())], ids=lambda p: p.name
)
def test_samples_in_the_docs(page, tmp_path):
    assert run_samples(page, tmp_path) > 0
