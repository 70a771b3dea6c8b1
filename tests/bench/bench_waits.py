"""What --why takes from loaded redis and nginx, and from two threads that switch flat out.

bench_waits.py [redis] [nginx] [switches] runs only those parts. It takes root, and runs in a pid namespace of its own.
"""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

from bench_kernel import attached
from bench_stacks import Service, growth, loaded_nginx, loaded_redis, warmed
from measure import PROGRAMS, TRACEDCTL, compile_program, ctl_json, interleaved, scaled, scratch, show

ROUNDS = 15
ROUND_TRIPS = 100_000
# These are the events and options of `perf sched record`, which itself can only record the whole machine.
PERF_EVENTS = "switch", "stat_runtime", "process_fork", "wakeup_new", "migrate_task", "waking"
PERF_SCHED = ["perf", "record", "-R", "-m", "1024", "-c", "1", "-N", "-B", "-o", "/dev/null",
              "-e", ",".join("sched:sched_" + name for name in PERF_EVENTS)]


def bench_service(folder: Path, first: Service, second: Service) -> None:
    """Two copies of the service share one CPU, so that noise falls on both. Each in turn is the one that is watched."""
    for service in first, second:
        os.sched_setaffinity(service.pid, [max(os.sched_getaffinity(0))])

    def measure(watched: Service, twin: Service) -> tuple[float, float]:
        with attached(folder, watched.pid, "--why"):
            time.sleep(0.3)
            return growth(watched, twin)

    rounds = [(measure(first, second), measure(second, first)) for _ in range(scaled(ROUNDS))]
    times, cpu = ([100 * ((one[i] * other[i]) ** 0.5 - 1) for one, other in rounds] for i in range(2))
    show(f"{first.name}: time for a request grows with --why by", times, "%", at_most=3.0)
    show("  and its CPU time by", cpu, "%", at_most=3.0)
    totals = ctl_json("info", folder / "capture.traced")
    print(f"  the last capture kept {totals['events']} events and lost {totals['lost_events']}")


def bench_switches(folder: Path) -> None:
    program = compile_program(PROGRAMS.parents[1] / "system" / "programs" / "waits.c", folder / "waits")
    subprocess.run(["mount", "-t", "tracefs", "none", "/sys/kernel/tracing"], check=True)

    def under(*tool: object):
        command = [*map(str, tool), program, "switch", str(scaled(ROUND_TRIPS))]
        return lambda: float(subprocess.run(command, check=True, capture_output=True, text=True).stdout)

    def ours(option: str):
        return under(TRACEDCTL, "record", option, "-o", folder / f"{option[2:]}.traced", "--")

    seconds = interleaved(5, plain=under(), why=ours("--why"), sched=ours("--sched"), perf=under(*PERF_SCHED, "--"))
    ratios = {name: [a / b for a, b in zip(times, seconds["plain"])] for name, times in seconds.items()}
    perfs = show("switching flat out under perf sched's events", ratios["perf"], "x")
    for name in "why", "sched":
        show(f"switching flat out with --{name}", ratios[name], "x", at_most=round(perfs, 2))
        totals = ctl_json("info", folder / f"{name}.traced")
        print(f"  of {2 * scaled(ROUND_TRIPS)} switches or a few more, {totals['lost_events']} were counted as lost")


def main() -> None:
    if os.geteuid() != 0:
        return print("skipped; it needs root")
    if os.getpid() != 1:
        os.execvp("unshare", ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc", sys.executable, *sys.argv])
    needs = {"redis": ["redis-server"], "nginx": ["/usr/sbin/nginx", "wrk"], "switches": ["perf"]}
    for name in [name for name in needs if name in sys.argv] or needs:
        if not all(map(shutil.which, needs[name])):
            print(f"{name}: skipped; it needs {' and '.join(needs[name])}")
            continue
        with scratch() as folder:
            if name == "switches":
                bench_switches(folder)
                continue
            start = loaded_redis if name == "redis" else loaded_nginx
            with start(folder) as service, scratch() as other_folder, start(other_folder) as twin:
                bench_service(folder, warmed(service), warmed(twin))


if __name__ == "__main__":
    main()
