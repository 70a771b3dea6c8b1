"""tracedctl report, on captures whose every figure is known."""

import fcntl
import os
import pty
import random
import re
import struct
import termios
from collections import Counter

import pytest

from harness import ctl, ctl_json, flat
from scripts import MS, deep, nested, scripted

TWO_THREADS = ("thread 1 main\n" + nested("run(0-100){parse(0-10){read(0-4)} send(10-80){read(10-11)}}")
               + "thread 2 worker\n" + nested("run(0-50){parse(5-35)} idle(60-70)"))


def paths(source, *arguments, keys=("count", "total_ns", "self_ns"), unit=MS):
    """The tree in its order, as {"a/b": (count, total, self)}."""
    nodes = ctl_json("report", source, *arguments)["nodes"]
    for node in nodes:
        node["path"] = ("" if node["parent"] is None else nodes[node["parent"]]["path"] + "/") + node["name"]
    return {node["path"]: tuple(node[key] / (unit if key.endswith("_ns") else 1) for key in keys) for node in nodes}


def test_tree_merges_threads_and_sorts_by_total():
    assert list(paths(scripted(TWO_THREADS)).items()) == [
        ("run", (2, 150, 40)), ("run/send", (1, 70, 69)), ("run/send/read", (1, 1, 1)),
        ("run/parse", (2, 40, 36)), ("run/parse/read", (1, 4, 4)), ("idle", (1, 10, 10))]


def test_tree_as_text():
    assert ctl("report", scripted(TWO_THREADS), "--by-thread", "--depth", 2).stdout == """\
  total  share     self  count  name
 100 ms  62.5%                  main (1)
 100 ms  62.5%  20.0 ms      1    run
70.0 ms  43.8%  69.0 ms      1      send
10.0 ms   6.2%  6.00 ms      1      parse
60.0 ms  37.5%                  worker (2)
50.0 ms  31.2%  20.0 ms      1    run
30.0 ms  18.8%  30.0 ms      1      parse
10.0 ms   6.2%  10.0 ms      1    idle
"""


@pytest.mark.parametrize("arguments, expected", [
    ("--depth 1", "run idle"),
    ("--min-percent 10%", "run run/send run/parse"),
    ("--depth 2 --sort name", "idle run run/parse run/send"),
    ("--depth 2 --sort count", "run run/parse run/send idle"),
    ("--depth 2 --sort first", "run run/parse run/send idle"),
    ("--thread worker", "run run/parse idle"),
    ("--filter read|idle", "idle read"),
    ("--min-duration 45ms", "run run/send"),
])
def test_tree_options(arguments, expected):
    assert list(paths(scripted(TWO_THREADS), *arguments.split())) == expected.split()


def test_callers():
    source = scripted(TWO_THREADS)
    assert paths(source, "--callers", "read") == {
        "read": (2, 5, 5), "read/parse": (1, 4, 4), "read/parse/run": (1, 4, 4),
        "read/send": (1, 1, 1), "read/send/run": (1, 1, 1)}
    assert "'read'" in ctl("report", source, "--callers", "raed", status=1).stderr

    recursive = scripted(nested("main(0-9){f(0-8){g(0-6){f(0-3)}}}"))
    assert paths(recursive, "--callers", "f") == {
        "f": (2, 8, 5), "f/main": (1, 8, 2), "f/g": (1, 3, 3), "f/g/f": (1, 3, 3)}


def test_several_sources_add_up():
    first, second = scripted("process 1\nX a 0 10", "1.traced"), scripted("process 2\nX a 20 25", "2.traced")
    assert paths(first, second, unit=1) == {"a": (2, 15, 15)}


def test_flat_statistics():
    lengths = [1000 * i for i in range(1, 1001)]
    random.Random(1).shuffle(lengths)
    script = "X first 0 1\nthread 7 worker\n" + "".join(f"X f {i * MS} {i * MS + n}\n" for i, n in enumerate(lengths))
    row = flat(scripted(script))["f"]
    assert (row["count"], row["total_ns"], row["self_ns"]) == (1000, sum(lengths), sum(lengths))
    assert (row["min_ns"], row["mean_ns"], row["max_ns"]) == (1000, 500500, MS)
    for key, exact in {"p50_ns": 500_000, "p90_ns": 900_000, "p99_ns": 990_000, "p999_ns": 999_000}.items():
        assert row[key] == pytest.approx(exact, rel=0.01)
    assert row["slowest"] == {"offset_ns": lengths.index(MS) * MS, "pid": 1, "tid": 7, "thread": "worker"}


def test_flat_sorts_by_percentile():
    source = scripted(nested("often(0-4) often(4-8) often(8-12) once(12-19)"))
    assert list(flat(source)) == ["often", "once"]
    assert list(flat(source, "--sort", "p99")) == ["once", "often"]


@pytest.mark.parametrize("seed", range(3))
def test_flat_counts_recursion_once_while_threads_interleave(seed):
    rng, script, stacks = random.Random(seed), [], {1: [], 2: [], 3: []}
    totals, selves, last = Counter(), Counter(), Counter()

    def step(thread, now, begins):
        stack = stacks[thread]
        totals.update({name: now - last[thread] for name in stack})
        selves.update({name: now - last[thread] for name in stack[-1:]})
        last[thread] = now
        stack.append(rng.choice("abcd")) if begins else stack.pop()
        script.append(f"thread {thread}; " + (f"B {stack[-1]} {now}" if begins else f"E {now}"))

    for now in range(2000):
        thread = rng.choice(list(stacks))
        step(thread, now, not stacks[thread] or rng.random() < 0.47)
        if rng.random() < 0.1:
            script.append("flush")
    for thread, stack in stacks.items():
        while stack:
            step(thread, 2000, False)

    rows = flat(scripted("\n".join(script)))
    assert {name: (row["total_ns"], row["self_ns"]) for name, row in rows.items()} == {
        name: (totals[name], selves[name]) for name in "abcd"}


def test_async_spans_count():
    source = scripted("B serve 0; async-begin request 1 7; async-begin request 2 8; E 5\n"
                      "thread 2; async-end request 21 7; async-end request 32 8")
    assert paths(source, unit=1) == {"request": (2, 50, 50), "serve": (1, 5, 5)}
    assert (flat(source)["request"]["total_ns"], flat(source)["request"]["max_ns"]) == (50, 30)


def test_loss_and_incomplete_spans_are_said_and_stay_out_of_percentiles():
    source = scripted("X a 0 10; B a 20; gap 30 10 6; B b 50; end 1000")
    rows = flat(source)
    assert (rows["a"]["count"], rows["a"]["incomplete_count"], rows["a"]["max_ns"]) == (2, 1, 10)
    assert rows["b"]["p50_ns"] is None
    for view in "tree", "flat":
        result = ctl_json("report", source, "--view", view)
        assert (result["lost_events"], result["incomplete_spans"]) == (6, 2)
        warnings = ctl("report", source, "--view", view).stderr
        assert "6 events were lost" in warnings and "2 spans are incomplete" in warnings


def test_scheduler_states_split_the_time():
    source = scripted("B outer 100; X inner 200 500; E 1000\nstream sched; state 0 running; state 300 blocked\n"
                      "state 450 running; state 600 preempted; state 620 running")
    keys = ("running_ns", "preempted_ns", "blocked_ns", "self_blocked_ns")
    assert paths(source, keys=keys, unit=1) == {"outer": (730, 20, 150, 0), "outer/inner": (150, 0, 150, 150)}
    assert [flat(source)["outer"][key] for key in keys] == [730, 20, 150, 0]
    assert re.search(r"running +preempted +blocked.*\n.* 730 ns +20 ns +150 ns", ctl("report", source).stdout)
    assert "blocked" not in ctl("report", scripted("X a 0 1")).stdout


def test_sampled_stacks_are_kept_apart_from_spans():
    source = scripted("X f 0 1000\nstream samples; sample 1 10 main,f,f; sample 2 10 main,f; sample 3 10 main,g")
    assert paths(source, unit=1) == {"f": (1, 1000, 1000), "main": (3, 30, 0), "main/f": (2, 20, 10),
                                     "main/f/f": (1, 10, 10), "main/g": (1, 10, 10)}
    rows = flat(source)
    assert (rows["f"]["total_ns"], rows["f"]["samples"]["total_ns"], rows["f"]["samples"]["self_ns"]) == (1000, 20, 20)
    assert (rows["main"]["sampled"], rows["main"]["count"], rows["main"]["share"]) == (True, 3, 1)
    assert re.search(r"sampled stack\n *30 ns +100.0% +0 ns +3 +main", ctl("report", source).stdout)


def test_overhead_comes_off_per_call_and_noise_goes_to_the_parent():
    script = nested("a(0-10000){b(0-2000){c(0-500) c(500-1000)} b(2000-4000) tiny(5000-5030)}", unit=1)
    source = scripted(script, overhead=(100, 2))
    assert paths(source, "--adjust-overhead", unit=1) == {
        "a": (1, 9500, 5700), "a/b": (2, 3800, 2800), "a/b/c": (2, 1000, 1000), "a/tiny": (1, 0, 0)}
    row = flat(source, "--adjust-overhead")["b"]
    assert (row["total_ns"], row["self_ns"], row["min_ns"]) == (3800, 2800, 1800)
    assert "leave out --adjust-overhead" in ctl("report", scripted(script), "--adjust-overhead", status=1).stderr


def test_overhead_leaves_no_parent_shorter_than_its_children():
    source = scripted(nested("a(0-1040){b(10-1030){c(20-1020)}}", unit=1), overhead=(100, 2))
    assert paths(source, "--adjust-overhead", unit=1) == {
        "a": (1, 1000, 0), "a/b": (1, 1000, 0), "a/b/c": (1, 1000, 1000)}
    assert {name: (row["total_ns"], row["self_ns"]) for name, row in flat(source, "--adjust-overhead").items()} == {
        "a": (1000, 0), "b": (1000, 0), "c": (1000, 1000)}


USD_HEADER = "\nTree view  ==============\n   inclusive    exclusive        \n"


def usd_rows(tree):
    """OpenUSD's rows for a tree written as "A 5/2/1 {*B 3/3/2 {[A]}}": inclusive, exclusive and count."""
    rows, depth = "", 2
    for marker, name, total, own, count, brace in re.findall(r"(\[\w+\])|(\*?\w+) (\d+)/(\d+)/(\d+)|([{}])", tree):
        indent = ("  | " * depth)[:2 * depth]
        if brace:
            depth += 1 if brace == "{" else -1
        elif marker:
            rows += f"{'':43}{indent[:-1]} {marker}\n"
        else:
            rows += f"{int(total):9.3f} ms {int(own):9.3f} ms {count:>7} samples  {indent}{name}\n"
    return rows


@pytest.mark.parametrize("spans, expected", [
    ("R(0-7){A(0-6){B(0-5){C(0-4){A(0-3){B(0-2){C(0-1)}}}}}}", "R 7/1/1 {*A 6/2/2 {*B 5/2/2 {*C 4/2/2 {[A]}}}}"),
    ("A(0-6){B(0-1) C(1-5){B(1-4){A(1-3){D(1-2)}}}}", "*A 6/2/2 {B 1/1/1, C 4/1/1 {B 3/1/1 {[A]}}, *D 1/1/1}"),
    ("A(0-10){B(0-1) C(1-8){E(1-2) A(2-6){D(2-5){A(2-4){D(2-3)}}} F(6-7)} E(8-9)}",
     "*A 10/3/3 {B 1/1/1, C 7/1/1 {E 1/1/1, [A], F 1/1/1}, E 1/1/1, *D 3/2/2 {[A]}}"),
    ("C(0-13){A(0-12){C(0-11){C(0-7){D(0-3){E(0-2){A(0-1)}} C(3-6){D(3-5){E(3-4)}}} D(7-10){E(7-9){A(7-8)}}}}}",
     "*C 13/4/4 {*A 12/3/3 {[C]}, [C], *D 3/3/3 {*E 2/3/3 {[A]}}}"),
    ("R(0-8){A(0-7){B(0-3){C(0-2){B(0-1)}} A(3-6){B(3-5){C(3-4)}}}}",
     "R 8/1/1 {*A 7/2/2 {*B 3/3/3 {*C 2/2/2 {[B]}}, [A]}}"),
    ("A(0-8){A(0-2){B(0-1)} C(2-7){B(2-6){A(2-5){B(2-4){A(2-3)}}}}}", "*A 8/4/4 {[A], C 5/1/1 {*B 4/3/3 {[A]}}, [B]}"),
])
def test_openusd_recursion_cases(spans, expected):
    thread = f"{int(re.search(r'-([0-9]+)', spans)[1]):9.3f} ms {'':13}      1 samples    Main Thread\n"
    text = ctl("report", scripted(nested(spans)), "--style", "usd", "--fold-recursion").stdout
    assert text == USD_HEADER + thread + usd_rows(expected) + "\n"


def test_openusd_layout():
    source = scripted(nested("Begin(0-5){Begin(0-4){Begin(0-3){Begin(0-2){Begin(0-1)}}}}"))
    assert ctl("report", source, "--style", "usd", "--fold-recursion").stdout == USD_HEADER + """\
    5.000 ms                    1 samples    Main Thread
    5.000 ms     5.000 ms       5 samples    | *Begin
                                             |   [Begin]

"""


def test_openusd_reporter_case():
    def call_b(at):
        return f"B({at}-{at + 5}){{" + " ".join(f"C({at + i}-{at + i + 1})" for i in range(4)) + "}"

    source = scripted(nested("A(0-16){" + " ".join(call_b(5 * i) for i in range(3)) + "}"))
    assert ctl("report", source, "--style", "usd").stdout.endswith(usd_rows("A 16/1/1 {B 15/3/3 {C 12/12/12}}") + "\n")
    assert paths(source, "--iterations", 4) == {"A": (0.25, 4, 0.25), "A/B": (0.75, 3.75, 0.75), "A/B/C": (3, 3, 3)}
    assert ctl("report", source, "--style", "usd", "--iterations", 4, "--depth", 1).stdout == """
Number of iterations: 4

Tree view  ==============
  incl./iter   excl./iter       samples/iter
    4.000 ms                   0.250 samples    Main Thread
    4.000 ms     0.250 ms      0.250 samples    | A

"""
    assert ctl("report", source, "--style", "usd", "--view", "flat").stdout == (
        "\nTotal time for each key ==============\n   12.000 ms C\n   15.000 ms B\n   16.000 ms A\n\n")


def test_openusd_threads_span_their_gaps_and_sort_by_label():
    source = scripted("thread 1\n" + nested("a(0-1) a(4-5)") + "thread 20\n" + nested("b(0-1)"))
    rows = [row for row in ctl("report", source, "--style", "usd").stdout.splitlines() if "Thread" in row]
    assert rows == ["    1.000 ms                    1 samples    Thread 20",
                    "    5.000 ms     3.000 ms       1 samples    Main Thread"]


@pytest.mark.parametrize("rounds, expected", [
    (1, {"A": (6, 1, 6, 6), "B": (3, 1, 3, 0), "C": (2, 2, 5, -3), "D": (-5, -5, 3, 3)}),
    (2, {"A": (12, 1, 12, 12), "B": (3, 1, 3, 0), "C": (2, 2, 5, -6), "D": (-5, -5, 3, 6)}),
])
def test_openusd_counter_cases(rounds, expected):
    events = ("add A 1,add A 2,add A 3,set B 1,set B 2,set B 3,set C 5,add C -1,add C -2,add D 1,add D 2,set D -5"
              .split(",") * rounds)
    script = "\n".join("{0} {1} {now} {2}".format(*event.split(), now=now) for now, event in enumerate(events))
    counters = ctl_json("report", scripted(script), "--view", "counters")["counters"]
    assert {row["name"]: (row["final"], row["min"], row["max"], row["added"]) for row in counters} == expected


def test_adds_are_charged_to_the_span_they_happened_in():
    source = scripted("add n 0 1; B outer 1; add n 2 10; B inner 3; add n 4 100; E 5; add n 6 1000; X later 7 8; E 9\n"
                      "process 2 other; add n 1 0.5")
    assert ctl("report", source, "--view", "counters").stdout == """\
final  min    max  updates  process      counter
1,111    1  1,111        4  program (1)  n
  0.5  0.5    0.5        1  other (2)    n

added   self  adds  counter and span
1,111      1     1  n in program (1)
1,110  1,010     2    outer
  100    100     1      inner
  0.5    0.5     1  n in other (2)
"""
    spans = ctl_json("report", source, "--view", "counters", "--depth", 1)["counters"][0]["spans"]
    assert spans == [{"name": "outer", "depth": 0, "added": 1110, "self_added": 1010, "adds": 2}]


def test_100000_nested_scopes():
    source = scripted(deep(100_000))
    last = ctl_json("report", source)["nodes"][-1]
    assert (last["depth"], last["parent"], last["total_ns"]) == (99_999, 99_998, 1)
    assert ctl("report", source).stdout.endswith("(99999) f\n")
    assert (flat(source)["f"]["count"], flat(source)["f"]["total_ns"]) == (100_000, 199_999)
    assert paths(source, "--fold-recursion", unit=1)["f"] == (100_000, 199_999, 199_999)
    assert paths(source, "--callers", "f", keys=["count"]) == {"f": (100_000,), "f/f": (99_999,)}


def test_folding_that_would_explode_is_refused():
    script = "".join(f"B f {2 * i}; X leaf{i} {2 * i} {2 * i + 1}\n" for i in range(3000)) + "E 9000\n" * 3000
    assert "--view flat" in ctl("report", scripted(script), "--fold-recursion", status=1).stderr


def on_terminal(columns, *arguments, **environment):
    reader, writer = pty.openpty()
    fcntl.ioctl(writer, termios.TIOCSWINSZ, struct.pack("4H", 24, columns, 0, 0))
    inherited = {name: value for name, value in os.environ.items() if name not in ("COLUMNS", "NO_COLOR")}
    ctl("report", *arguments, stdout=writer, env={**inherited, "TERM": "xterm", **environment})
    os.close(writer)
    text = b""
    with open(reader, "rb", buffering=0) as terminal, pytest.raises(OSError):
        while True:
            text += terminal.read(4096)
    return text.decode()


@pytest.mark.parametrize("view", ["tree", "flat"])
@pytest.mark.parametrize("columns", [50, 80, 130])
def test_text_fits_the_terminal(view, columns):
    source = scripted(f"B start{'界' * 100}end 0; X short 1 2; E 3")
    text = on_terminal(columns, source, "--view", view, NO_COLOR="1")
    assert columns - 2 <= max(len(line) + line.count("界") for line in text.splitlines()) <= columns
    assert "start界" in text and "界end" in text and "short" in text
    assert "界" * 100 in ctl("report", source, "--view", view).stdout


def test_a_narrow_terminal_keeps_the_column_that_gives_the_order():
    titles = on_terminal(50, scripted("X a 0 10"), "--view", "flat", "--sort", "p99.9", NO_COLOR="1").split()
    assert "p99.9" in titles and "p90" not in titles


def test_colour_follows_the_terminal_and_names_cannot_add_any():
    source = scripted("X \x1b[35mname 0 1500")
    assert "\x1b[1m" in on_terminal(80, source) and "\x1b[35m" not in on_terminal(80, source)
    for text in (on_terminal(80, source, NO_COLOR="1"), on_terminal(80, source, TERM="dumb"),
                 ctl("report", source).stdout, ctl("report", source, "--style", "usd").stdout):
        assert "\x1b" not in text and "name" in text


@pytest.mark.parametrize("unit, text", [("auto", "1.23 ms"), ("ns", "1234567 ns"), ("us", "1234.567 us"),
                                        ("MS", "1.235 ms"), ("s", "0.001235 s")])
def test_time_units(unit, text):
    assert text in ctl("report", scripted("X a 0 1234567"), "--time-unit", unit).stdout


@pytest.mark.parametrize("arguments", ["--iterations 0", "--sort p99", "--view flat --callers a", "--style usd --json",
                                       "--view counters --adjust-overhead", "--by-thread --merged", "--view pie"])
def test_options_that_would_be_ignored_are_refused(arguments):
    result = ctl("report", scripted("X a 0 1"), *arguments.split(), status=2)
    assert result.stdout == "" and result.stderr.count("\n") == 1


@pytest.mark.parametrize("view, said", [("tree", "no spans"), ("flat", "no spans"), ("counters", "no counters")])
def test_an_empty_result_is_said(view, said):
    result = ctl("report", scripted("mark only 5"), "--view", view)
    assert result.stdout == "" and said in result.stderr
