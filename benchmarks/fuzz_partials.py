"""The target of the suite `fuzz` that folds values into aggregates, and merges and finishes their mutated partials."""

import datetime
import decimal
import math
from pathlib import Path

# Each has values that go together, so that most keys get as far as their result.
VALUES = [
    [0.5, -1e-30, 1e15 + 0.25, 7, 2**40, None],
    [1.5, math.nan, math.inf, 1e300, 2**62],
    [decimal.Decimal("-1.25"), decimal.Decimal("9" * 30), 3],
    [datetime.timedelta(1, 1, 1), datetime.timedelta(-5), None],
    ["a", "é" * 100, "b" * 20_000],
]


def targets(rng, mutate, directory):
    """Return functions that each feed mutated input to the compiled module. They keep their runs in `directory`."""
    from mapreduce import agg
    from mapreduce._encoding.class_table import ClassTable
    from mapreduce._encoding.runfile import RunWriter
    from mapreduce._fs.files import NewFile
    from mapreduce._native import _compiled
    from mapreduce._native.fallback.codec import ByteReader, sized
    from mapreduce._shuffle import merging
    from mapreduce._shuffle.aggregates import Aggregates, PartialReducer

    table = ClassTable()
    table.loads = bytes  # a mutated pickle is the standard library's to survive, and could run anything
    codec = _compiled.Codec(table)
    of_anything = [agg.count(), agg.min(), agg.max(), agg.first(), agg.last(), agg.top(1), agg.top(9)]
    of_anything += [agg.collect(), agg.count_distinct()]
    of_numbers = [agg.sum(), agg.mean(), agg.var(), agg.std(), agg.median(), agg.quantile(1)]

    class Vandal(RunWriter):
        """Mutates some partials, and leaves the records around them whole."""

        def write_block(self, partition, first_key, records):
            reader, block = ByteReader(records), bytearray()
            while reader.more():
                key, form, partial = reader.sized(), reader.sized(), reader.sized()
                block += sized(key) + sized(form) + sized(mutate(rng, partial) if rng.random() < 0.3 else partial)
            return super().write_block(partition, first_key, bytes(block))

    class DecodingReducer(PartialReducer):
        """Only decodes what the compiled code declines. Python could take for ever to add up a mutated Decimal."""

        def reduce(self, key, partials):
            return len(list(partials))

        def reduce_part(self, index, key, partials):
            return len(list(partials))

    def partials():
        writers = []

        def new_run():
            writers.append(Vandal(NewFile(f"{directory}/{len(writers)}"), 1))
            return writers[-1]

        for path in Path(directory).iterdir():
            path.unlink()
        values = rng.choice(VALUES)
        choices = of_anything if isinstance(values[0], str) else of_anything + 2 * of_numbers
        aggregates = Aggregates(dict(enumerate(rng.choices(choices, k=rng.choice([1, 1, 3])))))
        buffer = _compiled.AggregatingBuffer(codec, rng.choice([1000, 10**6]), 1, new_run, None, aggregates)
        for _ in range(rng.choice([1, 5, 60])):
            buffer.add(rng.randrange(2), rng.choice(values))
        buffer.finish()
        spans = merging.partition_spans([writer.run for writer in writers], 0)
        merger = _compiled.Merger(merging.open_segments(spans, 0), codec)
        outer_target = _compiled.set_target(_compiled.CallTarget(codec, lambda key, result: None))
        try:
            _compiled.reduce_partials(merger, DecodingReducer(aggregates, codec, rng.choice([2000, 10**7]), new_run))
        finally:
            _compiled.set_target(outer_target)

    return [partials]
