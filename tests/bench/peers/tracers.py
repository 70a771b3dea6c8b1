"""How each tracer is built, set up and read back. All are set to keep every event."""

import contextlib
import os
import re
import shutil
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from compiler import build_option
from measure import BUILD, TRACEDCTL, Daemon, compile_program, ctl, ctl_json
from peers.contest import SOURCES, Missing, Run, Tracer, Workload, cpu_ns_of


def need_programs(*names: str) -> None:
    for name in names:
        if not shutil.which(name):
            raise Missing(f"{name} is not on PATH")


def need_library(name: str) -> None:
    if subprocess.run(["pkg-config", "--exists", name]).returncode:
        raise Missing(f"pkg-config does not know {name}")


def in_prefix(pattern: str) -> Path:
    if not (prefix := os.environ.get("TRACED_BENCH_PREFIX")):
        raise Missing("TRACED_BENCH_PREFIX is not set")
    if not (found := sorted(Path(prefix).resolve().glob(pattern))):
        raise Missing(f"{prefix} has no {pattern}")
    return found[-1]


def build_peer(source: str, folder: Path, *flags: str) -> Path:
    program = folder / Path(source).stem
    return compile_program(SOURCES / source, program, "-DNDEBUG", "-fno-plt", *flags, link="disabled")


def prefix_flags() -> list[str]:
    libraries = in_prefix("lib")
    return ["-std=c++17", "-Wno-missing-field-initializers", f"-isystem{in_prefix('include')}", f"-L{libraries}",
            f"-Wl,-rpath,{libraries}"]


class Program(Tracer):
    program: Path

    def command(self, workload: Workload, index: int) -> list[object]:
        return [self.program]


class Floor(Program):
    name, count = "the floor", 5_000_000

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self.program = build_peer("with_traced.c", folder)

    def run(self, workload: Workload) -> Run:
        run = self.drive(Workload("", "floor", workload.threads, workload.processes))
        run.kept = run.emitted
        return run


class Traced(Program):
    name, count = "traced", 20_000_000

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self.program = compile_program(SOURCES / "with_traced.c", folder / "with_traced")

    def run(self, workload: Workload, lossless: bool = True) -> Run:
        with Daemon(self.folder) as daemon:
            ctl("start", "bench", "--all", "--stop-at-size", "0", *["--lossless"] * lossless)
            before = daemon.cpu_seconds()
            run = self.drive(workload)
            ctl("stop", "bench")
            run.cpu_ns += (daemon.cpu_seconds() - before) * 1e9
            run.kept = self.count_kept(workload)
            ctl("delete", "bench")
        return run

    def count_kept(self, workload: Workload) -> int:
        info = ctl_json("info", "bench")
        return info["events"] if workload.kind == "counters" else info["spans"] - info["incomplete_spans"]

    def run_functions(self, n_calls: int, *command: object) -> Run:
        capture = self.folder / "functions.traced"
        run = self.time_command(n_calls, TRACEDCTL, "record", "--lossless", "--functions", "-o", capture, "--",
                                *command)
        run.kept = ctl_json("info", capture)["spans"]
        capture.unlink()
        return run


class Tracy(Tracer):
    """The sink is no real server, so its CPU time is left out."""

    name, count = "Tracy", 10_000_000

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        need_library("liblz4")
        if source := os.environ.get("TRACED_BENCH_TRACY"):
            headers = Path(source).resolve() / "public"
            client = ["-std=c++17", "-w", str(headers / "TracyClient.cpp"), "-ldl"]
            print(f"Tracy is linked statically, compiled with -O2 from {source}.")
        else:
            headers = in_prefix("include/tracy")
            client = [*prefix_flags(), "-lTracyClient"]
            print("Tracy is linked as a shared library, which is slower than a static build; see TRACED_BENCH_TRACY.")
        self.sink = build_peer("tracy_sink.cc", folder, "-std=c++17", f"-isystem{headers}", "-llz4")
        self.program = build_peer("with_tracy.cc", folder, "-DTRACY_ENABLE", f"-isystem{headers}", *client)

    def command(self, workload: Workload, index: int) -> list[object]:
        return [self.sink, self.program]


class OpenUsd(Program):
    name, count = "OpenUSD", 2_000_000

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        in_prefix("include/pxr/base/trace")
        in_prefix("include/tbb")
        python = in_prefix("include/python3.*")
        self.program = build_peer("with_openusd.cc", folder, *prefix_flags(), f"-isystem{python}", "-Wno-cpp",
                                  "-lusd_trace", "-lusd_tf", "-lusd_arch", "-lusd_python", "-ltbb", f"-l{python.name}")


class Uftrace(Tracer):
    name, count, kinds = "uftrace", 2_000_000, ("scopes", "arguments")
    RECORD = ["uftrace", "record", "--no-libcall", "--no-event", "--no-sched"]

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        need_programs("uftrace")
        self.options = {"cwd": folder}
        self.program = build_peer("with_uftrace.c", folder, "-pg")

    def command(self, workload: Workload, index: int) -> list[object]:
        arguments = ["-A", "emit_with_arguments@arg1/i64,arg2/s"] if workload.kind == "arguments" else []
        return [*self.RECORD, *arguments, "-d", f"{index}.data", self.program]

    def run(self, workload: Workload) -> Run:
        run = self.drive(workload, wrapped=True)
        run.kept = self.take_calls("emit_(?:scope|with_arguments)$")
        return run

    def run_functions(self, n_calls: int, *command: object) -> Run:
        run = self.time_command(n_calls, *self.RECORD, "-d", "0.data", *command)
        run.kept = self.take_calls(".")
        return run

    def take_calls(self, function: str) -> int:
        n_calls = 0
        for data in list(self.folder.glob("*.data")):
            report = self.call("uftrace", "report", "--no-pager", "--output-fields=call", "-d", data)
            n_calls += sum(map(int, re.findall(rf"^ *(\d+) +{function}", report, re.MULTILINE)))
            shutil.rmtree(data)
        return n_calls


class Lttng(Program):
    name, count = "LTTng-UST", 400_000

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        need_programs("lttng", "lttng-sessiond", "babeltrace2")
        need_library("lttng-ust")
        self.program = build_peer("with_lttng.c", folder, "-llttng-ust", "-ldl")
        self.options = {"cwd": folder, "env": {**os.environ, "LTTNG_HOME": str(folder), "LTTNG_UST_ALLOW_BLOCKING": "1",
                                               "LTTNG_UST_REGISTER_TIMEOUT": "-1"}}
        if os.geteuid() == 0:
            # Root's daemon would be the system's, whatever LTTNG_HOME says.
            self.options.update(user="nobody", extra_groups=[])
            folder.parent.chmod(0o755)
            shutil.chown(folder, "nobody")

    def __enter__(self) -> Tracer:
        self.daemon = self.resources.enter_context(
            subprocess.Popen(["lttng-sessiond", "--no-kernel", "--quiet"], **self.options))
        self.resources.callback(self.daemon.terminate)
        while subprocess.run(["lttng", "--no-sessiond", "list"], capture_output=True, **self.options).returncode:
            if self.daemon.poll() is not None:
                raise SystemExit("lttng-sessiond did not start")
            time.sleep(0.05)
        return self

    def lttng(self, words: str) -> None:
        self.call("lttng", "--no-sessiond", *words.split())

    def daemons_cpu_ns(self) -> float:
        tasks = Path(f"/proc/{self.daemon.pid}/task").iterdir()
        consumers = [int(pid) for task in tasks for pid in (task / "children").read_text().split()]
        return cpu_ns_of([self.daemon.pid, *consumers])

    @contextlib.contextmanager
    def session(self, events: str) -> Iterator[None]:
        self.lttng("create bench --output trace")
        self.lttng("enable-channel --userspace --subbuf-size 4M --num-subbuf 8 --blocking-timeout inf bench")
        self.lttng("add-context --userspace --channel bench --type vtid")
        self.lttng(f"enable-event --userspace --channel bench {events}")
        self.lttng("start")
        # The first program makes the daemon allocate the buffers, which is no cost of an event.
        self.call(self.program, "scopes", 0, 1, input="")
        yield
        self.lttng("destroy")
        shutil.rmtree(self.folder / "trace")

    def complete(self, run: Run, before_ns: float, tracepoints_per_event: int) -> Run:
        self.lttng("stop")
        run.cpu_ns += self.daemons_cpu_ns() - before_ns
        counts = self.call("babeltrace2", "trace", "--component", "sink.utils.counter", "--params", "step=+0")
        run.kept = int(re.findall(r"(\d+) Event message", counts)[0]) // tracepoints_per_event
        return run

    def run(self, workload: Workload) -> Run:
        with self.session("bench:*"):
            before_ns = self.daemons_cpu_ns()
            return self.complete(self.drive(workload), before_ns, 1 if workload.kind == "counters" else 2)

    def run_functions(self, n_calls: int, *command: object) -> Run:
        hooks = {**self.options["env"], "LD_PRELOAD": "liblttng-ust-cyg-profile-fast.so"}
        with self.session("lttng_ust_cyg_profile_fast:*"):
            before_ns = self.daemons_cpu_ns()
            return self.complete(self.time_command(n_calls, *command, env=hooks), before_ns, 2)


class TracedPython(Traced):
    name, count = "traced (Python)", 1_000_000

    def __init__(self, folder: Path) -> None:
        Tracer.__init__(self, folder)
        self.modules = BUILD / "libclient/python"
        if not list(self.modules.glob("traced/_native*.so")):
            raise Missing("the module was not built")

    def command(self, workload: Workload, index: int) -> list[object]:
        return ["env", f"PYTHONPATH={self.modules}", build_option("python"), SOURCES / "with_python.py", "traced"]

    def count_kept(self, workload: Workload) -> int:
        if workload.kind != "scopes":
            return super().count_kept(workload)
        spans = ctl_json("report", "bench", "--view", "flat", "--filter", "empty")["spans"]
        return sum(span["count"] for span in spans)


class VizTracer(Tracer):
    """In the interpreter that traced's module was built for, since interpreters differ in speed."""

    name, count = "VizTracer", 200_000

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        if not (python := build_option("python")):
            raise Missing("the build has no Python")
        version = self.call(python, "-c", "import sysconfig; print(sysconfig.get_python_version())").strip()
        modules = in_prefix(f"lib/python{version}/site-packages/viztracer").parent
        self.options = {"cwd": folder, "env": {**os.environ, "PYTHONPATH": str(modules)}}

    def command(self, workload: Workload, index: int) -> list[object]:
        return [build_option("python"), SOURCES / "with_python.py", "viztracer"]
