"""The targets of the suite `fuzz` for the table writer: stored pairs as columns, and cells as buffers and lines."""

import datetime
import decimal

CELLS = [0, -300, 2**63 - 1, 2**70, 0.25, 1e300, "", 'é "a",', "\ud800", b"\0", True, [1, {"a": None}]]
CELLS += [datetime.date.max, datetime.datetime.min, datetime.datetime.now(datetime.UTC), datetime.timedelta.max]
CELLS += [decimal.Decimal(text) for text in ("-0.00", "1e-29", "9" * 38, "1e30", "NaN")]


def targets(rng, mutate, codec):
    """Return functions that each feed one input to the compiled module."""
    from mapreduce._native import _compiled

    def random_column(count):
        choices = [None, *rng.choices(CELLS, k=rng.choice([1, 1, 2]))]
        return rng.choices(choices, k=count)

    def decode_pairs_as_columns():
        count = rng.randrange(1, 12)
        rows = zip(*[random_column(count) for _ in range(3)], strict=True)
        shape = rng.choice([lambda a, b, c: (a, b), lambda a, b, c: ((a, b), {"name": c, 1: a})])
        encoded = mutate(rng, b"".join(codec.encode(shape(*row)) for row in rows))
        _compiled.PairColumns(encoded, count + rng.choice([0, 0, 1])).columns(codec, lambda count, packed: packed)
        _compiled.pairs_of_chunk(encoded, codec)

    def pack_and_render():
        cells = random_column(rng.randrange(20))
        _compiled.pack_cells(cells)
        _compiled.csv_lines([cells, cells], len(cells), b",", lambda cell: b"?")

    return [decode_pairs_as_columns, pack_and_render]
