"""The suite `h2o`: the fifteen questions of H2O's database benchmark, as chains beside DuckDB, from Parquet to Parquet.

The tables have that benchmark's shape (duckdblabs/db-benchmark). It times queries on tables that are already loaded, so
its published figures do not compare with these. `--mb` gives the rows of the large tables, in 50,000s.
"""

import statistics

from measure import Tool, program, show, table_digest

QUESTIONS = [*(f"g{number}" for number in range(1, 11)), *(f"j{number}" for number in range(1, 6))]
MEAN_GOAL, WORST_GOAL = 2.5, 5  # the most time that they should take, as multiples of DuckDB's

BOUNDED_QUESTIONS = "g10", "j5"
BUDGET_MB = 256
# docs/failures.md allows 40 MB more for the caller and for each worker. It puts pyarrow's own memory on top.
BOUND_MB = BUDGET_MB + 3 * 40


def make_tables(directory, rows):
    """Return a directory with the tables g, x, small, medium and big, which are made if they are missing."""
    folder = directory / f"h2o-{rows}"
    if not folder.exists():
        draft = folder.with_suffix(".draft")
        draft.mkdir(parents=True, exist_ok=True)
        write_tables(draft, rows)
        draft.rename(folder)
    return folder


def write_tables(folder, rows):
    import numpy
    import pyarrow.compute
    import pyarrow.parquet

    rng = numpy.random.default_rng(1)

    def draw(highest):
        return rng.integers(1, highest + 1, rows)

    def label(numbers, width=0):
        digits = pyarrow.compute.utf8_lpad(pyarrow.array(numbers).cast("string"), width, "0")
        return pyarrow.compute.binary_join_element_wise("id", digits, "")

    def amounts(count):
        return rng.uniform(0, 100, count).round(6)

    def save(name, columns):
        pyarrow.parquet.write_table(pyarrow.table(columns), folder / f"{name}.parquet", 128 << 10)

    texts = {"id1": label(draw(100), 3), "id2": label(draw(100), 3), "id3": label(draw(rows // 100), 10)}
    numbers = {"id4": draw(100), "id5": draw(100), "id6": draw(rows // 100), "v1": draw(5), "v2": draw(15)}
    save("g", texts | numbers | {"v3": amounts(rows)})

    sizes = [max(10, rows // 10**6), rows // 1000, rows]
    key_spaces = [rng.permutation(size + size // 10) + 1 for size in sizes]

    def save_join_table(name, count, levels, value, *, is_left):
        """Nine keys in ten are on both sides, and each of a side's keys occurs at least once."""
        ids = []
        for space, size in zip(key_spaces[:levels], sizes, strict=False):
            keys = space[:size] if is_left else space[-size:]
            ids.append(rng.permutation(numpy.concatenate([keys, rng.choice(keys, count - len(keys))])))
        columns = {f"id{number}": column for number, column in enumerate(ids, 1)}
        columns |= {f"id{number}": label(column) for number, column in enumerate(ids, 4)}
        save(name, columns | {value: amounts(count)})

    save_join_table("x", rows, 3, "v1", is_left=True)
    for levels, name in enumerate(("small", "medium", "big"), 1):
        save_join_table(name, sizes[levels - 1], levels, "v2", is_left=False)


def tool(bench, name, question, *settings):
    if name == "ours" and bench.options.tiny:
        settings += ("backend=inline",)  # since starting workers would take most of its time
    return Tool(name, program("h2o_jobs.py", name, question, "INPUT", "OUTPUT", *settings))


def main(bench):
    folder = make_tables(bench.options.data.resolve(), 50_000 * bench.mb)
    results = {}
    for question in bench.selected(QUESTIONS, tiny_step=7):
        tools = [tool(bench, "duckdb", question), tool(bench, "ours", question)]
        if question in BOUNDED_QUESTIONS and not bench.quick:
            bounded = tool(bench, "ours", question, f"memory={BUDGET_MB}MB")
            tools.append(bounded._replace(name=f"ours in {BUDGET_MB} MB", once=True))
        results[question] = bench.compare(tools, folder, table_digest, check_once=True)
        show(f"{question}, median of {bench.repeats}", results[question], "duckdb")

    print(f"\n{'question':<10}{'seconds':>8}{'DuckDB':>8}{'ratio':>8}")
    ratios = {}
    for question, figures in results.items():
        ours, duckdb = figures["ours"].seconds, figures["duckdb"].seconds
        ratios[question] = ours / duckdb
        print(f"{question:<10}{ours:>8.2f}{duckdb:>8.2f}{ratios[question]:>7.2f}x")
    if ratios:
        print(f"geometric mean {statistics.geometric_mean(ratios.values()):.2f}x (goal: {MEAN_GOAL}x)")
        print(f"worst {max(ratios.values()):.2f}x (goal: {WORST_GOAL}x)")
    for question, figures in results.items():
        if bounded := figures.get(f"ours in {BUDGET_MB} MB"):
            print(
                f"{question} in {BUDGET_MB} MB: a peak of {bounded.peak_mb:.0f} MB (bound: {BOUND_MB} MB, and pyarrow)"
            )
