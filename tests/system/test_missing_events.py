"""Async spans and counters through a pause, a clear and a late start."""

import signal

import pytest

import raw_protocol as raw
from harness import TRACEDCTL, chrome_events, ctl, ctl_json, info, run, spans

PAUSERS = ("session", "program")


def start(puppet, *options):
    ctl("start", "s", "--all", *options)
    return puppet().recording()


def set_paused(client, pauser, is_paused):
    verb = "pause" if is_paused else "resume"
    if pauser == "session":
        ctl(verb, "s")
    else:
        client(verb)


def counters(source="s"):
    return {row["name"]: (row["final"], row["is_change"])
            for row in ctl_json("report", source, "--view", "counters")["counters"]}


@pytest.mark.parametrize("pauser", PAUSERS)
def test_an_async_span_that_is_open_at_a_pause_gets_its_own_end(daemon, puppet, pauser):
    client = start(puppet)
    client("async-begin fetch 7")
    set_paused(client, pauser, True)
    client("async-end fetch 7", "async-begin fetch 7", "requests hidden 3")
    set_paused(client, pauser, False)
    client("scopes between 1", "async-end fetch 7")

    rows = spans("s")
    assert sorted((row["path"], row["incomplete"]) for row in rows) == [("between", False), ("fetch", False)]
    times = {(event["name"] if event["ph"] == "B" else event["ph"]): event["ts"]
             for event in chrome_events("s") if event["ph"] in "Be"}
    assert times["e"] < times["between"]


@pytest.mark.parametrize("pauser", PAUSERS)
def test_the_macros_keep_ends_and_levels_through_a_pause(daemon, program, pauser):
    ctl("start", "s", "--all")
    run(program("paused_macros.c"), *([f"{TRACEDCTL} pause s", f"{TRACEDCTL} resume s"] if pauser == "session" else []))

    rows = {row["path"]: row for row in spans("s")}
    assert not rows["fetch"]["incomplete"] and rows["fetch"]["duration_ns"] < rows["before the resume"]["duration_ns"]
    assert counters() == {"open": (3, False)}


def test_a_pause_with_too_many_async_events_leaves_the_span_incomplete(daemon, puppet):
    client = start(puppet)
    client("async-begin fetch 7", "pause", "requests hidden 5000", "async-end fetch 7", "async-begin fetch 7", "resume",
           "async-end fetch 7")
    assert [(row["path"], row["incomplete"]) for row in spans("s")] == [("fetch", True), ("fetch", True)]
    assert info("s")["events"] < 4200


@pytest.mark.parametrize("pauser", PAUSERS)
def test_a_counter_keeps_its_level_through_a_pause(daemon, puppet, pauser):
    client = start(puppet)
    client("add open 10", "counter limit 1")
    set_paused(client, pauser, True)
    client("add open -3", "add open -4", "counter limit 5", "add limit 2")
    set_paused(client, pauser, False)
    client("add open -1")
    assert counters() == {"open": (2, False), "limit": (7, False)}


@pytest.mark.parametrize("options", [(), ("--keep", "10s")])
def test_a_counter_keeps_its_level_through_two_clears(daemon, puppet, options):
    client = start(puppet, *options)
    client("counter limit 64", "add open 10", "scopes before 1")
    assert counters() == {"open": (10, False), "limit": (64, False)}
    client("add open 5")
    ctl("clear", "s")
    client("add open -10")
    ctl("clear", "s")
    client("add open -5", "scopes after 1")
    assert counters() == {"open": (0, False), "limit": (64, False)}
    assert [row["path"] for row in spans("s")] == ["after"]


def test_an_add_that_is_unread_at_a_clear_still_counts(daemon, puppet):
    client = start(puppet)
    client("add open 10")
    assert counters() == {"open": (10, False)}
    # The request waits for the stopped daemon, which then meets it and the add at the same time.
    for _ in range(5):
        with raw.Connection() as connection:
            daemon.process.send_signal(signal.SIGSTOP)
            client("add open 1")
            connection.ask(raw.request(raw.CLEAR, "s"))
            daemon.process.send_signal(signal.SIGCONT)
            assert connection.refusal() is None
    client("add open 100")
    assert counters() == {"open": (115, False)}


def test_after_a_late_start_a_counter_is_a_change_until_it_is_set(daemon, puppet):
    client = puppet().connected()
    client("add open 10", "add queue 10")
    ctl("start", "s", "--all")
    client("add open -10", "counter queue 3", "add queue 1")
    assert counters() == {"open": (-10, True), "queue": (4, False)}
    assert "open (change)" in ctl("report", "s", "--view", "counters").stdout
    assert [event["args"] for event in chrome_events("s") if event["ph"] == "C" and event["name"] == "open"] \
        == [{"change": -10}]
