"""How `run` shards and counts the records of `read.items` and `read.paths`."""

from collections import Counter
from itertools import chain

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import keep, records

from mapreduce import context, emit, read


@pytest.fixture(params=["items", "paths"])
def source_of(request, tmp_path):
    def make(count):
        if request.param == "items":
            return read.items(range(count))
        for number in range(count):
            (tmp_path / f"{number:04}.txt").touch()
        return read.paths(tmp_path)

    return make


@pytest.mark.parametrize("workers", [2, 4])
@pytest.mark.parametrize("costs", [[1] * 380 + [50] * 20, [n * n for n in range(400)]], ids=["slow tail", "rising"])
def test_uneven_work_is_balanced(inline, source_of, costs, workers):
    result = inline(lambda record: emit(context().task, None), n_mappers=workers, inputs=source_of(400))
    by_task = Counter()
    for (task, _), cost in zip(result, costs, strict=True):
        by_task[task] += cost
    busy = [0] * workers
    for cost in by_task.values():
        busy[busy.index(min(busy))] += cost
    assert max(busy) <= 1.15 * sum(costs) / workers


@pytest.mark.parametrize("options", [{"n_mappers": 2}, {"n_mappers": 16}, {"shard_size": 300}])
def test_only_the_last_batch_is_short(inline, source_of, options):
    result = inline(lambda batch: emit(None, len(batch)), inputs=read.batches(source_of(300), 64), **options)
    assert [length for _, length in result] == [64, 64, 64, 64, 44] and result.stats.shards > 1


@given(st.lists(st.sampled_from([0, 10, 30_000, 70_000]), max_size=25), st.integers(1, 4), st.integers(1, 3))
def test_items_of_any_sizes_come_once_and_in_order(sizes, batch, mappers):
    items = [(number, bytes(size)) for number, size in enumerate(sizes)]
    batches = records(read.batches(read.items(items), batch), n_mappers=mappers)
    assert list(chain.from_iterable(batches)) == items and set(map(len, batches[:-1])) <= {batch}


def test_progress_counts_items_and_otherwise_bytes(inline, source_of, file):
    seen = []
    inline(keep, inputs=read.batches(source_of(30), 4), progress=seen.append)
    assert [(status.maps.items_done, status.maps.items) for status in (seen[0], seen[-1])] == [(0, 30), (30, 30)]
    inline(keep, inputs=[source_of(30), file("a\n")], progress=seen.append)
    assert seen[-1].maps.items == 0
