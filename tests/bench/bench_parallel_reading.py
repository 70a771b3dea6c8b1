"""How reports and exports of one busy thread's events gain from more cores, and what each further thread costs."""

import os
import subprocess
from functools import partial
from pathlib import Path

from call_tree import record
from measure import TRACEDCTL, Cost, cost_of, interleaved, scaled, scratch, show

SERIAL_SHARE = Path(TRACEDCTL).parent.parent / "tests/unit/serial_share"
VIEWS = ("tree", "flat")
FORMATS = ("json", "perfetto", "pprof")


def read(capture: Path, what: str, cpus: list[int]) -> Cost:
    command = ["report", "--view", what] if what in VIEWS else ["export", "--format", what, "-o", "-"]
    return cost_of("taskset", "-c", ",".join(map(str, cpus)), TRACEDCTL, *command, capture)


def estimate(serial_share: float, n_cores: int) -> float:
    """The serial part runs beside the jobs, so it limits the rate only once it fills a core of its own."""
    return min(n_cores, 1 / serial_share)


def measure(capture: Path, what: str, cpus: list[int]) -> None:
    title = f"report, {what}" if what in VIEWS else f"export, {what}"
    costs = interleaved(5, one=partial(read, capture, what, cpus[:1]), two=partial(read, capture, what, cpus[:2]))
    pairs = list(zip(costs["one"], costs["two"]))
    show(f"{title}: two cores against one", [one.seconds / two.seconds for one, two in pairs], "x", at_least=1.7)
    show(f"{title}: peak memory on one core", [one.peak_mib for one, _ in pairs], "MiB", at_most=64)
    further = [two.peak_mib - one.peak_mib for one, two in pairs]
    show(f"{title}: memory for a further thread", further, "MiB", at_most=16)

    shares = [float(subprocess.check_output([SERIAL_SHARE, capture, what])) for _ in range(3)]
    share = show(f"{title}: serial share", [100 * share for share in shares], "%") / 100
    for n_cores in (16, 64):
        show(f"{title}: {n_cores} cores against one, an estimate", estimate(share, n_cores), "x")


def main() -> None:
    cpus = sorted(os.sched_getaffinity(0))
    if len(cpus) < 2:
        print("this process may use only one CPU, so there is nothing to compare")
        return
    with scratch() as folder:
        capture = record(folder, scaled(30_000_000))
        for what in VIEWS + FORMATS:
            measure(capture, what, cpus)


if __name__ == "__main__":
    main()
