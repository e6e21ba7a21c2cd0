"""Every program in examples/ gives a known answer, and every sample in the docs runs as shown, and links resolve."""

import json
import re
import subprocess
import sys
from collections import Counter
from urllib.parse import urlsplit

import pytest
from samples import run_samples
from support import ROOT, output_text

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
    "docs.jsonl": "".join(json.dumps(document) + "\n" for document in DOCUMENTS),
    "access.log": '- "GET /x HTTP/1.1" 200\n- "POST /x HTTP/1.1" 200\nrestarted\n- "GET /a HTTP/2" 404\n',
    "pages.jsonl": "".join(json.dumps(page) + "\n" for page in PAGES),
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
    "split_by_language": ("90 docs.jsonl", ""),
    "pagerank": ("pages.jsonl", f"{A} 0.388\n{B} 0.215\n{C} 0.397\n"),
}


def test_no_example_is_left_out():
    assert {path.stem for path in (ROOT / "examples").glob("*.py")} == {
        *EXAMPLES,
        "tpch",
        *(f"tpch_q{n}" for n in (1, 3, 5, 6, 10, 13, 18)),
        "daily_sessions",
        "prepare_corpus",
    }


@pytest.mark.parametrize(
    ("name", "limit"),
    [("daily_sessions", 20), ("split_by_language", 20), *((f"tpch_q{n}", 12) for n in (3, 5, 10, 13, 18))],
)
def test_pipelines_stay_short(name, limit):
    _, _docstring, code = (ROOT / f"examples/{name}.py").read_text().split('"""', 2)
    assert len([line for line in code.splitlines() if line.strip()]) <= limit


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


# The samples of cluster.md name other hosts. backends/test_dask_cluster.py runs them on this machine.
_PAGES = [page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if page.name != "cluster.md"]


def _pages_with_samples():
    for page in _PAGES:
        if re.search("```(python|console)", page.read_text()):
            marks = () if page.name == "README.md" else pytest.mark.slow
            yield pytest.param(page, id=page.name, marks=marks)


@pytest.mark.parametrize("page", list(_pages_with_samples()))
def test_samples_in_the_docs(page, tmp_path):
    assert run_samples(page, tmp_path) > 0


def _prose(page):
    """Return a page's text without its fenced blocks."""
    return re.sub(r"^ *```.*?^ *```$", "", page.read_text(), flags=re.M | re.S)


def _anchors(page):
    """Return the anchors that GitHub gives to a page's headings. A repeated heading gets -1, -2 and so on."""
    anchors, seen = set(), Counter()
    for heading in re.findall(r"^#+ (.*)", _prose(page), re.M):
        text = re.sub(r"\]\(.*?\)", "", heading).strip().lower()
        anchor = re.sub(r"[^\w -]", "", text).replace(" ", "-")
        anchors.add(f"{anchor}-{seen[anchor]}" if seen[anchor] else anchor)
        seen[anchor] += 1
    return anchors


def _broken_links(page):
    """Return the relative links of a page whose file or heading does not exist."""
    text = re.sub(r"`[^`\n]*`", "", _prose(page))
    links = re.findall(r"\]\(([^)\s]+)", text) + re.findall(r"^\[[^]]+\]: (\S+)", text, re.M)
    broken = []
    for link in links:
        if urlsplit(link).scheme:
            continue
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and target.suffix == ".md" and anchor not in _anchors(target)):
            broken.append(link)
    return broken


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.name
)
def test_links_in_the_docs_resolve(page):
    assert _broken_links(page) == []


def test_broken_links_are_noticed(file, tmp_path):
    file("# From `MR_Run`, again\n## Same\n## Same\n```python\n# comment\n```\n", "other.md")
    good = ["other.md", "other.md#from-mr_run-again", "other.md#same-1", "#top", "https://example.test/#x"]
    bad = ["gone.md", "other.md#comment", "other.md#same-2", "#same"]
    file("# Top\n`calls[0](x)`\n" + " ".join(f"[`a` link]({link})" for link in good + bad), "page.md")
    assert _broken_links(tmp_path / "page.md") == bad
