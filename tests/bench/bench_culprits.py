"""How often explain names a planted culprit, how often it makes one up, and how its cost grows. It takes root."""

import contextlib
import os
import re
import subprocess
from collections.abc import Iterator
from pathlib import Path

from measure import BUILD, TRACEDCTL, compile_program, cost_of, ctl_json, interleaved, scaled, scratch, show

import planted  # isort: skip (measure puts its folder on the path)

PROGRAMS = Path(planted.__file__).parent / "programs"
ALONE = ["unshare", "--pid", "--fork", "--mount-proc"]
N_ROUNDS = scaled(3)
N_REQUESTS = scaled(500_000)


def causes_of(folder: Path, *command: object) -> list[dict]:
    capture = folder / "planted.traced"
    cost_of(*ALONE, TRACEDCTL, "record", "--why", "-o", capture, "--", *command, cwd=folder,
            env={**os.environ, "PYTHONPATH": str(BUILD / "libclient" / "python")})
    return ctl_json("explain", capture, "request")["causes"]


@contextlib.contextmanager
def cpu_quota() -> Iterator[list[object]]:
    """Gives the words that run a command with 2 ms of CPU in each 50 ms."""
    old = Path("/sys/fs/cgroup/cpu/cpu.cfs_quota_us").exists()
    folder = Path("/sys/fs/cgroup", "cpu" if old else "", f"traced-bench-{os.getpid()}")
    folder.mkdir()
    try:
        settings = {"cpu.cfs_period_us": "50000", "cpu.cfs_quota_us": "2000"} if old else {"cpu.max": "2000 50000"}
        for name, value in settings.items():
            (folder / name).write_text(value)
        yield ["sh", "-ec", 'echo $$ >"$0"; exec "$@"', folder / "cgroup.procs"]
    finally:
        folder.rmdir()


def measure_planted(folder: Path, program: Path) -> None:
    with cpu_quota() as throttled:
        cases = [(kind, pattern, [program, kind]) for kind, pattern in planted.NATIVE.items()]
        cases += [(kind, pattern, ["/usr/bin/python3", PROGRAMS / "culprits.py", kind])
                  for kind, pattern in planted.PYTHON.items()]
        cases += [("throttled", "throttled by the CPU quota", [*throttled, program, "none"])]
        n_named = 0
        for kind, pattern, command in cases * N_ROUNDS:
            texts = [cause["text"] for cause in causes_of(folder, *command)] or ["nothing"]
            n_named += bool(re.search(pattern, texts[0]))
            if not re.search(pattern, texts[0]):
                print(f"missed {kind}: {texts[0]}")
    show(f"planted culprits named first, of {len(cases) * N_ROUNDS}", 100 * n_named / (len(cases) * N_ROUNDS), "%",
         at_least=95)


def measure_innocent(folder: Path, program: Path) -> None:
    """The program neither blocks nor changes its work, so the only true cause is the wait for a CPU."""
    hogs = [subprocess.Popen(["sh", "-c", "while :; do :; done"]) for _ in os.sched_getaffinity(0)]
    try:
        causes = [cause for _ in range(5 * N_ROUNDS) for cause in causes_of(folder, program, "none", 500)]
    finally:
        for hog in hogs:
            hog.kill()
            hog.wait()
    false = [cause["text"] for cause in causes if cause["confident"] and cause["kind"] != "preempted"]
    show(f"confident false causes in {5 * N_ROUNDS} runs on a busy machine", len(false), at_most=0)
    print(*false, sep="\n", end="\n" if false else "")


def write_contended(path: Path, n_requests: int) -> Path:
    """Eight threads whose requests each wait for a ninth, which sleeps."""
    lines = []
    for number in range(n_requests):
        begin = number * 200_000
        end = begin + (150_000 if number % 100 == 7 else 20_000)
        lines.append(f"thread {2 + number % 8}; X request {begin} {end + 9000}; stream sched; state {begin} running;"
                     f"state {begin + 1000} blocked; wait 0 3 futex lock; wake {end} 1 main; state {end} running;"
                     f"thread 1; stream sched; state {begin} blocked; wait 0 12 nanosleep 0; state {end - 9} running")
    with path.open("wb") as file:
        subprocess.run([BUILD / "tests" / "unit" / "script_to_capture"], input="\n".join(lines).encode(), stdout=file,
                       check=True)
    return path


def measure_growth(folder: Path) -> None:
    small, large = (write_contended(folder / f"{n}.traced", n) for n in (N_REQUESTS // 10, N_REQUESTS))
    assert ctl_json("explain", large, "request")["causes"][0]["chain"][0]["wait"]["reason"] == "sleep"
    costs = interleaved(3, small=lambda: cost_of(TRACEDCTL, "explain", small, "request"),
                        large=lambda: cost_of(TRACEDCTL, "explain", large, "request"))
    show("explain's CPU time at ten times the waits",
         [large.cpu_seconds / small.cpu_seconds for small, large in zip(costs["small"], costs["large"])], "x",
         at_most=11)
    show(f"explain's peak memory at {2 * N_REQUESTS:,} waits", [cost.peak_mib for cost in costs["large"]], "MiB",
         at_most=256)


def main() -> None:
    with scratch() as folder:
        measure_growth(folder)
        if os.geteuid() != 0:
            return print("planted causes: skipped, as only root may record wakers")
        program = compile_program(PROGRAMS / "culprits.c", folder / "culprits", *planted.FLAGS)
        measure_planted(folder, program)
        measure_innocent(folder, program)


if __name__ == "__main__":
    main()
