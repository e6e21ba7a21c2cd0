"""`imap` against the builtin `map`, under random timings, errors, kills, batches and early exits."""

import itertools
import os
import tempfile
import threading
import time
from collections import Counter
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import die, first_time, wait_until

from mapreduce import Pool, imap


def answer(item):
    index, kind = item
    if kind == "raises":
        raise LookupError(index)
    return None if index % 5 == 0 else [index]


def act(directory, item):
    """Give `answer`, after a line in a log, and maybe after a delay or one crash."""
    index, kind = item
    with open(os.path.join(directory, "log"), "a") as log:
        log.write(f"{index}\n")
    if kind == "slow":
        time.sleep(0.12)  # which is long enough for its chunk to give back the other items
    if kind == "dies" and first_time(os.path.join(directory, str(index))):
        die()
    return answer(item)


def reference(items, batch, return_exceptions):
    """Yield what `map` gives, a batch at a time, with the repr of an exception in place of each of its results."""
    for start in range(0, len(items), batch):
        try:
            yield from list(map(answer, items[start : start + batch]))
        except LookupError as error:
            yield from [repr(error)] * (len(items[start : start + batch]) if return_exceptions else 1)
            if not return_exceptions:
                return


def observed(results):
    try:
        for result in results:
            yield repr(result) if isinstance(result, LookupError) else result
    except LookupError as error:
        yield repr(error)


@st.composite
def cases(draw, kinds):
    count = draw(st.sampled_from([1, 7, 40, 300]))
    special = draw(st.dictionaries(st.integers(0, count - 1), st.sampled_from(kinds), max_size=3))
    options = {
        "ordered": draw(st.booleans()),
        "batch": draw(st.sampled_from([None, None, 1, 6])),
        "return_exceptions": draw(st.booleans()),
        "concurrency": draw(st.sampled_from([None, None, 3])),
    }
    items = [(index, special.get(index, "")) for index in range(count)]
    return items, draw(st.sampled_from([list, iter])), options, draw(st.none() | st.integers(0, count))


def check(case, backend, scratch):
    items, container, options, wanted = case
    batch, kinds = options["batch"], {kind for _, kind in items}
    with tempfile.TemporaryDirectory() as directory:

        def function(given):
            return act(directory, given) if batch is None else [act(directory, item) for item in given]

        with closing(imap(function, container(items), backend=backend, **options)) as results:
            got = list(itertools.islice(observed(results), wanted))
        log = Path(directory, "log")
        runs = Counter(log.read_text().split() if log.exists() else ())

    expected = list(reference(items, batch or 1, options["return_exceptions"]))
    if options["ordered"]:
        assert got == expected[:wanted]
    else:
        everything = Counter(map(str, reference(items, batch or 1, True)))
        assert Counter(map(str, got)) <= everything
        if wanted is None:
            assert Counter(map(str, expected)) <= Counter(map(str, got))
            assert options["return_exceptions"] or "raises" not in kinds or got[-1] == expected[-1]
        else:
            assert len(got) >= min(wanted, len(expected))
    assert "dies" in kinds or set(runs.values()) <= {1}
    assert not list(scratch.glob("mapreduce-*"))
    wait_until(lambda: not {"mapreduce-coordinator", "mapreduce-feeder"} & {t.name for t in threading.enumerate()})


@pytest.mark.slow
def test_inline(scratch):
    @given(cases(["raises"]))
    def compare(case):
        check(case, "inline", scratch)

    compare()


@pytest.mark.slow
def test_in_processes(scratch):
    with Pool(3) as pool:

        @settings(max_examples=settings.default.max_examples * 2)
        @given(cases(["raises", "slow", "slow", "dies"]))
        def compare(case):
            check(case, pool, scratch)

        compare()
