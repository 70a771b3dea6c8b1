"""How often the gate of `diff` is wrong, with five runs a side on a machine that has twice as much work as CPUs."""

import contextlib
import os
import random
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from measure import PROGRAMS, TRACEDCTL, compile_program, ctl, scaled, scratch, show

BUILDS = {"main": (100, 0), "same": (100, 0), "mean": (115, 0), "tail": (100, 200)}
RUNS = 5
BUSY = "import random, time\nwhile True:\n    sum(range(random.randrange(10 ** 7))); time.sleep(random.random() / 10)"


@contextlib.contextmanager
def busy_machine() -> Iterator[None]:
    others = [subprocess.Popen([sys.executable, "-c", BUSY]) for _ in range(2 * len(os.sched_getaffinity(0)))]
    try:
        yield
    finally:
        for other in others:
            other.kill()
            other.wait()


def fails(folder: Path, build: str, rounds: list[int], *options: str) -> bool:
    a, b = ([folder / f"{name}-{number}.traced" for number in rounds] for name in ("main", build))
    command = [TRACEDCTL, "diff", *a, "--vs", *b, "--fail-over", "10%", *options]
    status = subprocess.run(command, capture_output=True).returncode
    assert status in (0, 1)
    return status == 1


def main() -> None:
    n_rounds, n_trials = max(scaled(100), 2 * RUNS), max(scaled(200), 100)
    with scratch() as folder:
        program = compile_program(PROGRAMS / "frames.c", folder / "frames", "-O2")
        with busy_machine():
            for number in range(n_rounds):
                for build, arguments in BUILDS.items():
                    ctl("record", "--sched", "-o", folder / f"{build}-{number}.traced", "--", program, *arguments)

        # Each trial draws its rounds from the same recordings, so the trials are not independent.
        chance = random.Random(1)
        trials = [chance.sample(range(n_rounds), RUNS) for _ in range(n_trials)]
        for label, options in ("default", ()), ("running", ("--compare", "running")):
            rates = {build: 100 * sum(fails(folder, build, trial, *options) for trial in trials) / n_trials
                     for build in ("same", "mean", "tail")}
            show(f"diff, {label}: false alarms", rates["same"], "in 100", at_most=1)
            show(f"diff, {label}: caught a mean 15% worse", rates["mean"], "in 100", at_least=95)
            show(f"diff, {label}: caught a new tail in 0.5% of calls", rates["tail"], "in 100", at_least=95)


if __name__ == "__main__":
    main()
