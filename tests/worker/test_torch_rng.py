"""torch's generators give each task its own stream, as NumPy's do."""

from importlib.util import find_spec

import pytest

pytestmark = [pytest.mark.slow, pytest.mark.skipif(find_spec("torch") is None, reason="needs torch")]

PROGRAM = """
    import gc
    import torch
    from mapreduce import Pool, context, emit, read, run

    GENERATOR = torch.Generator()

    def is_torch_imported():
        # A use of sys.modules would send all of this script's globals.
        return any(type(item) is type(gc) and vars(item).get("__name__") == "torch" for item in gc.get_objects())

    def setup():
        return {"generator": torch.Generator().manual_seed(3)}

    def draw(n):
        import torch

        for generator in (None, GENERATOR, context().state["generator"]):
            emit(torch.rand(1, generator=generator, dtype=torch.float64).item(), n)

    async def draw_async(n):
        draw(n)

    def draw_after_import(n):
        import torch

        emit(torch.rand(1).item(), n)

    def job(function, seed, **options):
        if seed is not None:
            torch.manual_seed(seed)
            GENERATOR.manual_seed(seed + 100)
        options = {"backend": pool, "setup": setup, "n_mappers": 1} | options
        result = run(function, inputs=read.items(range(4)), shard_size=1, **options)
        assert result.stats.shards == 4
        return [number for number, _ in result], result.stats.cached_tasks

    assert is_torch_imported()
    with Pool(1) as pool:
        assert job(lambda n: emit(is_torch_imported(), n), 0, setup=None)[0] == [False] * 4
        assert job(draw_after_import, 0, setup=None) == job(draw_after_import, 0, setup=None, backend="inline")
        for function in (draw, draw_async):
            numbers, _ = job(function, 0)
            assert len(set(numbers)) == 12
            assert job(function, 0, backend="inline")[0] == numbers
            assert len(set(job(function, None)[0]) & set(numbers)) == 4  # those of setup's generator
        cached = {"setup": None, "cache": "cache", "depends_on": []}
        for function in (draw_after_import, lambda n: emit(torch.rand(1, generator=GENERATOR).item(), n)):
            numbers, _ = job(function, 0, **cached)
            assert job(function, 0, **cached) == (numbers, 4)
            assert set(job(function, 1, **cached)[0]).isdisjoint(numbers)
    print("done")
"""


def test_tasks_differ_and_a_seed_repeats_them(script):
    process = script.start(PROGRAM)
    output, errors = process.communicate()
    assert output == "done\n", errors
