"""What real jobs of each entry point tell their report."""

import html
import itertools
import os
import re
import sys
import threading

import pytest

from mapreduce import Dataset, agg, imap, read, run
from mapreduce._report import caller_times, page
from mapreduce._worker.tasks.sampler import Sampler


@pytest.fixture
def report(tmp_path):
    return tmp_path / "job.html"


@pytest.fixture
def histories(monkeypatch):
    """The history of each job whose report is written."""
    seen, figures = [], page._figures
    monkeypatch.setattr(page, "_figures", lambda history, status: seen.append(history) or figures(history, status))
    return seen


def text_of(report, pattern):
    return html.unescape(re.sub("<.*?>", "", re.search(pattern, report.read_text())[0]))


def headline(report):
    return text_of(report, "<h1>.*")


def opening(report):
    return text_of(report, '<div class="diagnosis".*')


def test_imap_writes_a_report(report):
    assert list(imap(abs, range(-50, 0), 1, report=report, name="sweep")) == list(range(50, 0, -1))
    assert headline(report) == "The job “sweep” finished"
    assert "Items done50From the cache0Failed0Workers1" in text_of(report, "<dl>.*")
    assert 'id="repeats"' not in report.read_text()


@pytest.mark.parametrize("backend", ["inline", "processes"])
def test_imap_writes_its_report_when_it_is_closed(report, backend):
    results = imap(abs, itertools.count(), 1, backend=backend, report=report)
    assert (next(results), report.exists()) == (0, False)
    results.close()
    assert headline(report) == "The job was stopped early"


def test_imap_writes_its_report_after_a_break(report):
    for _ in imap(abs, itertools.count(), backend="inline", report=report):
        break
    assert opening(report).startswith("The job was stopped early")


@pytest.mark.parametrize(
    ("function", "items", "options"),
    [
        (lambda n: 1 / n, [1, 0], {}),
        (abs, (1 / n for n in [1, 0]), {}),
        (abs, [1], {"setup": lambda: 1 / 0}),
    ],
)
def test_imap_writes_its_report_after_a_failure(report, function, items, options):
    with pytest.raises(Exception, match="division by zero"):
        list(imap(function, items, backend="inline", report=report, **options))
    assert headline(report) == "The job failed"
    assert "division by zero" in text_of(report, '(?s)<pre id="error">.*?</pre>')


def test_the_error_names_its_item(report):
    with pytest.raises(ZeroDivisionError):
        list(imap(lambda n: 1 / n, [2, 1, 0], backend="inline", report=report))
    assert "item 2" in text_of(report, '(?s)<pre id="error">.*?</pre>')


def test_imap_checks_the_path_of_its_report_at_once(file):
    with pytest.raises(ValueError, match="is not a report"):
        imap(abs, [1], report=file("my notes"))


def test_imap_with_no_work(report, tmp_path):
    list(imap(abs, [], backend="inline", report=report))
    assert opening(report) == "The input was empty."
    for _ in range(2):
        list(imap(abs, [1, 2], backend="inline", cache=tmp_path / "cache", report=report))
    assert opening(report) == "All results came from the cache."


def test_imap_without_a_report_loads_none_of_it(script):
    program = """
        import sys, mapreduce
        list(mapreduce.imap(abs, iter([1]), backend="inline"))
        print(sorted(name.rpartition(".")[2] for name in sys.modules if "_report." in name or "sampler" in name))
    """
    assert script.output(program) == "['progress', 'status']\n"


def test_imap_times_the_iterator_and_the_loop(report, histories, monkeypatch):
    now = [0]
    monkeypatch.setattr(caller_times, "monotonic", lambda: now[0])

    def items():
        for item in range(3):
            yield [item]
            now[0] += 1

    for _ in imap(list, items(), backend="inline", report=report):
        now[0] += 10
    times = histories[0].caller_times
    assert (times.in_iterator, times.in_loop, times.copying) == (3, 30, 0)


def test_each_entry_point_passes_its_facts(report, histories, pool):
    run(lambda n: None, inputs=read.items([1]), backend=pool, shard_size=100, report=report)
    list(imap(list, [1], batch=2, seed=1, ordered=False, backend="inline", report=report))
    list(imap(abs, [1], concurrency=2, backend="inline", report=report))
    assert [(history.facts.entry_point, history.facts.traits) for history in histories] == [
        ("run", {"pool", "shard_size"}),
        ("imap", {"inline", "batches", "seed"}),
        ("imap", {"inline", "ordered", "concurrent"}),
    ]


@pytest.mark.parametrize(
    ("steps", "traits"),
    [
        (lambda rows: rows.group_by("k").agg(n=agg.count()), {"folds"}),
        (lambda rows: rows.map(dict).group_by("k").agg(n=agg.sum("k")), {"folds", "row steps"}),
        (lambda rows: rows.group_by("k").map_groups(lambda key, group: None), {"reduce function"}),
        (lambda rows: rows.join(read.items([{"k": 1}]), "k"), {"join", "broadcastable join"}),
        (lambda rows: rows.join(read.items([{"k": 1}]), "k", "full"), {"join"}),
        (lambda rows: rows.sort("k"), set()),
        (lambda rows: rows.filter(bool, concurrency=2), {"concurrent"}),
    ],
)
def test_a_datasets_steps_are_facts(report, histories, steps, traits):
    list(steps(Dataset(read.items([{"k": 1}]), backend="inline", report=report)))
    assert histories[0].facts[:2] == ("Dataset", {"inline", *traits})


def test_the_pool_that_a_pipeline_makes_for_itself_is_not_the_users(report, histories):
    list(Dataset(read.items([2, 1]), n_mappers=1, report=report).distinct())
    assert [history.facts.traits & {"pool", "new workers"} for history in histories] == [{"new workers"}] * 2


def test_the_sampler_sees_the_line_of_a_concurrent_call():
    has_started, may_end = threading.Lock(), threading.Lock()

    def fetch():
        _ = has_started.release(), may_end.acquire()

    has_started.acquire()
    may_end.acquire()
    thread = threading.Thread(target=fetch, name="mapreduce-map")
    thread.start()
    has_started.acquire()
    sampler = Sampler("map", emits_to_a_sink=False, is_concurrent=True, current_call=None)
    places = sampler._places_of_calls(sys._current_frames())
    may_end.release()
    thread.join()
    assert places == [("map", fetch.__qualname__, __file__, fetch.__code__.co_firstlineno + 1)]


@pytest.mark.slow
def test_the_slow_line_and_item_of_a_notebooks_cell(report, tmp_path):
    from jupyter_client import KernelManager

    manager = KernelManager(transport="ipc", ip=str(tmp_path / "k"))
    manager.start_kernel(cwd=tmp_path, env=os.environ | {"IPYTHONDIR": str(tmp_path)})
    client = manager.blocking_client()
    try:
        client.start_channels()
        client.wait_for_ready(60)
        for cell in (
            "from mapreduce import imap",
            "def slow(n):\n    size = 8_000_000 if n == 5 else 1\n    return sum(i < n for i in range(size))",
            "list(imap(slow, range(8), 2, report='job.html'))",
        ):
            reply = client.execute_interactive(cell, output_hook=lambda message: None, timeout=60)
            assert reply["content"]["status"] == "ok", reply["content"]
    finally:
        client.stop_channels()
        manager.shutdown_kernel()
    assert text_of(report, '<section id="lines">.*?</div>').endswith(
        "return sum(i < n for i in range(size))In slow: cell In[2], line 3"
    )
    assert re.search(r"idle.* The function took about \S+ s for item 5\.", opening(report))


def test_new_input_is_not_told_as_a_cache_miss(report, file, tmp_path):
    for day in ("mon", "tue"):
        file(day, f"days/{day}")
        run(lambda line: [(line, 1)], inputs=tmp_path / "days", backend="inline", cache=tmp_path / "c", report=report)
    assert "cache" not in opening(report)
    assert "Reused tasks1Retries" in text_of(report, "<dl>.*")


@pytest.mark.parametrize(("count", "more"), [(5, None), (60, "55 more"), (300, "295 more")])
def test_skipped_records_are_counted_beside_the_steps_and_most_are_folded_away(report, count, more):
    Dataset(read.items(["1"] + ["x"] * count), backend="inline", skip_bad_records=count, report=report).map(int).count()
    assert text_of(report, 'id="steps".*').endswith(f"Job 1 skipped {count} bad records.")
    shown, _, folded = re.search('id="job-1-skipped".*', report.read_text())[0].partition("<details>")
    assert shown.count("ValueError") == 5
    assert folded.count("ValueError") == min(count, 200) - 5
    assert folded.startswith(f"<summary>{more}<") if more else not folded
    assert ("and 100 more" in folded) == (count == 300)


def test_the_report_of_imap_counts_cached_and_failed_items(tmp_path):
    def invert(n):
        return 1 / n

    options = {"cache": tmp_path / "cache", "depends_on": [], "backend": "inline", "return_exceptions": True}
    list(imap(invert, [1, 2], **options))
    list(imap(invert, [0, 1, 2, 3], report=tmp_path / "job.html", **options))
    page = (tmp_path / "job.html").read_text()
    assert "<dt>From the cache</dt><dd>2</dd>" in page
    assert "<dt>Failed</dt><dd>1</dd>" in page
