"""Loop budgets: exact figures from scripted captures, and the live verbs on programs/loops.c."""

import json
import os
import shutil
import subprocess

import pytest

from harness import TRACEDCTL, ctl, ctl_json, wait_until
from scripts import MS, scripted

OWN_BUDGET_NS = 60_000 * MS


def frame(begin, length, inside="", budget=10, every=0):
    return f"T frame {begin * MS}; tick {budget * MS} {every}\n{inside}\nE {(begin + length) * MS}\n"


def span(name, begin, length):
    return f"X {name} {begin * MS} {(begin + length) * MS}\n"


def report(script, *options):
    return ctl_json("report", scripted(script), "--view", "ticks", *options)


def pick(row, *keys):
    return tuple(row[key] for key in keys)


def test_count_overruns_period_and_jitter():
    result = report(frame(0, 10) + frame(18, 11) + frame(40, 3))
    [loop] = result["loops"]
    assert pick(loop, "count", "overruns", "period_ns", "jitter_ns", "max_ns") == (3, 1, 20 * MS, 2 * MS, 11 * MS)
    assert [pick(tick, "number", "slow", "due") for tick in result["ticks"]] == [(2, True, False)]


def test_recent_figures_forget_what_lifetime_figures_keep():
    script = "".join(frame(20 * i, 9, span("work", 20 * i + 1, 7 if i < 100 else 2), every=125) for i in range(250))
    first, second = report(script)["ticks"]
    assert (first["number"], second["number"], second["recent_ticks"]) == (125, 250, 150)
    work = second["spans"][1]
    assert pick(work, "name", "depth", "offset_ns", "duration_ns") == ("work", 1, MS, 2 * MS)
    assert work["recent"] == {"min_ns": 2 * MS, "mean_ns": 2 * MS, "max_ns": 2 * MS, "count": 150}
    assert work["lifetime"] == {"min_ns": 2 * MS, "mean_ns": 4 * MS, "max_ns": 7 * MS, "count": 250}


def test_hidden_spans_still_count_and_recursion_counts_once():
    inside = f"B f {MS}\n" + span("f", 2, 4) + f"E {7 * MS}\n" + span("tiny", 8, 1) + span("tiny", 9, 1)
    [tick] = report(frame(0, 12, inside), "--min-duration", "2ms")["ticks"]
    assert [pick(row, "name", "depth") for row in tick["spans"]] == [("frame", 0), ("f", 1), ("f", 2)]
    assert tick["spans_not_shown"] == 2
    assert [pick(row, "name", "total_ns", "count") for row in tick["per_tick"]] == [
        ("frame", 12 * MS, 1), ("f", 6 * MS, 2), ("tiny", 2 * MS, 2)]


def test_a_restarted_thread_carries_on_but_live_namesakes_stay_apart():
    script = ("thread 1 io\n" + frame(0, 1) + "flush\nthread 2 io\n" + frame(5, 1) + "thread 1\n" + frame(10, 1) +
              "exit\nthread 3 IO\n" + frame(50, 1) + "thread 2\n" + frame(60, 1) + "exit\n")
    assert [pick(loop, "tid", "count", "restarts", "exited") for loop in report(script)["loops"]] == [
        (2, 2, 0, True), (3, 3, 1, False)]


def test_nested_and_unfinished_ticks():
    inner = f"T step {MS}; tick {MS} 0\n" + span("work", 2, 1) + f"E {4 * MS}\n"
    result = report(frame(0, 20, inner) + f"T frame {30 * MS}; tick 1 0\n" + span("work", 31, 5))
    assert [[row["name"] for row in tick["spans"]] for tick in result["ticks"]] == [
        ["step", "work"], ["frame", "step", "work"]]
    assert [(loop["count"], loop["per_tick"][-1]["lifetime"]["count"]) for loop in result["loops"]] == [(1, 1), (1, 1)]


def test_a_huge_tick_keeps_its_long_spans():
    crowd = "".join(f"X tiny {5 * MS + 10 * i} {5 * MS + 10 * i + 5}\n" for i in range(110_000))
    text = ctl("report", scripted(frame(0, 20, span("long", 1, 3) + crowd)), "--view", "ticks").stdout
    assert text.splitlines()[4].endswith("|   long") and "short spans not shown" in text


def test_the_printed_tick():
    lines = ctl("report", scripted(frame(0, 12, span("a\x1bb", 1, 2))), "--view", "ticks").stdout.splitlines()
    assert lines[0].startswith("Slow tick 1 of 'frame'") and "took 12.0 ms, over its budget of 10.0 ms" in lines[0]
    assert lines[4].split() == "1.000 2.000 | 2.000 2.000 2.000 1 | 2.000 2.000 2.000 1 | a\\x1bb".split()


@pytest.fixture
def loops(spawn, program):
    def start(*threads):
        process = spawn(program("loops.c"))
        for thread in threads:
            order(process, thread)
        return process

    return start


def order(process, line):
    process.stdin.write(line + "\n")
    assert process.stdout.readline()


def listed(n, *options):
    def look():
        found = ctl_json("ticks", "--duration", "250ms", *options)["loops"]
        return len(found) == n and found

    return wait_until(look, f"{n} loops")


def budgets(n):
    return [pick(loop, "thread", "budget_ns", "every") for loop in listed(n)]


def test_settings_hold_across_restarts_until_reset(start_daemon, loops):
    daemon = start_daemon()
    process = loops("Render", "audio")
    ctl("ticks", "set", "RENDER", "--budget", "1ms", "--every", "3")
    changed = [("Render", MS, 3), ("audio", OWN_BUDGET_NS, 0)]
    assert budgets(2) == changed

    process.kill()
    daemon.stop()
    start_daemon()
    loops("Render", "audio")
    assert budgets(2) == changed
    ctl("attach", "--all", "--duration", "250ms")
    assert {tick["thread"] for tick in ctl_json("report", "--view", "ticks", "--slow-ticks")["ticks"]} == {"Render"}

    ctl("ticks", "reset", "render")
    assert budgets(2) == [("Render", OWN_BUDGET_NS, 0), ("audio", OWN_BUDGET_NS, 0)]


def test_an_index_or_a_tid_means_one_thread(daemon, loops):
    process = loops("twin", "twin")
    tid = listed(2, "--pid", process.pid)[0]["tid"]
    ctl("ticks", "set", "2", "--budget", "1ms")
    ctl("ticks", "set", tid, "--every", "7")
    assert budgets(2) == [("twin", OWN_BUDGET_NS, 7), ("twin", MS, 0)]
    refusal = ctl("ticks", "set", "1abc", "--every", "1", "--duration", "500ms", status=1).stderr
    assert f"1 is 'frame' on twin ({tid})" in refusal


def test_show_prints_the_next_tick(daemon, loops):
    loops("render")
    tick = ctl_json("ticks", "show", "Frame")
    assert [pick(row, "name", "depth") for row in tick["spans"]] == [
        ("frame", 0), ("update", 1), ("physics", 2), ("draw", 1), ("draw", 1)]
    assert tick["spans"][3]["lifetime"]["count"] == 2 * tick["number"]


def test_follow_and_the_log_get_due_ticks_through_thread_restarts(daemon, loops, spawn):
    process = loops("first")
    ctl("ticks", "set", "frame", "--every", "4")
    process.kill()
    process = loops("warm-up 1")
    ctl("start", "logged", "--pid", process.pid, "--keep", "1M", "--log-ticks", "--log-min-duration", "1ms")
    follower = spawn(TRACEDCTL, "ticks", "follow", "job", "--session", "logged", "--json", stderr=subprocess.PIPE)
    assert "Ctrl-C" in follower.stderr.readline()
    for number in (4, 8):
        order(process, "job 5")
        assert pick(json.loads(follower.stdout.readline()), "thread", "number", "due") == ("job", number, True)
    wait_until(lambda: "Tick 8 of 'frame' on job" in daemon.log.read_text(), "the entry")
    assert "|     physics\n" in daemon.log.read_text()
    ctl("stop", "logged")
    assert follower.wait() == 0


def test_follow_waits_its_whole_duration_for_a_slow_loop(daemon, loops, spawn):
    process = loops("busy")
    ctl("ticks", "set", "frame", "--every", "1")
    follower = spawn(TRACEDCTL, "ticks", "follow", "rare", "--duration", "1h", "--json")
    assert "a slow loop needs a longer --duration" in ctl("ticks", "follow", "rare", status=1).stderr
    wait_until(lambda: ctl_json("list")["sessions"], "the follower's session")
    order(process, "rare 1")
    assert json.loads(follower.stdout.readline())["thread"] == "rare"


def test_the_last_ticks_of_brief_threads_count(daemon, loops, spawn):
    process = loops("warm-up 1")
    wait_until(lambda: str(process.pid) in ctl("ps").stdout, "the program to connect")
    lister = spawn(TRACEDCTL, "ticks", "--pid", process.pid, "--duration", "1h", "--json")
    wait_until(lambda: ctl_json("ps")["processes"][0]["sessions"], "the list's session")
    for _ in range(200):
        order(process, "job 2")
    process.stdin.close()
    assert sum(loop["count"] for loop in json.load(lister.stdout)["loops"]) == 400


@pytest.mark.skipif(os.geteuid() != 0, reason="needs a second user")
def test_another_user_neither_sees_nor_changes_settings(daemon, loops, workspace):
    loops("render")
    ctl("ticks", "set", "render", "--budget", "1ms")
    copy = shutil.copy(TRACEDCTL, workspace)

    def as_nobody(*words):
        return subprocess.run([copy, "ticks", *words, "--json"], user=65534, group=65534, extra_groups=[],
                              capture_output=True, text=True)

    assert as_nobody("set", "render", "--budget", "5ms", "--duration", "200ms").returncode == 1
    assert json.loads(as_nobody("reset").stdout) == {"settings": []}
    assert budgets(1) == [("render", MS, 0)]


@pytest.mark.parametrize("words", [["set", "x"], ["show"], ["--budget", "1ms"], ["web"], ["--session", "a", "-p", "1"]])
def test_usage(words):
    assert ctl("ticks", *words, status=2).stderr.count("\n") == 1
