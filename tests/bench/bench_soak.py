"""Five minutes of process, thread and session churn with random kills. The daemon must not grow."""

import os
import random
import statistics
import subprocess
import time

from measure import PROGRAMS, SCALE, Daemon, compile_program, ctl, scratch, show, status_number

SECONDS = 300 * SCALE
N_ROWS = 10
N_PROCESSES = 6
SESSION_OPTIONS = [[], ["--keep", "1M"], ["--filter", "inner"], ["--ring-size", "64K"], ["--max-events", "5000"],
                   ["--keep", "1M", "--trigger", "crash", "--max-snapshots", "2"]]


def replace_process(processes, program, rng):
    if len(processes) == N_PROCESSES:
        victim = processes.pop(rng.randrange(N_PROCESSES))
        victim.kill()
        victim.wait()
    processes.append(subprocess.Popen([program, str(rng.randrange(1, 100))]))


def change_session(sessions, rng):
    name = f"s{rng.randrange(3)}"
    if name not in sessions:
        ctl("start", name, "--all", *rng.choice(SESSION_OPTIONS))
        sessions.add(name)
    elif rng.random() < 0.5:
        ctl(*rng.choice([["status"], ["stop"], ["export", "--format", "perfetto", "-o", os.devnull]]), name)
    else:
        ctl("delete", name, "--snapshots")
        sessions.remove(name)


def sample(daemon):
    return (daemon.private_mib(), len(os.listdir(daemon.proc / "fd")), status_number(daemon.proc / "status", "Threads"),
            len((daemon.proc / "maps").read_text().splitlines()))


def soak(daemon, program):
    """Returns a row for each tenth of the time: the medians of its samples."""
    rng, processes, sessions, rows, n_rounds = random.Random(1), [], set(), [], 0
    start = time.monotonic()
    print(f"{'seconds':>8} {'processes':>10} {'private MiB':>12} {'descriptors':>12} {'threads':>8} {'mappings':>9}")
    try:
        while len(rows) < N_ROWS:
            samples = []
            while not samples or time.monotonic() < start + SECONDS * (len(rows) + 1) / N_ROWS:
                replace_process(processes, program, rng)
                if (n_rounds := n_rounds + 1) % 4 == 0:
                    change_session(sessions, rng)
                time.sleep(0.02)
                samples.append(sample(daemon))
            rows.append([statistics.median(column) for column in zip(*samples)])
            row = time.monotonic() - start, n_rounds, *rows[-1]
            print("{:8.0f} {:10} {:12.1f} {:12.0f} {:8.0f} {:9.0f}".format(*row), flush=True)
    finally:
        for process in processes:
            process.kill()
            process.wait()
    return rows


with scratch() as folder:
    churn = compile_program(PROGRAMS / "churn.c", folder / "churn")
    with Daemon(folder) as soaked:
        ctl("start", "always", "--all", "--keep", "2M")
        table = soak(soaked, churn)
    assert soaked.process.returncode == 0, "the daemon did not end cleanly, with every quota refunded"

for index, what in enumerate(["private memory", "descriptors"]):
    early, late = (statistics.mean(row[index] for row in part) for part in (table[1:4], table[-3:]))
    show(f"soak: the daemon's {what}, late over early", late / early, "x", at_most=1.25)
