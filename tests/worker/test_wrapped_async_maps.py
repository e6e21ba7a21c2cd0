"""Async maps behind plain functions, and the random numbers of records in flight."""

import asyncio
import functools
import random
import threading

import numpy
import pytest

import mapreduce
from mapreduce import TaskError, context, count, emit, read


def plain(function):
    return lambda *arguments: function(*arguments)


def wrapping(function):
    return functools.wraps(function)(plain(function))


def async_without_await(function):
    async def wrapper(record):
        return function(record)

    return wrapper


@pytest.mark.parametrize("options", [{}, {"concurrency": 4}, {"skip_bad_records": 1}])
@pytest.mark.parametrize(
    "decorate", [plain, wrapping, async_without_await, lambda function: functools.partial(plain(function))]
)
def test_a_decorated_async_map_has_records_in_flight_together(inline, decorate, options):
    barrier = asyncio.Barrier(4)

    async def square(n):
        await asyncio.wait_for(barrier.wait(), 20)
        emit(n, n * n)

    result = inline(decorate(square), inputs=read.items(range(8)), shard_size="1MB", **options)
    assert list(result) == [(n, n * n) for n in range(8)]


@pytest.mark.parametrize("options", [{}, {"concurrency": 4}, {"skip_bad_records": 1}])
def test_a_decorator_that_answers_some_records_itself_is_called_once_for_each(run, file, options):
    async def fetch(line):
        yield line, context().position

    def remembering(line):
        count("calls")
        return fetch(line) if line in "cdf" else [(line, context().position)]

    path = file("a\nb\nc\nd\ne\nf\n")
    result = run(remembering, inputs=path, shard_size="1MB", **options)
    assert list(result) == [(line, (0, 0, 2 * index)) for index, line in enumerate("abcdef")]
    assert (result.counters, result.stats.records) == ({"calls": 6}, 6)


@pytest.mark.parametrize("concurrency", [None, 2])
def test_a_decorated_async_map_fails_and_skips_as_any_other(inline, concurrency):
    async def invert(n):
        emit(n, 1 / n)

    job = functools.partial(inline, plain(invert), inputs=read.items([0, 1]), concurrency=concurrency)
    with pytest.raises(TaskError, match="item 0: ZeroDivisionError"):
        job()
    assert list(job(skip_bad_records=1)) == [(1, 1.0)]


def test_a_decorator_may_run_the_coroutine_itself(inline):
    async def double(n):
        return [(n, 2 * n)]

    blocking = functools.wraps(double)(lambda n: asyncio.run(double(n)))
    assert list(inline(blocking, inputs=read.items([1, 2]))) == [(1, 2), (2, 4)]


def numbers_drawn(run, turns, decorate=lambda function: function, seed=0):
    """Run a job whose coroutines give way `turns(index)` times before each draw."""
    random.seed(seed)
    numpy.random.seed(seed)
    python = random.Random(seed + 1)
    kinds = numpy.random.PCG64, numpy.random.Philox, numpy.random.SFC64, numpy.random.MT19937
    generators = [numpy.random.Generator(kind(seed)) for kind in kinds]

    async def draw(index):
        numbers = []
        for _ in range(2):
            for _ in range(turns(index)):
                await asyncio.sleep(0)
            numbers += [random.random(), python.gauss(), numpy.random.normal(), *(g.random() for g in generators)]
        return numbers

    async def mapper(n):
        left, right = await asyncio.gather(draw(2 * n), draw(2 * n + 1))
        emit(n, left + right + await draw(n))

    result = run(decorate(mapper), inputs=read.items(range(6)), shard_size="1MB")
    return [number for _, numbers in result for number in numbers]


@pytest.mark.parametrize("decorate", [lambda function: function, plain])
def test_a_seeded_async_map_draws_the_same_at_any_timing(inline, decorate):
    numbers = numbers_drawn(inline, lambda index: index, decorate)
    assert len(set(numbers)) == len(numbers) == 6 * 3 * 2 * 7
    assert numbers_drawn(inline, lambda index: 12 - index, decorate) == numbers
    assert numbers_drawn(inline, lambda index: 0, decorate) == numbers
    assert set(numbers).isdisjoint(numbers_drawn(inline, lambda index: 0, decorate, seed=5))


@pytest.mark.slow
def test_workers_draw_what_the_caller_would_though_they_import_numpy_in_a_record(inline):
    async def mapper(n):
        import numpy

        emit(n, numpy.random.random())

    def numbers(run):
        numpy.random.seed(0)
        return list(run(mapper, inputs=read.items(range(6)), shard_size=20, n_mappers=1))

    assert numbers(mapreduce.run) == numbers(inline)


def test_an_async_map_that_draws_moves_the_caller_on_and_is_cached_by_its_seed(inline, tmp_path):
    async def mapper(n):
        emit(n, random.random())

    def job():
        return inline(mapper, inputs=read.items([1]), cache=tmp_path / "cache")

    random.seed(0)
    first, second = list(job()), list(job())
    assert first != second
    random.seed(0)
    assert list(job()) == first


def test_a_record_that_seeds_a_generator_keeps_that_stream(inline):
    async def mapper(n):
        random.seed(n)
        numpy.random.seed(n)
        await asyncio.sleep(0)
        numbers = []
        for _ in range(3):
            numbers.append((random.gauss(), numpy.random.normal()))
            await asyncio.sleep(0)
        emit(n, numbers)

    def expected(n):
        python, legacy = random.Random(n), numpy.random.RandomState(n)
        return n, [(python.gauss(), legacy.normal()) for _ in range(3)]

    assert list(inline(mapper, inputs=read.items(range(5)), shard_size="1MB")) == list(map(expected, range(5)))


@pytest.mark.parametrize("where", ["inline", "processes"])
def test_records_keep_their_streams_of_a_module_that_the_caller_has_not_imported(script, where):
    source = """
        import asyncio, sys
        from mapreduce import emit, read, run
        async def mapper(n):
            import numpy.random
            numpy.random.seed(n)
            await asyncio.sleep(0.01)
            emit(n, numpy.random.random() == numpy.random.RandomState(n).random_sample())
        assert "numpy.random" not in sys.modules
        print({same for _, same in run(mapper, inputs=read.items(range(40)), n_mappers=1, backend=sys.argv[1])})
    """
    assert script.output(source, where) == "{True}\n"


def test_a_source_that_draws_is_not_disturbed_by_a_step_under_way(inline):
    step_began, source_drew = threading.Event(), threading.Event()

    class Numbers(read.Source):
        def shards(self):
            return [0]

        def records(self, shard):
            random.seed(7)
            yield random.random()
            step_began.wait(0.1)  # either this wait or the map's is in vain, since the two are kept apart
            number = random.random()
            source_drew.set()
            yield number

    async def mapper(number):
        step_began.set()
        source_drew.wait(0.1)
        emit(number, None)

    expected = random.Random(7)
    assert [number for number, _ in inline(mapper, inputs=Numbers())] == [expected.random(), expected.random()]
