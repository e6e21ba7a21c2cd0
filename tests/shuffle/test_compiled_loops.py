"""The compiled loops, against their twin and against Python's own rules."""

import datetime
import itertools
import math
import os
import random
import sys
import tempfile
import uuid
from decimal import Decimal
from pathlib import Path

import numpy
import pandas
import pytest
import strategies
from hypothesis import given, settings
from hypothesis import strategies as st
from support import sequential

import mapreduce
from mapreduce._encoding import tags
from mapreduce._encoding.class_table import ClassTable
from mapreduce._encoding.runfile import RunWriter
from mapreduce._fs.files import NewFile
from mapreduce._native import _compiled, fallback
from mapreduce._shuffle import merging, ranges
from mapreduce.errors import DamagedRunError

BOTH = [_compiled, fallback]
fast, plain = (loops.Codec(ClassTable()) for loops in BOTH)


def spill(loops, directory, pairs, capacity=1 << 30, partitions=1, **options):
    writers = []

    def new_run():
        writers.append(RunWriter(NewFile(f"{directory}/{os.urandom(6).hex()}"), partitions, task=0))
        return writers[-1]

    buffer = loops.Buffer(loops.Codec(ClassTable()), capacity, partitions, new_run, **options)
    for pair in pairs:
        buffer.add(*pair)
    buffer.finish()
    return [writer.run for writer in writers]


def groups(loops, runs, partition=0, keys=merging.EVERYTHING):
    found = []
    spans = merging.range_spans(runs, keys) if any(keys) else merging.partition_spans(runs, partition)
    merger = loops.Merger(merging.open_segments(spans, 1 << 20), loops.Codec(ClassTable()), *keys)
    loops.reduce_groups(merger, lambda key, values: found.append((key, list(values))))
    return found


def test_the_compiled_module_is_in_use():
    assert mapreduce.emit is _compiled.emit


@given(strategies.keys, st.integers(1, 1000))
def test_keys_encode_and_partition_alike(key, partitions):
    encoded = fast.encode_key(key)
    assert encoded == plain.encode_key(key)
    assert _compiled.partition_of(encoded, partitions) == fallback.partition_of(encoded, partitions) < partitions


@given(st.lists(strategies.keys, max_size=12))
def test_keys_are_equal_exactly_when_their_bytes_are(keys):
    assert [[fast.encode_key(a) == fast.encode_key(b) for a in keys] for b in keys] == [
        [a == b for a in keys] for b in keys
    ]


@given(
    st.one_of(
        st.lists(kind)
        for kind in (
            strategies.numbers,
            strategies.text,
            strategies.binary,
            st.dates(),
            st.datetimes(),
            st.uuids(),
            st.tuples(strategies.numbers, strategies.text, strategies.numbers),
            st.lists(strategies.binary).map(tuple),
        )
    )
)
def test_like_keys_sort_as_in_python(keys):
    assert sorted(keys, key=fast.encode_key) == sorted(keys)


@settings(max_examples=3 * settings().max_examples)
@given(st.lists(st.tuples(strategies.mixed_numbers, st.sampled_from([None, "z"])), max_size=12))
def test_decimals_compare_with_ints_and_floats(keys):
    for codec in (fast, plain):
        for (a, after_a), (b, after_b) in itertools.product(keys, keys):
            first, second = codec.encode_key(a), codec.encode_key(b)
            assert (first == second, first < second) == (a == b, a < b)
            assert a >= b or codec.encode_key((a, after_a)) < codec.encode_key((b, after_b))


def test_keys_that_readers_give():
    noon, fine = datetime.datetime(2024, 3, 1, 12), pandas.Timestamp("2024-03-01 12:00:00.000000001")
    same = [(pandas.Timestamp(noon), noon), (fine - noon, numpy.timedelta64(1, "ns")), (Decimal("sNaN"), math.nan)]
    for codec in (fast, plain):
        assert [codec.encode_key(a) for a, _ in same] == [codec.encode_key(b) for _, b in same]
        assert codec.encode_key(noon) < codec.encode_key(fine) < codec.encode_key(noon.replace(microsecond=1))
        with pytest.raises(ValueError, match="at most 10,000 digits"):
            codec.encode_key(Decimal("1e999999999"))


@settings(max_examples=5 * settings().max_examples)
@given(strategies.scalars | st.decimals(-999, 999, places=3) | st.decimals(-1, 1, places=17))
def test_scalars_come_back_as_they_were_and_are_the_same_keys(value):
    for reader in (fast, plain):
        assert repr(back := reader.decode(fast.encode(value))) == repr(value)
        assert hash(back) == hash(value)
    assert fast.encode_key((value,)) == plain.encode_key((value,))


@given(st.lists(st.text("a\x0b\téĀ\0", max_size=3) | st.integers(0, 40).map("x".__mul__), max_size=12).map("\n".join))
def test_lines_are_cut_alike(text):
    for narrowed in (text, text.replace("Ā", "\x8a")):
        assert _compiled.lines_of(narrowed) == fallback.lines_of(narrowed)
        data = narrowed.encode(errors="replace")
        assert _compiled.lines_of_bytes(data) == fallback.lines_of_bytes(data)


def test_scalars_are_not_pickled():
    values = Decimal("1.5"), datetime.datetime.now(datetime.UTC), datetime.date.max, uuid.uuid4(), numpy.int32(1)
    assert _compiled.Codec(ClassTable()).encode(values)[0] == tags.TUPLE


@given(strategies.values)
def test_each_decodes_what_either_encodes(value):
    for writer in (fast, plain):
        assert repr(fast.decode(writer.encode(value))) == repr(plain.decode(writer.encode(value))) == repr(value)


@given(strategies.pairs(), st.integers(1, 4000), st.integers(1, 3))
def test_each_merges_what_either_spills(pairs, capacity, partitions):
    expected = sorted(sequential(pairs).items(), key=lambda item: fast.encode_key(item[0]))
    with tempfile.TemporaryDirectory() as directory:
        for writer in BOTH:
            runs = spill(writer, directory, pairs, capacity, partitions)
            for reader in BOTH:
                for partition in range(partitions):
                    share = [item for item in expected if mapreduce.hash_partition(item[0], partitions) == partition]
                    assert repr(groups(reader, runs, partition)) == repr(share)


@given(st.lists(st.tuples(st.sampled_from("abc"), strategies.numbers.filter(lambda n: isinstance(n, int)))))
def test_folding_is_exact_across_overflow(pairs):
    with tempfile.TemporaryDirectory() as directory:
        for fold in (sum, min, max):
            for loops in BOTH:
                folded = groups(loops, spill(loops, directory, pairs, combine=fold, fold=fold))
                assert folded == sorted((key, [fold(values)]) for key, values in sequential(pairs).items())


@pytest.mark.parametrize("prefix", ["", "xyz", "x" * 7, "https://example.org/a/long/common/prefix/"])
def test_the_radix_sort_on_many_keys(tmp_path, prefix):
    rng = random.Random(1)
    keys = [prefix + "".join(rng.choices("ab\0é", k=rng.randrange(14))) for _ in range(30_000)]
    keys += [prefix + "a" * n for n in range(600)] + [prefix + "\0" * n for n in range(60)]
    pairs = [(key, number) for number, key in enumerate(keys)]
    assert groups(_compiled, spill(_compiled, tmp_path, pairs)) == sorted(sequential(pairs).items())


@pytest.mark.parametrize("loops", BOTH)
def test_large_values_and_hot_keys_span_blocks(tmp_path, loops):
    sizes = [10, 70_000, 65_530, 65_536, 200_000, 3, 3, 64_000] * 3
    pairs = [(key, bytes([n]) * size) for n, size in enumerate(sizes) for key in "ab"] + [
        ("c", n) for n in range(50_000)
    ]
    runs = spill(loops, tmp_path, pairs, capacity=1 << 20)
    merged = RunWriter(NewFile(str(tmp_path / "merged")), 1)
    segments = merging.open_segments(merging.partition_spans(runs, 0), 1 << 20)
    loops.Merger(segments, loops.Codec(ClassTable())).copy_to(merged)
    expected = sorted(sequential(pairs).items())
    for reader in BOTH:
        assert groups(reader, runs) == groups(reader, [merged.run]) == expected
        assert groups(reader, runs, keys=(fast.encode_key("b"), fast.encode_key("c"))) == expected[1:2]


@pytest.mark.parametrize("codec", [fast, plain])
def test_sharing_and_cycles_inside_a_value_survive(codec):
    shared, cycle, tower = [], [], []
    cycle += [cycle, cycle]
    for _ in range(100):
        tower = [tower, tower]
    first, second = codec.decode(codec.encode((shared, shared)))
    again = codec.decode(codec.encode(cycle))
    assert first is second
    assert again[0] is again
    assert len(codec.encode(tower)) < 2000
    assert len(codec.encode(["x" * 10_000] * 10_000)) < 50_000


@pytest.mark.parametrize("partitions", [1, 3])
def test_no_damage_to_a_run_goes_unnoticed(tmp_path, partitions):
    pairs = [(f"key {n % 9}", n) for n in range(30)]
    (run,) = spill(_compiled, tmp_path, pairs, partitions=partitions)
    path = Path(run.path)
    whole = path.read_bytes()

    def read():
        keys = (b"\x01", b"\xff") if partitions == 1 else merging.EVERYTHING
        return [groups(_compiled, [run], partition, keys) for partition in range(partitions)]

    right, noticed = read(), 0
    flips = [whole[:at] + bytes([whole[at] ^ 1 << at % 8]) + whole[at + 1 :] for at in range(len(whole))]
    for damaged in flips + [whole[:size] for size in range(len(whole))]:
        path.write_bytes(damaged)
        try:
            assert read() == right  # the damage is in a part that this kind of reader does not use
        except DamagedRunError:
            noticed += 1
    assert noticed >= len(whole) + run.index_offset


def test_split_points_share_out_what_a_heavy_key_leaves():
    samples = [(b"a", 1000)] + [(bytes([n]), 10) for n in range(100, 130)]
    assert ranges.split_points(samples, 4) == [bytes([100]), bytes([110]), bytes([120])]


@pytest.mark.slow
def test_keys_chosen_to_collide(tmp_path):
    """They zero a factor of the unseeded hash. In one chain of the table, so many would take hours."""
    keys = [f"{n:015}".encode() + (0xFFC1B7FEC0D5A9F7).to_bytes(8, sys.byteorder) for n in range(500_000)]
    assert len({mapreduce.hash_partition(key, 2**31) for key in keys[:100]}) == 1
    assert len(groups(_compiled, spill(_compiled, tmp_path, ((key, 1) for key in keys)))) == len(keys)


def test_a_value_whose_encoding_empties_its_container(script):
    source = """
        import collections
        from mapreduce import emit, read, run

        class Meta(type):
            def __hash__(cls):
                for container in containers:
                    container.clear()
                return 1

        class Pair(collections.namedtuple("Pair", "a b"), metaclass=Meta):
            __slots__ = ()

        def mapper(n):
            containers[:] = [[Pair("x" * 99, [n])] if n else {Pair(1, 2): ["x" * 99]}]
            try:
                emit(n, containers[0])
            finally:
                containers.clear()

        containers = []
        print(len(list(run(mapper, inputs=read.items([0, 1]), backend="inline"))))
    """
    assert script.output(source, env={"PYTHONMALLOC": "debug"}) == "2\n"


@pytest.mark.parametrize("codec", [fast, plain], ids=["compiled", "plain"])
def test_a_nested_value_past_the_limit(codec):
    with pytest.raises(ValueError, match="500 MB"):
        codec.encode([[bytes(300 << 20)], [bytes(301 << 20)]])
