"""The cost of a probed call beside perf's on the same uprobes, and what --sched takes from a loaded redis-server."""

import contextlib
import re
import shutil
import signal
import socket
import statistics
import subprocess
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from measure import (PROGRAMS, SCALE, TRACEDCTL, Daemon, compile_program, ctl, interleaved, process_cpu_seconds, scaled,
                     scratch, show, status_number)

ROUNDS = 9
SCHED_SECONDS = 50
SLICE_SECONDS = 0.1
UPROBE_TYPE = Path("/sys/bus/event_source/devices/uprobe/type")
TARGET = PROGRAMS.parents[1] / "system" / "programs" / "probed.cc"


@contextlib.contextmanager
def running(*command: object, ready: str = "") -> Iterator[subprocess.Popen]:
    """Waits for the text `ready` on its standard error, and interrupts it at the end."""
    with subprocess.Popen([str(word) for word in command], stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                          stderr=subprocess.PIPE, text=True, bufsize=1) as process:
        try:
            if ready and not any(ready in line for line in process.stderr):
                raise RuntimeError(f"{command[0]} did not start")
            yield process
        finally:
            process.send_signal(signal.SIGINT)
            process.communicate()


def attached(folder: Path, pid: int, *options: str) -> contextlib.AbstractContextManager:
    return running("env", f"TRACED_SOCKET={folder / 'socket'}", TRACEDCTL, "attach", pid, *options,
                   "-o", folder / "capture.traced", ready="Ctrl-C")


def ns_per_call(target: subprocess.Popen) -> float:
    count, start = scaled(50_000), time.perf_counter_ns()
    target.stdin.write(f"add {count}\n")
    target.stdout.readline()
    return (time.perf_counter_ns() - start) / count


@contextlib.contextmanager
def perf_probes(program: Path) -> Iterator[str]:
    """Defines probes on the entry and the return instruction of probed_add, and gives their pattern."""
    listing = subprocess.check_output(["objdump", "--disassemble=probed_add", "--no-show-raw-insn", program], text=True)
    steps = [line.split(":\t") for line in listing.splitlines() if ":\t" in line]
    offset = next(int(at, 16) for at, text in steps if text.startswith("ret")) - int(steps[0][0], 16)
    group = program.parent.name.replace("-", "_")
    subprocess.run(["perf", "probe", "-q", "-x", program, "-a", f"{group}:entry=probed_add",
                    "-a", f"{group}:exit=probed_add+{offset}"], check=True)
    try:
        yield f"{group}:*"
    finally:
        subprocess.run(["perf", "probe", "-q", "-d", f"{group}:*"], check=True)


def bench_probes(folder: Path) -> None:
    program = compile_program(TARGET, folder / "target", "-g0", link="disabled")
    with running(program) as target, perf_probes(program) as events:
        ns_per_call(target)

        def ours() -> float:
            with attached(folder, target.pid, "--probe", "target:probed_add"):
                return ns_per_call(target)

        def perfs() -> float:
            with running("perf", "record", "-e", events, "-p", target.pid, "-m", "8M", "-D", 1, "-N", "-B",
                         "-o", folder / "perf.data", ready="Events enabled"):
                return ns_per_call(target)

        results = interleaved(ROUNDS, ours=ours, perfs=perfs)
    show("a probed call", results["ours"], "ns")
    show("a probed call under perf record", results["perfs"], "ns")
    show("a probed call / perf record", [a / b for a, b in zip(results["ours"], results["perfs"])], "x", at_most=1.1)


def bench_removal(folder: Path) -> None:
    program = shutil.copy(shutil.which("redis-server"), folder / "redis-server")
    with redis(folder, program) as (server, _):
        with attached(folder, server.pid, "--probe", "redis-server:z*Command"):
            start = time.perf_counter()
        show("ending an attach with dozens of probed functions", time.perf_counter() - start, "s")


@contextlib.contextmanager
def redis(folder: Path, program: object = "redis-server") -> Iterator[tuple[subprocess.Popen, int]]:
    with socket.create_server(("127.0.0.1", 0)) as placeholder:
        port = placeholder.getsockname()[1]
    with running(program, "--bind", "127.0.0.1", "--port", port, "--save", "", "--dir", folder) as server:
        next(line for line in server.stdout if "Ready to accept" in line)
        yield server, port


@dataclass
class Slice:
    seconds: float
    cpu_seconds: float
    switches: float


def per_request(server: subprocess.Popen, port: int) -> Slice:
    """Watches the loaded server for a moment."""
    with socket.create_connection(("127.0.0.1", port)) as connection, connection.makefile("rb") as replies:
        def totals() -> tuple[float, ...]:
            connection.sendall(b"INFO stats\r\n")
            stats = replies.read(int(replies.readline()[1:]) + 2)
            switches = sum(status_number(f"/proc/{server.pid}/status", f"{kind}voluntary_ctxt_switches")
                           for kind in ("", "non"))
            return (int(re.search(rb"total_commands_processed:(\d+)", stats)[1]), time.perf_counter(),
                    process_cpu_seconds(server.pid), switches)

        before = totals()
        time.sleep(SLICE_SECONDS)
        requests, *costs = (after - then for after, then in zip(totals(), before))
    return Slice(*(cost / requests for cost in costs))


def show_slowdown(measure: str, plain: list[float], watched: list[float], **target: float) -> None:
    """Each watched slice is compared with its two neighbours. The spread is the median's 95 % interval."""
    percents = sorted(100 * (2 * cost / (before + after) - 1) for cost, before, after in zip(watched, plain, plain[1:]))
    margin = round(len(percents) ** 0.5)
    middle = len(percents) // 2
    show(measure, percents[max(0, middle - margin):middle + margin + 1], "%", **target)


def bench_sched(folder: Path) -> None:
    """The load never stops, and short slices with and without a session take turns, so that noise cancels."""
    with redis(folder) as (server, port), Daemon(folder) as daemon:
        daemon_seconds = []

        def watched() -> Slice:
            ctl("start", "sched", "--pid", server.pid, "--sched")
            before = daemon.cpu_seconds()
            cost = per_request(server, port)
            daemon_seconds.append(daemon.cpu_seconds() - before)
            ctl("delete", "sched")
            return cost

        def plain() -> Slice:
            ctl("list")  # so that both kinds of slice follow a command
            return per_request(server, port)

        slices: dict[str, list[Slice]] = {"plain": [], "watched": []}
        with subprocess.Popen(["redis-benchmark", "-h", "127.0.0.1", "-p", str(port), "-t", "set", "-l", "-q",
                               "-n", "2000000000"], stdout=subprocess.DEVNULL) as load:
            try:
                per_request(server, port)
                deadline = time.monotonic() + SCHED_SECONDS * SCALE
                while time.monotonic() < deadline or len(slices["plain"]) < 3:
                    slices["plain"].append(plain())
                    slices["watched"].append(watched())
            finally:
                load.kill()

    show("redis-server's context switches", statistics.median(each.switches for each in slices["watched"]), "a request")
    show_slowdown("redis-server's slowdown with --sched",
                  *([each.seconds for each in kind] for kind in slices.values()), at_most=3)
    show_slowdown("its CPU time for a request grows by",
                  *([each.cpu_seconds for each in kind] for kind in slices.values()))
    show("the daemon's share of a CPU meanwhile", 100 * statistics.median(daemon_seconds) / SLICE_SECONDS, "%")


def main() -> None:
    with scratch() as folder:
        can_probe = UPROBE_TYPE.exists() and shutil.which("perf") and \
            subprocess.run(["perf", "probe", "-l"], capture_output=True).returncode == 0
        if can_probe:
            bench_probes(folder)
        else:
            print("probes: skipped; they need root, perf, uprobes and tracefs")
        if shutil.which("redis-server"):
            if can_probe:
                bench_removal(folder)
            bench_sched(folder)
        else:
            print("--sched: skipped; it needs redis-server")


if __name__ == "__main__":
    main()
