"""The cost of a probed call beside perf's on the same uprobes, and what --sched takes from a loaded redis-server."""

import contextlib
import shutil
import signal
import socket
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from measure import PROGRAMS, TRACEDCTL, Daemon, compile_program, ctl, interleaved, scaled, scratch, show

ROUNDS = 7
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
    count, start = scaled(200_000), time.perf_counter_ns()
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


def bench_sched(folder: Path) -> None:
    with socket.create_server(("127.0.0.1", 0)) as placeholder:
        port = str(placeholder.getsockname()[1])
    with running("redis-server", "--bind", "127.0.0.1", "--port", port, "--save", "", "--dir", folder) as server:
        next(line for line in server.stdout if "Ready to accept" in line)

        def plain() -> float:
            table = subprocess.check_output(["redis-benchmark", "-h", "127.0.0.1", "-p", port, "-t", "set", "--csv",
                                             "-n", str(scaled(30_000))], text=True)
            return float(table.splitlines()[1].split(",")[1].strip('"'))

        def watched() -> float:
            ctl("start", "sched", "--pid", server.pid, "--sched")
            rate = plain()
            ctl("delete", "sched")
            return rate

        with Daemon(folder):
            results = interleaved(3 * ROUNDS, plain=plain, watched=watched)
    show("redis-server's slowdown with --sched",
         [100 * (a / b - 1) for a, b in zip(results["plain"], results["watched"])], "%", at_most=3)


def main() -> None:
    with scratch() as folder:
        can_probe = UPROBE_TYPE.exists() and shutil.which("perf") and \
            subprocess.run(["perf", "probe", "-l"], capture_output=True).returncode == 0
        if can_probe:
            bench_probes(folder)
        else:
            print("probes: skipped; they need root, perf, uprobes and tracefs")
        if shutil.which("redis-server"):
            bench_sched(folder)
        else:
            print("--sched: skipped; it needs redis-server")


if __name__ == "__main__":
    main()
