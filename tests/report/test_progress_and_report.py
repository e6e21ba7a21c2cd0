"""Progress bars on a real terminal, the progress callback, and the report in a real browser."""

import contextlib
import os
import pty
import re
import shutil
import time

import pytest
from support import die, total, words

import mapreduce
from mapreduce import TaskError, agg, context, count, emit, emit_to, read, write

SLOW = """
    import sys, time
    from mapreduce import context, emit, run
    from support import die
    def slow(line):
        time.sleep(float(line))
        if context().attempt == 0:
            die()
        emit(line, 1)
    run(slow, sum, shard_size="1MB")
"""


def _on_a_terminal(script, *arguments, source=SLOW):
    ours, theirs = pty.openpty()
    caller = script.start(source, *arguments, stderr=theirs, env={"TERM": "xterm", "COLUMNS": "200"})
    os.close(theirs)
    shown = b""
    with contextlib.suppress(OSError), open(ours, "rb", buffering=0) as terminal:
        while data := terminal.read(4096):
            shown += data
    assert caller.wait() == 0
    return re.sub(r"\x1b\[[\d;?]*\w", "", shown.decode())


@pytest.mark.slow
def test_bars_move_within_a_task_and_name_a_stall(script, file):
    shown = _on_a_terminal(script, file("0.1\n" * 12 + "6\n"))
    assert len(set(re.findall(r"map +\S+ +(\d+)%", shown))) > 3
    assert re.search(r"map task 0 has been at \S+input.txt, line 13 for 5 s", shown)
    assert all(text in shown for text in ("B/s", "s left", "1 retry"))
    assert re.search(r"reduce +━+ +100%", shown)


@pytest.mark.slow
def test_the_bar_of_imap_counts_items(script):
    source = "from mapreduce import imap; list(imap(abs, range(1200), 1, progress=True, name='sweep'))"
    assert re.search(r"sweep +━+ +100% +1,200/1,200 items", _on_a_terminal(script, source=source))


def test_no_bars_in_a_pipe(script, file):
    assert script.run(SLOW, file("0.8\n")).stderr == ""


def test_the_progress_callback(run, file):
    seen = []
    run(words, total, inputs=file("a b\n" * 10), progress=seen.append)
    assert list(dict.fromkeys(status.phase for status in seen)) == ["map", "reduce", "done"]
    assert (seen[-1].maps.bytes_done, seen[-1].reduces.tasks_done) == (40, seen[-1].reduces.tasks)


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None:
        pytest.skip("needs Chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-background-networking"])


@pytest.mark.xdist_group("browser")
@pytest.mark.slow
def test_the_report_in_a_browser(browser, file, tmp_path):
    markup = "</title><img src=x onerror=alert(1)>"

    def mapper(line):
        if line == "crash" and context().attempt == 0:
            die()
        count(markup)
        emit(markup if line == "hot" else line, 1 / len(line))

    path = file("hot\n" * 50 + "\ncrash\n", "<script>alert(1)<.txt")
    mapreduce.run(mapper, total, 2, 3, inputs=path, skip_bad_records=1, report=tmp_path / "job.html")
    page, requests = browser.new_page(), []
    page.on("request", lambda request: requests.append(request.url))
    page.goto((tmp_path / "job.html").as_uri())
    assert (len(requests), page.locator("img, script").count()) == (1, 0)
    assert page.locator("#keys td").all_inner_texts()[:2] == [repr(markup), "50"]
    assert page.locator("#counters td").all_inner_texts() == [markup, "51"]
    assert page.locator("#skipped td").first.inner_text() == f"{path}, line 51"
    assert [page.locator(f"#timeline rect.{kind}").count() for kind in ("lost", "reduce")] == [1, 3]
    assert page.locator("#timeline rect.lost").bounding_box()["width"] > 0
    assert page.locator("#partitions rect").count() == 3
    assert "SIGKILL" in page.locator("#repeats").inner_text()
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert page.locator("#timeline text").first.bounding_box()["height"] >= 12

    with pytest.raises(TaskError):
        mapreduce.run(lambda line: {}[markup], inputs=path, report=tmp_path / "job.html")
    page.reload()
    assert page.locator("h1").inner_text() == "The job failed"
    assert markup in page.locator("#error").inner_text()


class Point:
    def __init__(self, n):
        self.n = n

    def __reduce__(self):
        return Point, (self.n,)


def _busy(n):
    emit(n, sum(i * i for i in range(20_000)))


def _parse(line):
    line.upper().replace(",", ";").split(";")


def _call(n):
    time.sleep(0.01)


def _dawdle(key, values):
    for _ in values:
        time.sleep(0.002)


def _jobs(file, tmp_path):
    many, orders = read.items(range(1000)), file("shop,amount\n" + "north,1.5\n" * 3_000_000, "orders.csv")
    cached = {"map": _call, "inputs": file("1\n"), "cache": tmp_path / "cache", "depends_on": [file("1", "rates")]}
    mapreduce.run(**cached)
    file("2", "rates")
    return {
        r"was idle .* skewed: 'hot'.*\s+Reduce with an aggregate": {
            "map": lambda n: emit(n if n < 20 else "hot", n),
            "reduce": _dawdle,
            "inputs": many,
        },
        r"All 1,000 values went through the shuffle, for only 2 keys.\s+Reduce with an aggregate": {
            "map": lambda n: emit(n % 2, n),
            "reduce": _dawdle,
            "partitioner": lambda key, n: key,
            "inputs": many,
        },
        r"waiting.* _call \(test_progress_and_report.py, line \d+\): “time.sleep\(0.01\)”.\s+Pass concurrency": {
            "map": _call,
            "inputs": read.items(range(200)),
        },
        r"“time.sleep\(0.01\)”.\s+If .* raise concurrency above 2\.": {
            "map": _call,
            "inputs": read.items(range(400)),
            "concurrency": 2,
        },
        "Pickling values that hold a Point": {
            "map": lambda n: [(n, (1, Point(n)))] * 200,
            "reduce": lambda key, values: None,
            "inputs": many,
        },
        r"Making an object of each row .*\s+Wrap the source in read.columns and call emit_many": {
            "map": lambda row: emit(row["shop"], row["amount"]),
            "reduce": agg.sum(),
            "inputs": read.csv(orders, types={"amount": float}),
        },
        r"Your own code .* _busy \(test_progress_and_report.py": {"map": _busy, "inputs": many},
        r"Your own code .*_parse \(": {"map": _parse, "inputs": orders, "shard_size": "2MB"},  # between many reads
        r"went to writing the output.\s+Compress the output with zstd": {
            "map": lambda n: emit_to("all", n, os.urandom(5000).hex()),
            "inputs": many,
            "side_outputs": {"all": write.jsonl(tmp_path / "all", compression="bz2")},
        },
        r"missed the cache.*rates changed": cached,
    }


@pytest.mark.slow
@pytest.mark.xdist_group("browser")
def test_the_report_names_the_cause_and_the_cure(browser, pool, file, tmp_path):
    page = browser.new_page()
    for sentence, job in _jobs(file, tmp_path).items():
        mapreduce.run(**job, backend=pool, report=tmp_path / "job.html")
        page.goto((tmp_path / "job.html").as_uri())
        assert re.search(sentence, page.locator("#diagnosis").inner_text())
        if job["map"] is _busy:
            line = _busy.__code__.co_firstlineno + 1
            assert page.locator("#lines code").first.inner_text() == "emit(n, sum(i * i for i in range(20_000)))"
            assert page.locator("#lines .note").first.inner_text() == f"In _busy: {__file__}, line {line}"
            assert "Estimates" in page.locator("#time").inner_text()
            widest = max(page.locator("#time rect").all(), key=lambda bar: bar.bounding_box()["width"])
            assert widest.text_content().startswith("map: ")


def test_a_callback_that_is_falsy_gets_every_status(inline):
    class Phases(list):
        def __call__(self, status):
            self.append(status.phase)

    phases = Phases()
    inline(lambda n: [(n, n)], inputs=read.items([1]), progress=phases)
    assert (phases[0], phases[-1]) == ("map", "done")
