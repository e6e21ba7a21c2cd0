"""Workers have the caller's settings of NumPy, pandas, scikit-learn and PyTorch."""

import importlib.util

import pytest

# A library, a statement that sets it to `value`, an expression that reads that, the default, and another value.
CASES = [
    pytest.param("numpy", "numpy.seterr(divide=value)", "numpy.geterr()['divide']", "warn", "raise", id="numpy"),
    pytest.param(
        "pandas",
        "pandas.set_option('display.precision', value)",
        "pandas.get_option('display.precision')",
        6,
        2,
        id="pandas",
        marks=pytest.mark.slow,
    ),
    pytest.param(
        "sklearn",
        "sklearn.set_config(assume_finite=value)",
        "sklearn.get_config()['assume_finite']",
        False,
        True,
        id="sklearn",
        marks=pytest.mark.slow,
    ),
    pytest.param(
        "torch",
        "torch.set_default_dtype(getattr(torch, value))",
        "str(torch.ones(1).dtype).removeprefix('torch.')",
        "float32",
        "float64",
        id="torch",
        marks=pytest.mark.slow,
    ),
]


@pytest.mark.parametrize(("library", "change", "reading", "default", "other"), CASES)
def test_a_setting_reaches_workers_and_the_cache(script, library, change, reading, default, other):
    if importlib.util.find_spec(library) is None:
        pytest.skip(f"{library} is not installed")
    out = script.output(f"""
        import {library}
        from mapreduce import Pool, emit, read, run
        def importing(n):
            import {library}
            emit(n, {reading})
        def using_a_global(n):
            emit(n, {reading})
        def job(mapper, **options):
            result = run(mapper, inputs=read.items([0]), **options)
            print(dict(result)[0], result.stats.cached_tasks)
        with Pool(1) as pool:
            for value, mapper in [
                ({other!r}, importing),  # in a fresh worker
                ({default!r}, importing),
                ({other!r}, importing),
                ({other!r}, using_a_global),
            ]:
                {change}
                job(mapper, backend=pool, cache="cache", depends_on=[])
        job(using_a_global, concurrency=2)
    """)
    assert out.splitlines() == [f"{other} 0", f"{default} 0", f"{other} 1", f"{other} 0", f"{other} 0"]
