"""A traced process may fork, exec, close its descriptors, unload code and die, with no harm and no loss."""

import json
import os
import signal
import subprocess

import pytest

from guest import guest, native, unsanitized  # noqa: F401
from harness import TIMEOUT, TRACEDCTL, counts, ctl, info, paths, run, spans
from viewer import View


@pytest.fixture
def play(guest):  # noqa: F811
    return guest("guest_processes.c")


def pids(source):
    return {row["name"]: row["pid"] for row in spans(source)}


def test_closing_every_descriptor_harms_no_file(play, record):
    assert counts(record(*play, "close")) == {"before": 1, "parent": 3, "child": 3}


def test_daemonizing(play, spawn):
    recorder = spawn(TRACEDCTL, "record", "--", *play, "daemonize")
    pid = int(recorder.stdout.readline())
    os.kill(pid, signal.SIGTERM)
    assert recorder.wait(TIMEOUT) == 0
    assert paths("capture.traced") == {"launcher": 1, "launcher/before": 2, "after": 3, "stopping": 1}
    found = pids("capture.traced")
    assert found["after"] == found["stopping"] == pid != found["before"]


@pytest.mark.parametrize("number", [0, signal.SIGKILL, signal.SIGUSR1])
def test_committed_events_survive_any_death(play, record, number):
    capture = record(*play, "die", int(number), status=None)
    assert [(row["path"], row["incomplete"]) for row in spans(capture)] == [("open", True)] + [("open/done", False)] * 3


def test_processes_that_live_a_millisecond(play, record):
    rows = spans(record(*play, "many-brief", 100))
    assert len({row["pid"] for row in rows}) == len(rows) == 100
    assert all(row["args"] == {"pid": row["pid"]} and not row["incomplete"] for row in rows)


@unsanitized("cannot fork while another thread starts")
@native("a fork from several threads hangs the emulator")
def test_forks_from_many_threads(play, record):
    capture = record("sh", "-ec", 'for i in 1 2 3 4 5 6 7 8 9 10; do "$@"; done', "sh", *play, "fork-from-threads")
    assert counts(capture) == {"parent": 10 * 32 * 100, "child": 10 * 32 * 10}
    assert len(info(capture)["processes"]) == 10 * 33


@pytest.mark.parametrize("in_handler", [0, 1])
def test_a_fork_in_a_handler_leaves_the_parents_ring_alone(play, record, in_handler):
    capture = record(*play, "fork-in-mid-event", in_handler)
    from_handler = {"child's handler": 1} if in_handler else {}
    assert paths(capture) == {"interrupted": 1, "parent": 5, "child": 5} | from_handler
    assert info(capture)["warnings"] == []


@native("a program cannot start another")
def test_every_way_to_start_a_program(play, record):
    capture = record(*play, "start-programs")
    children = ["vforked", "spawned", "cloned", "vforked by a child", "forked", "replaced"]
    assert paths(capture) == dict.fromkeys(["main", "main/last", *children], 1)
    found = pids(capture)
    assert found["forked"] == found["replaced"] and len(set(found.values())) == 6


def test_a_scope_that_is_open_across_a_fork_stays_the_parents(play, record):
    capture = record(*play, "scope-across-fork")
    assert set(paths(capture)) == {"across", "across/begun", "across/begun/parent inside", "parent after",
                                   "child inside", "child after"}
    assert info(capture)["incomplete_spans"] == 0


def need_namespaces():
    if run("unshare", "-Urpf", "true", status=None).returncode != 0:
        pytest.skip("user namespaces are forbidden here")


@native("the emulator has a thread of its own")
def test_a_user_namespace_can_be_entered_after_tracing(play, record):
    need_namespaces()
    assert counts(record(*play, "unshare")) == {"outside": 1, "inside": 1}


@unsanitized("needs a /proc of the process's own namespace")
def test_two_processes_that_are_each_pid_1(play, record):
    need_namespaces()
    capture = record("sh", "-ec", 'unshare -Urpf "$@"; unshare -Urpf "$@"', "sh", *play, "brief")
    processes = info(capture)["processes"]
    assert [each["inner_pid"] for each in processes] == [1, 1]
    assert [row["pid"] for row in spans(capture)] == [each["pid"] for each in processes]
    assert len({1} | {each["pid"] for each in processes}) == 3


@unsanitized("keeps plug-ins from one address")
@native("the plug-ins are not built")
@pytest.mark.parametrize("link", ["shared", "static"])
def test_plugins_at_one_address_keep_their_names(play, program, link):
    plugins = [program("guest_plugin.c", "-shared", "-fPIC", "-Wl,--exclude-libs,ALL", f'-DNAME="{name}"', link=link)
               for name in "AB"]
    addresses = ctl("record", "--", *play, "plugins", plugins[0], *plugins, plugins[0]).stdout.split()
    assert addresses[1] == addresses[2]
    assert [row["path"] for row in spans("capture.traced")] == ["A", "A", "B", "A"]


def test_names_are_copied(play, record):
    (row,) = spans(record(*play, "heap-names"))
    assert (row["name"], row["args"]) == ("from the heap", {"from the heap": "from the heap"})


@pytest.mark.parametrize("extension", ["json", "pftrace"])
def test_any_bytes_in_names_arguments_and_the_command(play, extension):
    subprocess.run([TRACEDCTL, "record", "--", *play, "text", b'a"\n\\\x01\xff\xc3z'], check=True, timeout=TIMEOUT)
    ctl("export", "capture.traced", "-o", f"out.{extension}")
    text = 'a"\n\\\x01\ufffd\ufffdz'
    if extension == "json":
        events = json.loads(open("out.json", encoding="utf-8").read())["traceEvents"]
        assert text in [event.get("name") for event in events]
        assert text in [event.get("args", {}).get(text) for event in events]
    view = View(f"out.{extension}")
    assert view.errors == {} and view.only(text).thread == text
