"""bench_soak.py [SECONDS]: an always-on recorder under churn, floods, unique names, a full disk and kills.

A recorder that wraps no longer has the events to count, so each round also has a recorder of its own that is too
large to wrap. Its threads are compared with the counts that the programs keep themselves. The daemon is killed only
in the first rounds, because a restart would hide a leak. The exit status is 1 if a count or a snapshot is wrong.
"""

import contextlib
import os
import resource
import shutil
import statistics
import struct
import subprocess
import sys
import threading
import time

from measure import PROGRAMS, SCALE, compile_program, ctl, ctl_json, scratch, show, status_number
from supervisor import Supervisor

SECONDS = float(sys.argv[1]) if len(sys.argv) > 1 else 300 * SCALE
ROUND_SECONDS = min(2, SECONDS / 12)
SHARE_WITH_KILLS = 1 / 3
ALWAYS_ON = "all = yes\nkeep = 16M\ntrigger = crash\ntrigger = slow:brief>20us\nmax-snapshots = 4\nbefore = 20ms\n"


class Load:
    """A running soak_load.c. `name` is the name of the process."""

    def __init__(self, folder, name, mode, pause_ms=10):
        self.counts = folder / f"counts-{time.monotonic_ns()}"
        self.process = subprocess.Popen([folder / name, mode, self.counts, str(pause_ms)], stdin=subprocess.PIPE)
        self.was_killed = False

    def kill(self):
        self.was_killed = True
        self.process.kill()

    def finish(self):
        """Returns how many events each thread emitted, by its id."""
        self.process.stdin.close()
        self.process.wait()
        rows = struct.iter_unpack("ll", self.counts.read_bytes() if self.counts.exists() else b"")
        self.counts.unlink(missing_ok=True)
        return {tid: n_events for tid, n_events in rows if tid}


class ListTimer(threading.Thread):
    """Times `tracedctl list` again and again, and `--version` beside it, which shows the machine's own delays."""

    def __init__(self):
        super().__init__(daemon=True)
        self.lock, self.ms = threading.Lock(), {"list": [], "--version": []}
        self.start()

    def run(self):
        while True:
            for command, times in self.ms.items():
                with self.lock:
                    start = time.monotonic()
                    ctl(command)
                    times.append(1000 * (time.monotonic() - start))
            time.sleep(0.05)


@contextlib.contextmanager
def full_disk(folder):
    with contextlib.suppress(OSError), (folder / "state/filler").open("wb", buffering=0) as filler:
        while True:
            filler.write(bytes(1 << 20))
    yield
    (folder / "state/filler").unlink()


def threads_of(source):
    return {thread["tid"]: thread for thread in ctl_json("info", source)["threads"]}


def count_wrong_threads(loads):
    """Ends the loads. Returns how many threads they had, and how many of those the round's recorder has wrong."""
    emitted = [(tid, n_events, load.was_killed) for load in loads for tid, n_events in load.finish().items()]
    threads, n_wrong = threads_of("round"), 0
    for tid, n_events, was_killed in emitted:
        thread = threads.get(tid, {"events": 0, "lost_events": 0})
        # A kill may come between an event and its count.
        if not n_events <= thread["events"] + thread["lost_events"] <= n_events + was_killed:
            print(f"thread {tid} emitted {n_events}, but has {thread['events']} and lost {thread['lost_events']}")
            n_wrong += 1
    return len(emitted), n_wrong


def run_round(folder, daemon, timer, fills_disk, kills_daemon):
    ctl("start", "round", "--name", "load", "--keep", "1G", "--ring-size", "1M")
    loads = [Load(folder, "load", mode) for mode in ("flood", "names", "churn", "churn", "flood")]
    with full_disk(folder) if fills_disk else contextlib.nullcontext():
        time.sleep(ROUND_SECONDS / 2)
        loads[-1].kill()
        loads[-2].kill()
        if kills_daemon:
            with timer.lock:
                daemon.kill_and_restart()
        loads.append(Load(folder, "load", "names"))
        time.sleep(ROUND_SECONDS / 2)
        result = count_wrong_threads(loads)
    ctl("delete", "round")
    return result


def soak(folder, daemon, timer, bystander):
    """Returns a row for each round, and how many events the bystander had lost after the last kill of the daemon."""
    rows, start, n_lost_in_kills = [], time.monotonic(), None
    print(f"{'seconds':>8} {'threads':>8} {'wrong':>6} {'heap MiB':>9} {'descriptors':>12} {'list ms':>8}  trouble")
    while (elapsed := time.monotonic() - start) < SECONDS or sum(not row["is_early"] for row in rows) < 2:
        is_early = elapsed < SECONDS * SHARE_WITH_KILLS
        if not is_early and n_lost_in_kills is None:
            n_lost_in_kills = threads_of("always")[bystander.process.pid]["lost_events"]
        trouble = {"fills_disk": len(rows) % 3 == 1, "kills_daemon": is_early}
        n_listed = len(timer.ms["list"])
        n_threads, n_wrong = run_round(folder, daemon, timer, **trouble)
        heap_mib, n_fds = status_number(daemon.proc / "status", "RssAnon") / 1024, len(os.listdir(daemon.proc / "fd"))
        rows.append({"is_early": is_early, "threads": n_threads, "wrong": n_wrong,
                     "heap": heap_mib, "descriptors": n_fds})
        print(f"{time.monotonic() - start:8.0f} {n_threads:8} {n_wrong:6} {heap_mib:9.1f} {n_fds:12}",
              f"{max(timer.ms['list'][n_listed:], default=0):8.0f} ",
              *(name for name, happens in trouble.items() if happens), flush=True)
    return rows, n_lost_in_kills


def crash_gets_snapshot(folder):
    """The snapshots are at their cap by now, and the disk is full at the moment of the crash."""
    with full_disk(folder):
        victim = Load(folder, "victim", "crash")
        victim.process.wait()
        ctl("snapshots", "always")
    return any("victim" in each["reason"] for each in ctl_json("snapshots", "always")["snapshots"])


def report(rows, timer, n_lost_in_kills, n_missing, has_snapshot):
    n_wrong = sum(row["wrong"] for row in rows)
    show(f"soak: of {sum(row['threads'] for row in rows)} threads, kept + lost is not emitted in", n_wrong, at_most=0)
    show("soak: the bystander's events lost to kills of the daemon", n_lost_in_kills, at_most=0)
    show("soak: its other events that are not kept", n_missing, at_most=0)
    show("soak: snapshots of the last crash", int(has_snapshot), at_least=1)
    late = [row for row in rows if not row["is_early"]]
    for key in "heap", "descriptors":
        values = [row[key] for row in late]
        first, second = statistics.median(values[:len(late) // 2]), statistics.median(values[len(late) // 2:])
        show(f"soak: the daemon's {key}, late over early", second / first, "x", at_most=1.25)
    show("soak: the slowest `tracedctl list`", max(timer.ms["list"]), "ms", at_most=100)
    show("soak: the slowest `tracedctl --version`, beside it", max(timer.ms["--version"]), "ms")
    return n_wrong == 0 and n_missing == 0 and has_snapshot


def run(folder):
    compile_program(PROGRAMS / "soak_load.c", folder / "load")
    for name in "bystander", "victim":
        shutil.copy(folder / "load", folder / name)
    (folder / "etc/sessions.d").mkdir(parents=True)
    (folder / "etc/sessions.d/always.conf").write_text(ALWAYS_ON)

    daemon = Supervisor(folder)
    try:
        bystander, timer = Load(folder, "bystander", "quiet", max(20, int(SECONDS))), ListTimer()
        rows, n_lost_in_kills = soak(folder, daemon, timer, bystander)
        has_snapshot = crash_gets_snapshot(folder)
        [(tid, n_emitted)] = bystander.finish().items()
        n_missing = n_emitted - threads_of("always")[tid]["events"] - n_lost_in_kills
        timer.lock.acquire()
    except BaseException:
        print((folder / "daemon.log").read_text()[-4000:])
        raise
    finally:
        status = daemon.stop()
    assert status == 0, "the daemon did not end cleanly, with every quota refunded"
    return report(rows, timer, n_lost_in_kills, n_missing, has_snapshot)


def main():
    # The small disk is mounted in a namespace of the soak's own, which ends with it.
    if not os.environ.get("TRACED_SOAK_UNSHARED"):
        as_root = [] if os.geteuid() == 0 else ["--map-root-user"]
        os.environ["TRACED_SOAK_UNSHARED"] = "1"
        os.execvp("unshare", ["unshare", "--mount", *as_root, sys.executable, *sys.argv])
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with scratch() as folder:
        (folder / "state").mkdir()
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=48M", "none", folder / "state"], check=True)
        try:
            return 0 if run(folder) else 1
        finally:
            subprocess.run(["umount", "--lazy", folder / "state"], check=True)


sys.exit(main())
