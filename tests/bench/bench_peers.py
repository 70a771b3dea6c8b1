"""The same workloads on traced, Tracy, OpenUSD's trace, uftrace, LTTng-UST and VizTracer, in turn, round after round.

A peer that is not installed is skipped. The run fails if any tracer does not keep all its events.

LTTng-UST and uftrace come from the system: on Debian, liblttng-ust-dev, lttng-tools, babeltrace2 and uftrace.
Counting Tracy's events needs liblz4-dev.

environment:
  TRACED_BENCH_PREFIX  a conda environment with tracy-profiler-client, openusd, tbb-devel, viztracer, and the
                       same minor version of Python as the build
  TRACED_BENCH_TRACY   Tracy's source folder. Its client is then compiled into the program, as its users do;
                       otherwise the prefix's shared library is used, which is slower
  TRACED_BENCH_ZSTD    zstd's source folder, as from `apt-get source libzstd`
  TRACED_BENCH_SCALE   below 1 for fewer events and rounds
"""

import argparse
import contextlib
import statistics
from functools import partial
from pathlib import Path

from measure import SCALE, interleaved, scratch, show
from peers.chart import bar_chart
from peers.contest import ARGUMENTS, EMPTY, NAMES, WORKLOADS, Missing, Run, Tracer, Workload
from peers.real_program import Zstd
from peers.tracers import Floor, Lttng, OpenUsd, Traced, TracedPython, Tracy, Uftrace, VizTracer

ROUNDS = 5 if SCALE >= 1 else 3
FIGURES = {"thread_ns": "CPU of the traced thread", "cpu_ns": "CPU in all", "elapsed_ns": "elapsed"}
Results = dict[str, list[Run]]


def enter(stack: contextlib.ExitStack, folder: Path, *kinds: type[Tracer]) -> list[Tracer]:
    tracers = []
    for kind in kinds:
        (folder / kind.__name__).mkdir()
        try:
            tracers.append(stack.enter_context(kind(folder / kind.__name__)))
        except Missing as reason:
            print(f"skipped {'the real program' if kind is Zstd else kind.name}: {reason}", flush=True)
    return tracers


def per_event(runs: list[Run], figure: str) -> list[float]:
    return [getattr(run, figure) / run.emitted for run in runs]


def ratios(above: list[Run], below: list[Run], figure: str) -> list[float]:
    return [a / b for a, b in zip(per_event(above, figure), per_event(below, figure))]


def show_table(title: str, results: Results, ours: str, figures: list[str]) -> None:
    """Each cell has the median, the spread, and the median of the ratios to ours within a round."""
    print(f"\n{title:<20}" + "".join(f"{FIGURES[figure] + ', ns':>34}" for figure in figures))
    for name, runs in results.items():
        cells = ""
        for figure in figures:
            values, ratio = per_event(runs, figure), statistics.median(ratios(runs, results[ours], figure))
            spread = f"({min(values):.0f} to {max(values):.0f})"
            cells += f"{statistics.median(values):>10.1f} {spread:<15}{ratio:>6.2f} x"
        print(f"  {name:<18}{cells}", flush=True)
        for run in runs:
            if run.kept != run.emitted:
                raise SystemExit(f"{name} kept {run.kept:,} of {run.emitted:,} events, so its figures do not count")


def compare(tracers: list[Tracer], workload: Workload, ours: str, rounds: int) -> Results:
    results = interleaved(rounds, **{tracer.name: partial(tracer.run, workload) for tracer in tracers
                                     if workload.kind in tracer.kinds})
    show_table(workload.title, results, ours, list(FIGURES))
    return results


def compare_on_zstd(zstd: Zstd, tracers: list[Tracer]) -> None:
    """Tracy and OpenUSD have no hooks for functions."""
    results = interleaved(3, **{tracer.name: partial(tracer.run_functions, zstd.n_calls, *zstd.hooked)
                                for tracer in [zstd, *tracers] if hasattr(tracer, "run_functions")})
    print(f"\nWhole commands, per call of a function; zstd makes {zstd.n_calls:,}.", end="")
    show_table("zstd", results, Traced.name, ["cpu_ns", "elapsed_ns"])


def show_loss(traced: Traced) -> None:
    print("\nWithout --lossless, where a thread whose ring is full drops events and never waits:")
    for workload in WORKLOADS:
        run = traced.run(workload, lossless=False)
        show(f"lost by traced, {workload.title}", 100 * (1 - run.kept / run.emitted), "%")


def show_targets(results: dict[Workload, Results]) -> None:
    print()
    empty = results[EMPTY]
    ours, floor = empty[Traced.name], empty[Floor.name]
    show("a scope, on the traced thread", ratios(ours, floor, "thread_ns"), "x floor", at_most=1.05)
    if tracy := empty.get(Tracy.name):
        show("a scope, on the traced thread", ratios(ours, tracy, "thread_ns"), "x Tracy", at_most=1)
        show("client and daemon CPU, over Tracy's client alone", ratios(ours, tracy, "cpu_ns"), "x", at_most=0.65)
    for peer, target in (Lttng.name, 12), (OpenUsd.name, 3.5):
        if peer in empty:
            show(f"a scope, cheaper than {peer}'s", ratios(empty[peer], ours, "thread_ns"), "x", at_least=target)
    for workload, target in (ARGUMENTS, 1.4), (NAMES, 2):
        runs = results[workload]
        show(f"a scope, {workload.title}", ratios(runs[Traced.name], runs[Floor.name], "thread_ns"), "x floor",
             at_most=target)


def write_chart(path: Path, results: Results) -> None:
    panels = {f"An empty scope: {FIGURES[figure]}": {name: statistics.median(per_event(runs, figure))
                                                     for name, runs in results.items()}
              for figure in ("thread_ns", "cpu_ns")}
    path.write_text(bar_chart(panels, Traced.name))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--chart", type=Path, metavar="FILE.svg", help="also draw the cost of an empty scope")
    chart = parser.parse_args().chart
    with scratch() as folder, contextlib.ExitStack() as stack:
        native = enter(stack, folder, Traced, Floor, Tracy, OpenUsd, Uftrace, Lttng)
        print("Per event: the median, the spread, and how many times traced's figure that is.")
        results = {workload: compare(native, workload, Traced.name, 3 if workload.processes > 1 else ROUNDS)
                   for workload in WORKLOADS}
        if chart:
            write_chart(chart, results[EMPTY])
        for zstd in enter(stack, folder, Zstd):
            compare_on_zstd(zstd, native)
        if python := enter(stack, folder, TracedPython):
            python += enter(stack, folder, VizTracer)
            print("\nIn Python, with the cost of the loop itself.", end="")
            for workload in WORKLOADS:
                compare(python, workload, TracedPython.name, 1 if workload.processes > 1 else 3)
        show_loss(native[0])
        show_targets(results)


if __name__ == "__main__":
    main()
