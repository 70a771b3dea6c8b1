"""The library's side of tasks, tracks, failures and trace context."""

import contextlib

import pytest

from guest import emitted, failures, guest, stopped, unsanitized  # noqa: F401
from harness import TIMEOUT, counts, ctl, info, need, run, spans, wait_until


@pytest.fixture
def play(guest):  # noqa: F811
    return guest("tasks.c")


def arguments_by_task(source):
    """The values that each "request" has, whether or not the reader joins a task's runs."""
    return [set(row["args"].values()) for row in spans(source) if row["name"] == "request"]


def test_fibers_that_move_keep_their_own_arguments(play, record):
    capture = record(*play, "migrate")
    assert {frozenset(values) for values in arguments_by_task(capture)} == {frozenset([0]), frozenset([1])}
    rows = {row["name"]: row for row in spans(capture)}
    assert [(rows[name]["incomplete"], rows[name]["args"]) for name in ("scheduler", "worker", "deeper")] == [
        (False, {})] * 3
    assert (info(capture)["events"], info(capture)["warnings"]) == (29, [])


def test_a_session_that_starts_while_tasks_are_suspended_knows_their_names(play, daemon, spawn):
    process = spawn(*play, "migrate", "wait")
    assert process.stdout.readline() == "suspended\n"
    wait_until(lambda: str(process.pid) in ctl("ps").stdout, "the program to connect")
    ctl("start", "s", "--all")
    process.communicate("\n", timeout=TIMEOUT)
    assert [row["name"] for row in spans("s")].count("fiber") == 2
    assert info("s")["warnings"] == []


def test_a_scope_that_ends_out_of_order_closes_no_neighbour(play, record):
    capture = record(*play, "unannounced")
    assert "outer/neighbour/inside" in [row["path"] for row in spans(capture)]
    assert [row["incomplete"] for row in spans(capture) if row["name"] == "request"] == [False, True]
    assert [row["name"] for row in spans(capture) if "has_foreign_scope" in row["args"]] == ["neighbour"]
    assert "traced_task_enter" in "".join(info(capture)["warnings"])


def test_misuse_harms_nothing_and_is_counted(play, record):
    capture = record(*play, "misuse")
    rows = {row["name"]: row for row in spans(capture)}
    assert rows["after"]["path"] == "main/after" and not rows["main"]["incomplete"]
    (warning,) = info(capture)["warnings"]
    assert "unknown or reused id" in warning and "(5 so far)" in warning


@pytest.mark.parametrize("scenario, n_events", [("tracks", 5), ("context", 6)])
def test_each_call_is_one_event_and_works_with_no_daemon(play, record, scenario, n_events):
    run(*play, scenario)
    assert info(record(*play, scenario))["events"] == n_events


def test_tasks_in_a_gap_are_kept_or_counted(play, daemon):
    ctl("start", "s", "--all")
    with stopped(daemon.pid):
        run("env", "TRACED_RING_BYTES=65536", *play, "many", 20_000, 100)
    assert emitted("s") == 20_000 * 8 and info("s")["lost_events"] > 0


@unsanitized("has memory of its own")
def test_memory_follows_the_tasks_that_exist_at_once(play):
    assert int(run(*play, "many", 1_000_000, 1).stdout) < 256 << 10
    assert int(run(*play, "many", 100_000, 100_000).stdout) < 100_000 << 10


@unsanitized("does not mix with another compiler")
@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_a_cxx_coroutine_is_a_task(program, record, compiler):
    capture = record(program("coroutines.cc", "-std=c++20", compiler=need(compiler)))
    rows = spans(capture)
    assert [(row["path"], row["args"]) for row in rows if row["name"] == "texture"] == [
        ("kick/load/texture", args) for args in ({"before": 0}, {"before": 1, "after": 1}, {"before": 2, "after": 2})]
    assert not any(row["incomplete"] for row in rows) and info(capture)["warnings"] == []
    assert failures(capture) == {"texture": 1, "thrower": 1}


@unsanitized("has hooks of its own")
def test_a_coroutines_function_has_a_readable_name(program, record):
    flags = ["-std=c++20", "-finstrument-functions", "-finstrument-functions-exclude-file-list=/usr/include"]
    capture = record(program("coroutines.cc", *flags, link="disabled", compiler=need("g++")), options=["--functions"])
    assert "load(int) [clone .actor]" in counts(capture)


@pytest.mark.parametrize("seed, has_gaps", [(1, False), (2, True), (3, True)])
def test_random_tasks_on_several_threads_match_their_model(guest, daemon, spawn, seed, has_gaps):  # noqa: F811
    ctl("start", "s", "--all", *["--ring-size", "64K"] * has_gaps)
    process = spawn(*guest("task_model.c"), seed, 2000)
    lines = list(iter(process.stdout.readline, "round\n"))
    for stalls in False, has_gaps:
        with stopped(daemon.pid) if stalls else contextlib.nullcontext():
            print(file=process.stdin)
            lines += iter(process.stdout.readline, "round\n")
        ctl("status", "s")
    print(file=process.stdin)
    *lines, n_events = lines + process.stdout.readlines()
    parents = dict(map(int, line.split()) for line in lines)

    # After a gap, an enter that was counted as lost may be recovered too.
    assert 0 <= emitted("s") - int(n_events) <= 10 * has_gaps and (info("s")["lost_events"] > 0) == has_gaps
    rows = {row["span_id"]: row for row in spans("s")}
    whole = [row for row in rows.values() if row["name"] == "span" and len(row["args"]) == 2]
    assert len(whole) == len(parents) or (has_gaps and len(whole) > 100)
    for row in whole:
        number, parent = row["args"]["begun"], rows[row["parent_id"]]
        assert row["args"]["ended"] == number
        assert (parent["name"] == "task") == (parents[number] == 0)
        assert set(parent["args"].values()) <= {parents[number]}
