"""A sentinel is the same object in map, in reduce and in the caller."""

SENTINELS = """
import dataclasses
class Unset: pass
class Slotted: __slots__ = ()
@dataclasses.dataclass(eq=False)
class Empty: pass
MISSING, OTHER, UNSET, SLOTTED, EMPTY = object(), object(), Unset(), Slotted(), Empty()
"""


def test_sentinels_keep_their_identity(script, file):
    file(SENTINELS, "helper.py")
    out = script.output(
        SENTINELS
        + """
import helper
from mapreduce import emit, read, run
ALL = [MISSING, OTHER, UNSET, SLOTTED, EMPTY, helper.MISSING, helper.UNSET]
def mapper(item):
    emit(ALL.index(item), item)
    emit(ALL.index(item), {"inside": [item]})
def reducer(key, values):
    plain, nested = values
    assert plain is nested["inside"][0] is ALL[key]
    return plain
for backend in "inline", "processes":
    result = run(mapper, reducer, inputs=read.items(ALL), backend=backend, n_mappers=2)
    print([value for _, value in sorted(result)] == ALL)
print(list(run(lambda pair: emit(0, pair[1] is OTHER), sum, inputs=result, n_mappers=1)))
"""
    )
    assert out == "True\nTrue\n[(0, 1)]\n"


def test_a_sentinel_of_a_module_that_only_map_imports_and_private_objects(script, file):
    file("MISSING = object()", "late.py")
    out = script.output("""
        import types
        from mapreduce import emit, read, run
        class Bag: pass
        BAG = Bag()
        def mapper(n):
            import late
            emit("late", late.MISSING)
            mark = object()
            emit("private", types.SimpleNamespace(mark=mark, marks=[mark]))
            BAG.n = 5
            emit("filled", BAG)
        result = dict(run(mapper, inputs=read.items([0])))
        import late
        print(result["late"] is late.MISSING, result["private"].mark in result["private"].marks, result["filled"].n)
    """)
    assert out == "True True 5\n"


def test_a_pools_setup_shares_sentinels_with_its_jobs(script):
    out = script.output(
        SENTINELS
        + """
from mapreduce import Pool, context, emit, read, run
with Pool(1, setup=lambda: [MISSING, UNSET]) as pool:
    for _ in range(2):
        mapper = lambda n: emit(context().state == [MISSING, UNSET], context().state)
        print(list(run(mapper, inputs=read.items([0]), backend=pool)) == [(True, [MISSING, UNSET])])
"""
    )
    assert out == "True\nTrue\n"


def test_a_cache_tells_sentinels_apart(script):
    out = script.output("""
        from mapreduce import emit, read, run
        for chosen, item in (0, 0), (0, 0), (1, 0), (1, 1):
            A, B = both = object(), object()
            CHOSEN = both[chosen]
            result = run(
                lambda item: emit(item is CHOSEN, CHOSEN),
                lambda key, values: [(value is A, value is B) for value in values],
                inputs=read.items([both[item]]), cache="cache", backend="inline",
            )
            print(list(result), result.stats.cached_tasks > 0)
    """)
    assert out.splitlines() == [
        "[(True, [(True, False)])] False",
        "[(True, [(True, False)])] True",
        "[(False, [(False, True)])] False",
        "[(True, [(False, True)])] False",
    ]
