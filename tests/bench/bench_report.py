"""How fast `report` is beside `uftrace report` on the same calls, and whether its memory follows the input."""

from functools import partial
from pathlib import Path

from call_tree import record, record_with_uftrace
from measure import TRACEDCTL, Cost, cost_of, interleaved, scaled, scratch, show

VIEWS = ("tree", "flat")


def report(capture: Path, view: str) -> Cost:
    return cost_of(TRACEDCTL, "report", capture, "--view", view)


def compare_speed(capture: Path, n_scopes: int) -> None:
    contestants = {view: partial(report, capture, view) for view in VIEWS}
    if data := record_with_uftrace(capture.parent, n_scopes):
        contestants["uftrace"] = partial(cost_of, "uftrace", "report", "--no-pager", "-d", data)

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
        few, many = scaled(10_000_000), scaled(100_000_000)
        capture = record(folder, few)
        compare_speed(capture, few)
        show_memory(capture, few)
        show_memory(record(folder, many), many)


if __name__ == "__main__":
    main()
