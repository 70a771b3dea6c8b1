"""A service with 200 busy threads, at 90 % of its memory limit, must never be killed for its rings. Needs root."""

import signal
import subprocess

from measure import Daemon, compile_program, ctl, ctl_json, scaled, scratch, show

from cgroups import memory_cgroup
from compiler import ROOT

LIMIT_MIB, N_THREADS, ROUNDS = 256, 200, 3
# The threads' stacks and the kernel's own memory for them take the rest.
HEAP_MIB = LIMIT_MIB * 9 // 10 - 6


def main() -> None:
    n_requests = scaled(100_000)
    with scratch() as folder, Daemon(folder) as daemon, memory_cgroup(LIMIT_MIB << 20) as enter:
        if not enter:
            raise SystemExit("cannot make a memory cgroup here")
        program = compile_program(ROOT / "tests/system/programs/guest_limits.c", folder / "service")
        for state, number in ("running", signal.SIGCONT), ("stalled", signal.SIGSTOP):
            n_killed, kept = 0, []
            for _ in range(ROUNDS):
                ctl("start", "bench", "--all", "--keep", "30s")
                daemon.process.send_signal(number)
                command = [*enter, program, "heavy", HEAP_MIB, 1, N_THREADS, n_requests]
                n_killed += subprocess.run(list(map(str, command))).returncode != 0
                daemon.process.send_signal(signal.SIGCONT)
                kept.append(100 - 100 * ctl_json("status", "bench")["lost_events"] / (3 * N_THREADS * n_requests))
                ctl("delete", "bench")
            show(f"runs of {ROUNDS} in which the service was killed, daemon {state}", n_killed, at_most=0)
            show(f"events kept, daemon {state}", kept, "%")


if __name__ == "__main__":
    main()
