"""The workloads, and what it takes for a tracer to enter: run one, and count the events that it kept."""

import contextlib
import subprocess
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from measure import children_cpu_seconds, process_cpu_seconds, scaled

SOURCES = Path(__file__).resolve().parent


class Missing(Exception):
    """A tracer or an input is not installed."""


@dataclass(frozen=True)
class Workload:
    title: str
    kind: str
    threads: int = 1
    processes: int = 1


EMPTY = Workload("empty scopes", "scopes")
ARGUMENTS = Workload("two arguments", "arguments")
NAMES = Workload("run-time names", "names")
WORKLOADS = [EMPTY, ARGUMENTS, NAMES, Workload("counters", "counters"), Workload("two threads", "scopes", threads=2),
             Workload("64 processes", "scopes", processes=64)]


@dataclass
class Run:
    """Totals, with times in nanoseconds. An event is a whole scope, or one value of a counter."""
    emitted: int
    elapsed_ns: float
    thread_ns: float = 0
    cpu_ns: float = 0
    kept: int = 0


def children_cpu_ns() -> float:
    return children_cpu_seconds() * 1e9


def cpu_ns_of(pids: list[int]) -> float:
    return sum(map(process_cpu_seconds, pids)) * 1e9


class Tracer:
    """A context manager. Its constructor builds what it needs, or raises Missing."""

    name: str
    count: int  # events in a run: fewer for the tracers that are slow to record or to read back
    kinds = ("scopes", "arguments", "names", "counters")
    options: dict[str, Any] = {}  # for subprocess

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.resources = contextlib.ExitStack()

    def __enter__(self) -> "Tracer":
        return self

    def __exit__(self, *_: object) -> None:
        self.resources.close()

    def command(self, workload: Workload, index: int) -> list[object]:
        """What to run, before the driver's arguments."""
        raise NotImplementedError

    def run(self, workload: Workload) -> Run:
        return self.drive(workload)

    def call(self, *command: object, **options: Any) -> str:
        result = subprocess.run(list(map(str, command)), text=True, capture_output=True, **{**self.options, **options})
        if result.returncode:
            raise SystemExit(f"{self.name}: {command[0]} failed: {result.stderr}")
        return result.stdout

    @contextlib.contextmanager
    def ready_processes(self, workload: Workload, count: int) -> Iterator[list[subprocess.Popen]]:
        with contextlib.ExitStack() as stack:
            processes = [stack.enter_context(subprocess.Popen(
                list(map(str, [*self.command(workload, index), workload.kind, count, workload.threads])),
                stdin=subprocess.PIPE, stdout=subprocess.PIPE, **self.options)) for index in range(workload.processes)]
            if any([process.stdout.readline() != b"ready\n" for process in processes]):
                raise SystemExit(f"{self.name}: the program did not start")
            yield processes

    def drive(self, workload: Workload, wrapped: bool = False) -> Run:
        """Starts all processes at once. With `wrapped`, each runs under a recorder whose CPU time counts too."""
        n_threads = workload.threads * workload.processes
        count = max(1, scaled(self.count) // n_threads)
        with self.ready_processes(workload, count) as processes:
            before_ns = children_cpu_ns() + cpu_ns_of([process.pid for process in processes])
            for process in processes:
                process.stdin.close()
            outputs = [list(map(int, process.stdout.read().split())) for process in processes]
        if any(process.returncode for process in processes):
            raise SystemExit(f"{self.name}: the program failed")
        begins, ends, threads, cpus, *kept = zip(*outputs)
        cpu_ns = children_cpu_ns() - before_ns if wrapped else sum(cpus)
        return Run(count * n_threads, max(ends) - min(begins), sum(threads), cpu_ns, sum(map(sum, kept)))

    def time_command(self, n_calls: int, *command: object, **options: Any) -> Run:
        """A whole command, with its start and its end."""
        cpu_ns, begin_ns = children_cpu_ns(), time.monotonic_ns()
        self.call(*command, **options)
        return Run(n_calls, time.monotonic_ns() - begin_ns, cpu_ns=children_cpu_ns() - cpu_ns)
