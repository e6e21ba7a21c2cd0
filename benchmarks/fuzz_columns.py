"""The targets of the suite `fuzz` that make rows and columns: the scanner of JSON Lines, and the reader of layouts."""

import struct

JSON_LINES = [
    b'{"a": 1, "b": "text that is longer than a word", "c": -2.5e3}\n',
    b'{"b": "\\u00e9\\ud83d\\ude00\\n\\"", "a": null, "\\u0064": [true, {"e": false}]}\n',
    '{"é":"€","a":-9223372036854775808,"c":12345678901234567890123}\n'.encode(),
    b'{"c": true}\n',
    b" { } ",
]


def targets(rng, mutate):
    """Return functions that each feed one mutated input to the compiled module."""
    from msgspec.json import decode

    from mapreduce._encoding import columns, tags
    from mapreduce._encoding.class_table import ClassTable
    from mapreduce._native import _compiled

    def scan_json():
        data = mutate(rng, b"".join(rng.choices(JSON_LINES, k=rng.randrange(4))))
        cells = _compiled.JsonCells(data, rng.choice([None, {"a", "b"}]), decode)
        if not cells.is_scanned:
            raise ValueError("it gave up")
        cells.rows()
        for name in [*cells.names(), "absent"]:
            cells.values(name), cells.samples(name)
            for kind in (tags.SIGNED, tags.REALS, tags.BITS, tags.TEXTS):
                cells.buffers(name, kind)

    def random_layout(depth):
        """Return a layout of three rows, whose buffers are mutated as those of a damaged Arrow array might be."""
        offsets = mutate(rng, struct.pack("<4i", 0, 1, 1, 2))
        common = columns.ColumnLayout(0, 3, data=offsets, width=4, validity=rng.choice([None, mutate(rng, b"\5")]))
        wide = common._replace(data=mutate(rng, bytes(48)))
        choices = [
            common._replace(kind=tags.TEXTS, text=mutate(rng, b"ab" * rng.choice([1, 8]))),
            common._replace(kind=tags.DAYS),
            wide._replace(kind=tags.DECIMALS, width=16, detail=-2),
            wide._replace(kind=tags.UUIDS, width=16),
            wide._replace(kind=rng.choice([tags.MOMENTS, tags.CLOCKS, tags.DURATIONS]), width=8, detail=(1000, None)),
        ]
        if depth:
            parts = [random_layout(depth - 1)]
            choices += [
                common._replace(kind=tags.CODES, parts=parts),
                common._replace(kind=tags.LISTS, parts=parts, detail=(list, rng.randrange(2))),
                common._replace(kind=tags.LISTS, parts=parts, detail=(list, 0), data=None, width=rng.randrange(3)),
                common._replace(kind=tags.STRUCTS, parts=parts, detail=("x",), data=None),
            ]
        return rng.choice(choices)

    def read_layout():
        layout = random_layout(2)
        layout_of = columns.layout_of
        columns.layout_of = lambda column: layout
        previous = _compiled.set_target(_compiled.Buffer(_compiled.Codec(ClassTable()), 10**6, 1, None, None))
        try:
            list(_compiled.rows_of(["a"], [range(3)], 3))
            _compiled.emit_many(range(3), range(3))
        finally:
            _compiled.set_target(previous)
            columns.layout_of = layout_of

    return [scan_json, read_layout]
