"""A flight recorder: what its rules cost, whether its memory is fixed, and whether it catches every slow span."""

import contextlib
import csv
import io
import os
import subprocess
import threading
import time

from measure import PROGRAMS, TRACEDCTL, Daemon, compile_program, ctl, ctl_json, scaled, scratch, show

# The first three name the span that the load emits, so every scope is judged.
TEN_RULES = ["slow:empty>1s", "slow:empty>p99.99999", "stuck:empty>1h", "slow:request>16ms", "tick", "late:frame>20ms",
             "mark:error", "counter:queue>100", "app", "crash"]
KEEP_MIB = 32
N_PLANTED = 100


@contextlib.contextmanager
def session(*options):
    ctl("start", "bench", "--all", "--lossless", *options)
    yield "bench"
    ctl("delete", "bench", "--snapshots")


@contextlib.contextmanager
def top(*source):
    with subprocess.Popen([TRACEDCTL, "top", *source, "--json"], stdout=subprocess.PIPE) as process:
        assert process.stdout.readline()
        reader = threading.Thread(target=process.stdout.read)
        reader.start()
        try:
            yield
            assert process.poll() is None
        finally:
            process.terminate()
            reader.join()


def cpu_to_floor(daemon, scopes):
    count, before = scaled(30_000_000), daemon.cpu_seconds()
    floor_ns = float(subprocess.check_output([scopes, "empty", str(count)]).split()[0])
    assert ctl_json("status", "bench")["lost_events"] == 0
    return (daemon.cpu_seconds() - before) * 1e9 / count / floor_ns


def show_cpu(daemon, scopes):
    def measure(label, **target):
        show(f"daemon CPU per scope, {label}", [cpu_to_floor(daemon, scopes) for _ in range(5)], "x floor", **target)

    with session("--keep", "64M"):
        measure("recorder")
    with session("--keep", "64M", *(f"--trigger={rule}" for rule in TEN_RULES)):
        measure("recorder and ten rules")
        with top("bench"):
            measure("those and top on that session", at_most=1.0)
        with top():
            measure("those and top with a session of its own", at_most=1.0)


def show_memory(daemon, load):
    idle_mib = daemon.resident_mib()
    with session("--keep", f"{KEEP_MIB}M", "--trigger", "slow:bulk>1h") as name:
        subprocess.run([load, "bulk", str(scaled(1010 * KEEP_MIB))], check=True)
        status = ctl_json("status", name)
        while ctl_json("status", name)["processes"]:
            time.sleep(0.01)
        time.sleep(1)
        show("wraps", status["overwritten_events"] / status["events"], at_least=1000)
        show(f"daemon's resident memory then, to --keep {KEEP_MIB}M plus its idle size",
             daemon.resident_mib() / (KEEP_MIB + idle_mib), "x", at_most=1.1)


def spans(source, *query):
    rows = csv.DictReader(io.StringIO(ctl("export", source, *query, "--format", "csv", "-o", "-")))
    return [row for row in rows if row["incomplete"] != "true"]


def planted_with_full_tree(source):
    """The ids of the planted requests of which the snapshot has every span."""
    begin_ns, found = ctl_json("info", source)["begin_ns"], set()
    for request in (span for span in spans(source, "--min-duration", "25ms") if span["name"] == "request"):
        start_ns = int(request["start_ns"]) - begin_ns
        tree = spans(source, "--from", f"{start_ns}ns", "--to", f"{start_ns + int(request['duration_ns'])}ns")
        if {span["name"] for span in tree} >= {"parse", "query", "fetch", "reply"}:
            found |= {span["args"] for span in tree if "planted" in span["args"]}
    return found


def show_catch(load):
    with session("--keep=64M", "--trigger=slow:request>25ms", "--cooldown=0", "--max-snapshots=1000") as name:
        subprocess.run([load, "planted", str(scaled(50_000_000)), str(N_PLANTED)], check=True)
        ctl("stop", name)
        snapshots = ctl_json("snapshots", name)["snapshots"]
        caught = set().union(*(planted_with_full_tree(snapshot["source"]) for snapshot in snapshots))
        show("planted slow spans caught with their full trees", len(caught), at_least=N_PLANTED)
        show("their snapshots", sum(snapshot["bytes"] for snapshot in snapshots) / 2**20, "MiB")


def main():
    os.environ["TRACED_LOSSLESS"] = "1"
    with scratch() as folder:
        scopes, load = (compile_program(PROGRAMS / f"{name}.c", folder / name) for name in ("scopes", "recorder_load"))
        with Daemon(folder) as daemon:
            show_memory(daemon, load)
            show_cpu(daemon, scopes)
            show_catch(load)


if __name__ == "__main__":
    main()
