"""What --where and --group-by cost beside a plain report, and `query` beside Perfetto's trace processor."""

import shutil
from functools import partial
from pathlib import Path

from measure import PROGRAMS, TRACEDCTL, compile_program, cost_of, ctl, interleaved, scaled, scratch, show

SQL = "SELECT name, count(*), sum({length}) FROM {table} GROUP BY name"


def compare_reports(capture: Path, n_requests: int) -> None:
    questions = {"plain": [], "--where, one request": ["--where", f"rid={n_requests // 2}"],
                 "--where, 1% of requests": ["--where", "customer=7"],
                 "--group-by, 100 values": ["--group-by", "customer"],
                 "--group-by, a value for each request": ["--group-by", "rid"]}
    costs = interleaved(3, **{name: partial(cost_of, TRACEDCTL, "report", capture, "--view", "flat", *options)
                              for name, options in questions.items()})
    plain = costs.pop("plain")
    show("report: CPU", [run.cpu_seconds for run in plain], "s")
    for name, runs in costs.items():
        show(f"{name}: CPU over a plain report's", [a.cpu_seconds / b.cpu_seconds for a, b in zip(runs, plain)], "x",
             at_most=1.5)
        show(f"{name}: peak memory", [run.peak_mib for run in runs], "MiB")


def compare_sql(capture: Path) -> None:
    ours = cost_of(TRACEDCTL, "query", capture, SQL.format(length="duration_ns", table="spans"))
    show("query, GROUP BY name: CPU", ours.cpu_seconds, "s")
    show("query, GROUP BY name: peak memory", ours.peak_mib, "MiB")
    if not shutil.which("trace_processor_shell"):
        return print("trace_processor_shell is not on PATH, so there is no comparison")
    export = capture.with_suffix(".pftrace")
    ctl("export", capture, "-o", export)
    theirs = cost_of("trace_processor_shell", "-Q", SQL.format(length="dur", table="slice"), export)
    show("query: faster than Perfetto's trace processor", theirs.seconds / ours.seconds, "x", at_least=5)
    show("query: less CPU than that", theirs.cpu_seconds / ours.cpu_seconds, "x")
    show("query: less memory than that", theirs.peak_mib / ours.peak_mib, "x", at_least=10)


def main() -> None:
    n_requests = scaled(1_000_000)
    with scratch() as folder:
        program, capture = compile_program(PROGRAMS / "customers.c", folder / "customers", "-O2"), folder / "a.traced"
        ctl("record", "--lossless", "-o", capture, "--", program, n_requests)
        compare_reports(capture, n_requests)
        compare_sql(capture)


if __name__ == "__main__":
    main()
