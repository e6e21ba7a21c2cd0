"""The suite `sweep`: look for slow spots, by varying one thing at a time in a job and comparing it with a plain loop.

The cases are in programs/sweep_tables.py and programs/sweep_jobs.py. Each tool also runs over three rows, which gives
its start-up, and a *net* figure leaves that out. With --loop-fraction, the loop reads a smaller input, on which the
answers are compared, and its net time is scaled up. That favours the loop, whose dicts and lists stay small.
"""

import sys
from importlib import import_module
from typing import NamedTuple

from measure import PROGRAMS, Figures, Tool, output_digest, program

_THREE_ROWS = 1e-6  # in MB; no table has fewer rows than that
_LEAST_NET = 0.01  # in seconds; anything less is noise


class Times(NamedTuple):
    """One tool's figures for a case, in seconds."""

    wall: float
    net_wall: float
    net_cpu: float


def load_cases():
    """Return each case's name, with its program and its `cases.Case`."""
    sys.path.append(str(PROGRAMS))
    modules = ["sweep_tables", "sweep_jobs"]
    return {name: (f"{module}.py", case) for module in modules for name, case in import_module(module).CASES.items()}


def net_times(figures: Figures, start_up: Figures, scale: float = 1) -> Times:
    net_wall = max(_LEAST_NET, figures.seconds - start_up.seconds) * scale
    net_cpu = max(_LEAST_NET, figures.cpu_seconds - start_up.cpu_seconds) * scale
    return Times(figures.seconds if scale == 1 else start_up.seconds + net_wall, net_wall, net_cpu)


def measure(bench, name, script, case, fraction):
    """Run a case, and return the times of mapreduce and of the loop."""
    ours, loop = (Tool(tool, program(script, tool, name, "INPUT", "OUTPUT")) for tool in ("ours", "loop"))
    megabytes = bench.mb * case.share
    path = bench.input(case.input, megabytes * fraction)
    if fraction == 1:
        figures = bench.compare([loop, ours], path, output_digest, check_once=True)
    else:
        figures = bench.compare([loop, ours._replace(once=True)], path, output_digest, check_once=True)
        figures |= bench.compare([ours._replace(writes=False)], bench.input(case.input, megabytes))
    if bench.options.tiny:
        start_up = figures
    else:
        tools = [tool._replace(writes=False) for tool in (loop, ours)]
        start_up = bench.compare(tools, bench.input(case.input, _THREE_ROWS))
    return net_times(figures["ours"], start_up["ours"]), net_times(figures["loop"], start_up["loop"], 1 / fraction)


def main(bench):
    cases = load_cases()
    fraction = bench.options.loop_fraction
    print(f"Seconds, the median of {bench.repeats}. A ratio is mapreduce's figure over the loop's.")
    if fraction != 1:
        print(f"The loop's are scaled up from {fraction:.0%} of the input, and answers are compared at that size.")
    print(f"\n{'case':<24}{'MB':>6}{'ours':>8}{'loop':>8}{'ratio':>8}{'net':>8}{'net CPU':>9}")
    net_ratios = {}
    failures = {}
    for name in bench.selected(cases, tiny_step=13):
        script, case = cases[name]
        try:
            ours, loop = measure(bench, name, script, case, fraction)
        except SystemExit as failure:  # The other cases are still worth their time.
            failures[name] = failure
            print(f"{name:<24}failed", flush=True)
            continue
        wall, net_ratios[name], cpu = (mine / theirs for mine, theirs in zip(ours, loop, strict=True))
        print(f"{name:<24}{bench.mb * case.share:>6g}{ours.wall:>8.2f}{loop.wall:>8.2f}", end="")
        print(f"{wall:>7.2f}x{net_ratios[name]:>7.2f}x{cpu:>8.2f}x", flush=True)
    worst = sorted(net_ratios, key=net_ratios.get, reverse=True)[:5]
    print("\nThe worst, net of start-up:", ", ".join(f"{name} {net_ratios[name]:.2f}x" for name in worst))
    if failures:
        sys.exit("\n".join(f"\n{name}: {failure}" for name, failure in failures.items()))
