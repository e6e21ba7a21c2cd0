"""The compiled text of keys and values in `write.tsv` and `write.lines`, against the Python that defines it."""

import io
from decimal import Decimal
from functools import partial

import strategies
from hypothesis import example, given, settings
from hypothesis import strategies as st

from mapreduce import write
from mapreduce.write._text_cells import escape_tsv, render_cell

_SMALL_DECIMALS = st.builds(
    lambda digits, places: Decimal(digits).scaleb(-places), st.integers(-99, 99), st.integers(0, 9)
)
_CELLS = st.none() | strategies.numbers | st.floats() | st.text() | strategies.binary | strategies.scalars


@settings(max_examples=3 * settings().max_examples)
@given(st.lists(_CELLS | _SMALL_DECIMALS, max_size=5))
@example([Decimal("0.000001"), Decimal("0.0000001"), Decimal("0e-6"), Decimal("0e-7"), Decimal("-0.0"), b"a\tb\\"])
def test_cells_are_written_as_python_renders_them(cells):
    for sink, prefix, escape in ((write.tsv("out"), b"0\t", escape_tsv), (write.lines("out"), b"", bytes)):
        file = io.BytesIO()
        writer = sink.open(file)
        for cell in cells:
            writer.write(0, cell)
        writer.close()
        render = partial(render_cell, escape, errors="strict")
        assert file.getvalue() == b"".join(prefix + render(cell) + b"\n" for cell in cells)
