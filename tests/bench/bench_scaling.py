"""Ten times the events, names, threads or processes: how many times the CPU time of each stage that takes."""

import statistics
from functools import partial
from pathlib import Path

from measure import (PROGRAMS, TRACEDCTL, Daemon, compile_program, cost_of, ctl, ctl_json, interleaved, scaled, scratch,
                     show)

ROUNDS = 5
# The arguments of many.c, for a size: scopes per thread, names, threads, processes.
SHAPES = {"events": (scaled(2_000_000), lambda n: (n, 16, 1, 1)),
          "names": (scaled(5_000), lambda n: (20 * n, n, 1, 1)),
          "threads": (scaled(200), lambda n: (2_000, 16, n, 1)),
          "processes": (scaled(100), lambda n: (2_000, 16, 1, n))}
READERS = {"report": ["report"], "export, json": ["export", "--format", "json", "-o", "-"],
           "export, pftrace": ["export", "--format", "pftrace", "-o", "-"]}


def cpu_seconds_by_stage(program: Path, shape: tuple[int, int, int, int]) -> dict[str, float]:
    capture = program.with_suffix(".traced")
    with Daemon(program.parent) as daemon:
        ctl("start", "bench", "--all", "--lossless", "--stop-at-size", "0")
        before = daemon.cpu_seconds()
        stages = {"the program": cost_of(program, *shape).cpu_seconds}
        ctl("stop", "bench")
        stages["the daemon"] = daemon.cpu_seconds() - before
        ctl("export", "bench", "-o", capture)
        ctl("delete", "bench")
    n_scopes, n_names, n_threads, n_processes = shape
    kept = ctl_json("report", capture, "--view", "flat")["spans"]
    assert (len(kept), sum(span["count"] for span in kept)) == (n_names, n_scopes * n_threads * n_processes)
    for stage, words in READERS.items():
        stages[stage] = cost_of(TRACEDCTL, *words, capture).cpu_seconds
    return stages


def main() -> None:
    with scratch() as folder:
        program = compile_program(PROGRAMS / "many.c", folder / "many")
        for what, (size, shape) in SHAPES.items():
            runs = interleaved(ROUNDS, few=partial(cpu_seconds_by_stage, program, shape(size)),
                               many=partial(cpu_seconds_by_stage, program, shape(10 * size)))
            for stage in runs["few"][0]:
                few, many = ([run[stage] for run in runs[key]] for key in ("few", "many"))
                show(f"{size:,} to {10 * size:,} {what}: {stage}, from {1000 * statistics.median(few):.0f} ms",
                     [b / a for a, b in zip(few, many)], "x", at_most=11)


if __name__ == "__main__":
    main()
