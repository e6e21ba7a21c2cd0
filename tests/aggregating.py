"""Run the shuffle of one map and one reduce in this process, with the compiled loops or their fallback."""

import tempfile

from hypothesis import strategies as st
from support import collect

from mapreduce._encoding.class_table import ClassTable
from mapreduce._encoding.runfile import RunWriter
from mapreduce._fs.files import NewFile
from mapreduce._native import _compiled, fallback
from mapreduce._shuffle import merging
from mapreduce._shuffle.aggregates import Aggregates, PartialReducer

both = st.sampled_from([_compiled, fallback])
REDUCERS = [(fallback, 1 << 26), (_compiled, 1 << 26), (_compiled, 1000)]  # and their memory
budgets = st.sampled_from([1, 3000, 1 << 20])


def shuffled(loops, feed, reduce=None, capacity=1 << 20):
    """What a job would give, whose one map is `feed`. All the `REDUCERS` must agree."""
    codec, writers = loops.Codec(ClassTable()), []
    with tempfile.TemporaryDirectory() as directory:

        def new_run(on_finish=None):
            writers.append(RunWriter(NewFile(f"{directory}/{len(writers)}"), 1, on_finish=on_finish))
            return writers[-1]

        aggregates = reduce and Aggregates(reduce)
        target = (
            loops.AggregatingBuffer(codec, capacity, 1, new_run, None, aggregates)
            if reduce
            else loops.Buffer(codec, capacity, 1, new_run)
        )
        loops.set_target(target)
        try:
            feed()
            target.finish()
            spans = merging.partition_spans([writer.run for writer in writers], 0)
            results = [reduced(reader, spans, aggregates, memory, new_run) for reader, memory in REDUCERS]
        finally:
            _compiled.set_target(None), fallback.set_target(None)
    assert len(set(map(repr, results))) == 1
    return results[0]


def reduced(loops, spans, aggregates, memory, new_run):
    codec, pairs = loops.Codec(ClassTable()), []
    loops.set_target(loops.CallTarget(codec, lambda *pair: pairs.append(pair)))
    merger = loops.Merger(merging.open_segments(spans, 1 << 20), codec)
    if aggregates:
        loops.reduce_partials(merger, PartialReducer(aggregates, codec, memory, new_run))
    else:
        loops.reduce_groups(merger, collect)
    return pairs
