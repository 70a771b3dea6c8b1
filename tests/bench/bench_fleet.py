"""What push and metrics cost one host: the rate of push, and metrics against top on a session that runs flat out."""

import json
import re
import shutil
import subprocess
import time
import urllib.request
from pathlib import Path

from call_tree import record
from measure import (PROGRAMS, TRACEDCTL, Daemon, compile_program, cost_of, ctl, ctl_json, interleaved,
                     process_cpu_seconds, scaled, scratch, show, status_number)
from otlp import Receiver
from servers import otel_tui

ROUNDS = 3
N_NAMES = 50
OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def push_rate(capture: Path, url: str) -> float:
    start = time.perf_counter()
    result = subprocess.run([TRACEDCTL, "push", capture, "--otlp", url, "--json", "--retry-for", "0"],
                            capture_output=True)
    seconds, counts = time.perf_counter() - start, json.loads(result.stdout)
    if counts["accepted"] + counts["rejected"] != counts["sent"]:
        # otel-tui 0.7.1 can crash on a race between its receiver and its screen.
        print(f"(the receiver went away with {counts['not_delivered']} spans not delivered)")
    return counts["accepted"] / seconds


def measure_push(folder: Path) -> None:
    n_spans = scaled(100_000)
    capture = record(folder, n_spans)
    with Receiver() as receiver:
        cost = cost_of(TRACEDCTL, "push", capture, "--otlp", receiver.url)
        show("push: CPU for a span", cost.cpu_seconds / n_spans * 1e6, "us")
        show("push: size of a span", sum(map(len, receiver.bodies)) / n_spans, "bytes")
        show("push: peak memory", cost.peak_mib, "MiB")
        show("push: to a receiver that only stores the requests", push_rate(capture, receiver.url) / 1000, "k spans/s")
    if not shutil.which("otel-tui"):
        print("otel-tui is not installed, so there is no real receiver")
        return
    rates = []
    for _ in range(ROUNDS):
        with scratch() as own, otel_tui(own) as (url, _):
            rates.append(push_rate(capture, url) / 1000)
    show("push: to otel-tui", rates, "k spans/s", at_least=200)


def run_flat_out(program: Path, watcher: subprocess.Popen) -> tuple[float, int]:
    """Returns the watcher's CPU seconds, and the events that the session lost."""
    before = process_cpu_seconds(watcher.pid)
    subprocess.run([program, str(scaled(20_000_000)), str(N_NAMES), "1", "1"], check=True)
    n_lost = ctl_json("status", "bench")["lost_events"]
    # The watcher has caught up once its CPU time stands almost still.
    used = -1.0
    while (now := process_cpu_seconds(watcher.pid) - before) - used > 0.002:
        used = now
        time.sleep(0.3)
    return used, n_lost


def with_top(program: Path) -> tuple[float, int]:
    with subprocess.Popen([TRACEDCTL, "top", "bench", "--json"], stdout=subprocess.PIPE) as top:
        top.stdout.readline()
        result = run_flat_out(program, top)
        top.terminate()
        top.communicate()
    return result


def with_metrics(program: Path) -> tuple[float, int, str, float, float]:
    command = [TRACEDCTL, "metrics", "bench", "--listen", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        url = re.search(r"http\S+", server.stderr.readline())[0]
        used, n_lost = run_flat_out(program, server)
        before = process_cpu_seconds(server.pid)
        page = OPENER.open(url).read().decode()
        scrape_seconds = process_cpu_seconds(server.pid) - before
        mib = status_number(f"/proc/{server.pid}/status", "VmHWM") / 1024
        server.terminate()
    return used, n_lost, page, scrape_seconds, mib


def measure_metrics(folder: Path) -> None:
    program = compile_program(PROGRAMS / "many.c", folder / "many")
    with Daemon(folder):
        ctl("start", "bench", "--all", "--keep", "64M")
        runs = interleaved(ROUNDS, top=lambda: with_top(program), metrics=lambda: with_metrics(program))
    used, lost, pages, scrapes, mib = map(list, zip(*runs["metrics"]))
    show("metrics: CPU, of top's", [ours / top for ours, (top, _) in zip(used, runs["top"])], "x", at_most=1)
    show("metrics: CPU for a span", [seconds / scaled(20_000_000) * 1e9 for seconds in used], "ns")
    show("metrics: events that the session lost", max(lost), at_most=0)
    show("metrics: events that the metrics missed",
         max(float(re.search(r"^traced_lost_events_total (\S+)", page, re.M)[1]) for page in pages), at_most=0)
    show(f"metrics: series for {N_NAMES} names", len(re.findall("^traced_", pages[0], re.M)))
    show("metrics: size of that page", len(pages[0]) / 1024, "KiB")
    show("metrics: CPU for that scrape", [seconds * 1000 for seconds in scrapes], "ms")
    show("metrics: peak memory", mib, "MiB")


if __name__ == "__main__":
    with scratch() as path:
        measure_push(path)
        measure_metrics(path)
