"""Run benchmark suites. Most make data, run mapreduce and its peers in turn, compare answers, and print figures."""

import argparse
import compileall
import os
import sys
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import comparisons
from measure import HERE, Bench

# Each of these suites is the function `main` of the module of that name.
MODULE_SUITES = ["breadth", "breadth_scale", "sweep", "again", "calls"]
MODULE_SUITES += ["csv_suite", "daily_table", "imap_suite"]
MODULE_SUITES += ["statistics_suite"]
MODULE_SUITES += ["h2o", "dataset_suite"]
MODULE_SUITES += ["project", "simulate", "chaos", "fuzz"]
SUITES = [*comparisons.SUITES, *MODULE_SUITES]


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"{', '.join(SUITES)} (default: headline)")
    parser.add_argument("--all-timings", action="store_true", help="run every suite but release, chaos and fuzz")
    parser.add_argument("--mb", type=int, help="size of each input (default: 200, and 4000 for project)")
    parser.add_argument("--repeats", type=int, help="runs of each tool (default: 3, and 5 for calls)")
    parser.add_argument("--only", help="workloads, with commas between")
    parser.add_argument("--quick", action="store_true", help="leave out the slowest peers")
    parser.add_argument("--tiny", action="store_true", help="only check that the suites work; the figures mean nothing")
    parser.add_argument("--data", type=Path, default=HERE / "data", help="where inputs are kept")
    group = parser.add_argument_group("options of single suites")
    group.add_argument("--chart", type=Path, help="headline: draw the figures into this SVG file")
    group.add_argument(
        "--loop-fraction", type=float, default=1, help="sweep: time the loop on this part of the input, such as 0.1"
    )
    group.add_argument("--other", metavar="PYTHON", help="release: the Python that has the other release")
    group.add_argument("--workers", type=int, help="project: the number of workers (default: 64)")
    group.add_argument("--jobs", type=int, default=200, help="chaos: the number of jobs")
    group.add_argument("--seed", type=int, default=0, help="chaos: the first job's seed; the others count up from it")
    group.add_argument(
        "--at-once", type=int, default=8, help="chaos: jobs at a time; a frozen worker stalls one for 10 s"
    )
    group.add_argument("--seconds", type=float, default=60, help="fuzz: how long to run")
    options = parser.parse_args()
    if options.all_timings:
        options.suites += [name for name in SUITES if name not in ("release", "chaos", "fuzz")]
    for name in options.suites:
        if name not in SUITES:
            parser.error(f"no such suite: {name}")
    if "release" in options.suites and options.other is None:
        parser.error("the suite release needs --other PYTHON")
    return options


def main():
    options = parse_arguments()
    bench = Bench(options)
    print(f"Python {sys.version.split()[0]}, {os.cpu_count()} cores, {os.uname().machine}")
    # Compile the package as `pip install` does; in a checkout, Python may have been told not to.
    compileall.compile_dir(find_spec("mapreduce").submodule_search_locations[0], quiet=1)
    for name in options.suites or ["headline"]:
        if name in MODULE_SUITES:
            print(f"\nSuite {name}", flush=True)
            import_module(name).main(bench)
        else:
            print(f"\nSuite {name}, median of {bench.repeats}", flush=True)
            comparisons.SUITES[name](bench)


if __name__ == "__main__":
    main()
