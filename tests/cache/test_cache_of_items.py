"""`imap` with a cache."""

import dataclasses
import itertools
import random
import subprocess
import threading
from pathlib import Path

import pytest
from support import note, notes

from mapreduce import Cache, context, imap


@pytest.fixture
def cached(tmp_path, capsys):
    """Run an inline `imap` whose function prints each item. Returns its results, what it printed, and its stderr."""

    def run(function, items, **options):
        results = list(imap(function, items, **{"cache": tmp_path / "cache", "backend": "inline"} | options))
        printed = capsys.readouterr()
        return results, printed.out.split(), printed.err

    return run


def echo(item):
    print(str(item)[:20].replace(" ", ""))
    return item


@dataclasses.dataclass
class Point:
    x: int


def test_only_new_items_are_called(cached):
    first = [1, None, "a", (1, [2]), {"a": 1}, Path("a"), Point(1), {"x", "y"}, b"z" * 300_000]
    assert cached(echo, first)[0] == first
    again = [1.0, True, [1, [2]], Point(2), *reversed(first), 1]
    results, called, said = cached(echo, again)
    assert (results, called, said) == (again, ["1.0", "True", "[1,[2]]", "Point(x=2)"], "")
    assert list(map(type, results)) == list(map(type, again))


def test_a_failure_keeps_the_rest_and_a_version_keeps_it_through_the_fix(cached, tmp_path, capsys):
    options = {"cache": Cache(tmp_path / "cache", version=1), "name": "calls"}
    with pytest.raises(ZeroDivisionError):
        cached(lambda n: echo(n) // (n != 450), range(500), **options)
    capsys.readouterr()
    assert cached(echo, range(500), **options)[:2] == (list(range(500)), list(map(str, range(450, 500))))


def test_a_changed_global_file_or_declared_file_redoes_the_items(cached, file):
    path, declared, offset = file("10"), file("1", "declared"), 0

    def add(n):
        return echo(n) + int(Path(path).read_text()) + offset

    assert cached(add, [1], depends_on=[declared]) == ([11], ["1"], "")
    assert cached(add, [1], depends_on=[declared]) == ([11], [], "")
    for change, words in (
        (lambda: file("20"), "input.txt changed"),
        (lambda: file("2", "declared"), "declared changed"),
    ):
        change()
        results, called, said = cached(add, [1], depends_on=[declared])
        assert (results, called) == ([21], ["1"]) and words in said
    offset = 1
    results, _, said = cached(add, [1], depends_on=[declared])
    assert results == [22] and "the variable offset changed" in said


def test_an_items_own_code_counts(cached):
    assert cached(lambda f: f(), [lambda: 1])[0] + cached(lambda f: f(), [lambda: 2])[0] == [1, 2]
    for number in (1, 2):
        item = type("Item", (), {"get": lambda self, number=number: number})()
        assert cached(lambda item: item.get(), [item])[0] == [number]


def test_an_item_counts_by_its_value_and_not_by_which_parts_are_shared(cached):
    part, cycle = ["a"], []
    cycle.append(cycle)
    cached(echo, [[part, part], {1, 9}, cycle])
    assert cached(echo, [[["a"], ["a"]], {9, 1}, cycle])[1] == []


def test_what_cannot_be_observed_is_not_kept(cached):
    def start(n):
        return subprocess.call(["true"]) + echo(n)

    for _ in range(2):
        _, called, said = cached(start, [1])
        assert called == ["1"] and "depends_on" in said


def test_batches_are_filled_with_new_items(cached):
    def each(batch):
        echo(batch)
        return batch

    cached(each, [1, 3, 4], batch=2)
    assert cached(each, range(8), batch=2)[:2] == (list(range(8)), ["[0,2]", "[5,6]", "[7]"])


def test_random_numbers(cached):
    def draw(item):
        return echo(item), random.random()

    first = cached(draw, "aa")[0]
    results, called, _ = cached(draw, "baaa")
    assert (results[1:3], called, len(set(results))) == (first, ["b", "a"], 4)

    for function, options in ((draw, {}), (lambda batch: list(map(draw, batch)), {"batch": 2})):
        cached(function, "abc", seed=1, **options)
        results, called, _ = cached(function, "abdc", seed=1, **options)
        assert called == ["d", "c"] and results == cached(function, "abdc", seed=1, cache=None, **options)[0]


def test_what_setup_drew_counts(cached):
    states = []
    for seed in (1, 1, 2):
        random.seed(seed)
        states.append(cached(lambda n: (echo(n), context().state), [0], setup=lambda: random.random())[:2])
    assert [called for _, called in states] == [["0"], [], ["0"]] and states[0][0] == states[1][0] != states[2][0]


@pytest.mark.parametrize("damage", [lambda data: data[:-1], lambda data: data[:-1] + b"?", lambda data: data[:30]])
@pytest.mark.parametrize("kind", ["items", "result"])
def test_damage_costs_only_a_miss(cached, tmp_path, damage, kind):
    items = [b"z" * 300_000, "last"]
    cached(echo, items)
    for path in (tmp_path / "cache").rglob(f"*.{kind}"):
        path.write_bytes(damage(path.read_bytes()))
    results, called, _ = cached(echo, items)
    assert results == items and called


def test_old_results_make_room(cached, tmp_path):
    cache = Cache(tmp_path / "cache", size="100KB")
    for letter in "ab":
        cached(echo, [letter * 80_000], cache=cache)
    assert len(list((tmp_path / "cache").rglob("*.items"))) == cache.usage()[0].tasks == 1
    assert cached(echo, ["b" * 80_000], cache=cache)[1] == []


@pytest.mark.slow
def test_results_from_a_chunk_that_never_ends_are_kept_with_what_they_read(backend, tmp_path, trace, file):
    path = file("old")

    def work(n):
        note(trace, n)
        if n == 30:
            threading.Event().wait()
        return Path(path).read_text() if n == 29 else n

    def first_thirty():
        return list(itertools.islice(imap(work, range(31), 1, cache=tmp_path / "cache", backend=backend), 30))

    assert first_thirty() == first_thirty() == [*range(29), "old"]
    assert [n for n in sorted(map(int, filter(None, notes(trace)))) if n < 30] == list(range(30))
    file("new")
    assert first_thirty()[-1] == "new"
