"""The daemon at rest, under many threads and beside an export; and how long first events take."""

import contextlib
import csv
import subprocess
import time

from measure import PROGRAMS, TRACEDCTL, Daemon, compile_program, ctl, ctl_json, scaled, scratch, show, status_number

IDLE_SECONDS = 3


@contextlib.contextmanager
def light_load(program, processes, threads, period_us):
    with subprocess.Popen([program, str(processes), str(threads), str(period_us)], stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE) as load:
        assert load.stdout.readline() == b"ready\n"
        yield load


@contextlib.contextmanager
def session(name="bench"):
    ctl("start", name, "--all", "--stop-at-size", "0")
    yield name
    ctl("delete", name)


def show_idle(daemon, light):
    def wake_ups():
        time.sleep(2)
        before = daemon.wake_ups()
        time.sleep(IDLE_SECONDS)
        return daemon.wake_ups() - before

    with light_load(light, 500, 1, 0):
        assert len(ctl_json("ps")["processes"]) == 500
        show(f"wake-ups in {IDLE_SECONDS} s, 500 idle clients", wake_ups(), at_most=0)
        show("daemon's resident memory, 500 idle clients", daemon.resident_mib(), "MiB", at_most=16)
        with session():
            show(f"wake-ups in {IDLE_SECONDS} s, 500 idle clients in a session", wake_ups(), at_most=0)


def start_delay_ms():
    """From before tracedctl is even run."""
    before_ns = time.monotonic_ns()
    with session() as name:
        first = next(csv.DictReader(ctl("export", name, "--format", "csv", "-o", "-").splitlines()))
    return (int(first["start_ns"]) - before_ns) / 1e6


def show_many_threads(daemon, light):
    def resident_kib():
        with light_load(light, 1, 1000, 10_000) as load:
            time.sleep(5)
            return status_number(f"/proc/{load.pid}/status", "VmRSS"), daemon.private_mib() * 1024

    untraced, daemon_before = resident_kib()
    with session() as name:
        traced, daemon_after = resident_kib()
        show("events lost by 1,000 threads, 100 scopes a second each", ctl_json("status", name)["lost_events"],
             at_most=0)
    show("resident per thread: the whole program", traced / 1000, "KiB", at_most=128)
    show("resident per thread: added by recording, program and daemon",
         (traced - untraced + daemon_after - daemon_before) / 1000, "KiB")


def show_loss_beside_export(scopes):
    def lost_percent():
        with session() as name:
            subprocess.run([scopes, "empty", str(count)], check=True, stdout=subprocess.DEVNULL)
            return 100 * ctl_json("status", name)["lost_events"] / (2 * count)

    count = scaled(50_000_000)
    with session("large") as large:
        subprocess.run([scopes, "empty", str(count)], check=True, stdout=subprocess.DEVNULL)
        ctl("stop", large)
        alone, beside = [], []
        for _ in range(3):
            alone.append(lost_percent())
            with subprocess.Popen([TRACEDCTL, "export", large, "-o", "-", "--format", "json"],
                                  stdout=subprocess.DEVNULL):
                beside.append(lost_percent())
    show("events lost by a flat-out client, alone", alone, "%")
    show("the same during an export of 50 million scopes", beside, "%")


def show_first_events(latency):
    def microseconds(what, rounds):
        return [int(subprocess.check_output([latency, what])) / 1000 for _ in range(rounds)]

    with session():
        show("a process's first event", microseconds("process", 51), "us", at_most=300)
        show("a thread's first event", microseconds("threads", 5), "us", at_most=20)
        show("99.99th percentile of a prepared scope, above the bare loop", microseconds("tail", 5), "us", at_most=1)


def main():
    with scratch() as folder, Daemon(folder) as daemon:
        light, scopes, latency = (compile_program(PROGRAMS / f"{name}.c", folder / name)
                                  for name in ("light", "scopes", "latency"))
        show_idle(daemon, light)
        with light_load(light, 1, 1, 50):
            show("`start` until the first event", [start_delay_ms() for _ in range(11)], "ms", at_most=10)
        show_first_events(latency)
        show_many_threads(daemon, light)
        show_loss_beside_export(scopes)


if __name__ == "__main__":
    main()
