"""The seven checks of the MIT 6.5840 MapReduce lab."""

import random
import time
from pathlib import Path

import pytest
from support import die, meet, note, notes, output_text, sequential, wait_until

from mapreduce import context, read, run, submit, write


@pytest.fixture
def books(file):
    rng = random.Random(8)
    return [file(" ".join(f"w{rng.randrange(300)}" for _ in range(2000)), f"book{n}") for n in range(8)]


def count_words(name, contents):
    return [(word, "1") for word in contents.split()]


def index_words(name, contents):
    return [(word, name) for word in sorted(set(contents.split()))]


def how_many(key, values):
    return len(list(values))


def listed(key, values):
    return ",".join(values)


def answer(mapper, reducer, paths):
    groups = sequential(pair for path in paths for pair in mapper(path, Path(path).read_text()))
    return {key: reducer(key, groups[key]) for key in groups}


@pytest.mark.parametrize(("mapper", "reducer"), [(count_words, how_many), (index_words, listed)])
def test_word_count_and_indexer_equal_the_sequential_result(run, books, mapper, reducer):
    assert dict(run(mapper, reducer, 3, 10, inputs=read.files(books))) == answer(mapper, reducer, books)


def test_maps_run_in_parallel(backend, books, trace):
    result = run(lambda text: meet(trace, 3), n_mappers=3, inputs=read.files(books), backend=backend)
    assert result.stats.records == 8


def test_reduces_run_in_parallel(backend, books, trace):
    result = run(count_words, lambda key, values: meet(trace, 2) or 1, 2, 4, inputs=read.files(books), backend=backend)
    assert len(list(result)) == 300


def test_eight_files_mean_eight_map_runs(run, books, trace):
    run(lambda name, contents: note(trace, name) or time.sleep(0.1), inputs=read.files(books))
    assert notes(trace) == books


def test_the_output_is_complete_when_the_job_says_done(backend, books, tmp_path):
    def slow(key, values):
        time.sleep(0.5 * (key == "w7"))
        return how_many(key, values)

    job = submit(
        count_words, slow, 3, 10, inputs=read.files(books), output=write.tsv(tmp_path / "out"), backend=backend
    )
    wait_until(job.done)
    expected = sorted(f"{word}\t{n}" for word, n in answer(count_words, how_many, books).items())
    assert sorted(output_text(tmp_path / "out").splitlines()) == expected
    assert (tmp_path / "out/_SUCCESS").exists()


@pytest.mark.slow
def test_a_third_of_the_calls_crash_and_a_third_stall(backend, books):
    def misbehave(subject):
        fate = random.Random(f"{Path(subject).name} {context().attempt}").randrange(3)
        if fate == 0:
            die()
        time.sleep(600 * (fate == 1))

    def mapper(name, contents):
        misbehave(name)
        return [("name", name), ("size", str(len(contents)))]

    def reducer(key, values):
        misbehave(key)
        return listed(key, values)

    result = run(mapper, reducer, 3, 2, inputs=read.files(books), max_attempts=50, task_timeout=1, backend=backend)
    sizes = [str(Path(book).stat().st_size) for book in books]
    assert dict(result) == {"name": ",".join(books), "size": ",".join(sizes)}
    assert result.stats.attempts > 15
