"""How fast `report` is beside `uftrace report` on the same calls, and whether its memory follows the input."""

import shutil
from functools import partial
from pathlib import Path

from measure import PROGRAMS, TRACEDCTL, Cost, compile_program, cost_of, interleaved, scaled, scratch, show

VIEWS = ("tree", "flat")


def record(program: Path, n_scopes: int) -> Path:
    capture = program.with_name(f"{n_scopes}.traced")
    cost_of(TRACEDCTL, "record", "--lossless", "-o", capture, "--", program, n_scopes)
    return capture


def report(capture: Path, view: str) -> Cost:
    return cost_of(TRACEDCTL, "report", capture, "--view", view)


def compare_speed(capture: Path, n_scopes: int) -> None:
    contestants = {view: partial(report, capture, view) for view in VIEWS}
    if shutil.which("uftrace"):
        program = compile_program(PROGRAMS / "call_tree.c", capture.with_name("profiled"), "-pg", link="disabled")
        data = capture.with_name("uftrace.data")
        cost_of("uftrace", "record", "--no-libcall", "--no-event", "-d", data, program, n_scopes, cwd=capture.parent)
        contestants["uftrace"] = partial(cost_of, "uftrace", "report", "--no-pager", "-d", data)
    else:
        print("uftrace is not installed, so there is nothing to compare with")

    costs = interleaved(5, **contestants)
    for name, runs in costs.items():
        show(f"report, {name}: CPU per scope", [run.cpu_seconds * 1e9 / n_scopes for run in runs], "ns")
    for view in VIEWS if "uftrace" in costs else ():
        ratios = [theirs.seconds / ours.seconds for theirs, ours in zip(costs["uftrace"], costs[view])]
        show(f"report, {view}: faster than uftrace report", ratios, "x", at_least=10)


def show_memory(capture: Path, n_scopes: int) -> None:
    for view in VIEWS:
        show(f"report, {view}: peak memory at {n_scopes:,} scopes", report(capture, view).peak_mib, "MiB", at_most=64)


def main() -> None:
    with scratch() as folder:
        program = compile_program(PROGRAMS / "call_tree.c", folder / "call_tree")
        few, many = scaled(10_000_000), scaled(100_000_000)
        capture = record(program, few)
        compare_speed(capture, few)
        show_memory(capture, few)
        show_memory(record(program, many), many)


if __name__ == "__main__":
    main()
