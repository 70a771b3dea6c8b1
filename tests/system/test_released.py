"""Flags and JSON keys are permanent. released.txt lists them by command, and each release adds its new ones."""

import json
import re
from pathlib import Path

import pytest

from harness import TRACEDCTL, ctl, wait_until
from scripts import scripted

LINES = (Path(__file__).parent / "released.txt").read_text().replace("\n    ", " ").splitlines()
RELEASED = {command: set(names.split()) for command, _, names in (line.partition(": ") for line in LINES)}


def key_paths(value, path=""):
    if isinstance(value, list):
        return set().union(*(key_paths(item, path) for item in value))
    if isinstance(value, dict):
        return set().union(*({path + key} | key_paths(item, f"{path}{key}.") for key, item in value.items()))
    return set()


def names_of(command):
    if command.endswith("--help"):
        return set(re.findall(r"(?<!\S)--?[a-z][a-z-]*", " ".join(
            re.findall(r"^  (?:-\w,|   ) --\S+", ctl(*command.split()).stdout, re.MULTILINE))))
    return key_paths(json.loads(ctl(*command.split(), "--json", status=None).stdout or "{}"))


def check(commands):
    assert commands
    missing = {command: RELEASED[command] - names_of(command) for command in commands}
    assert not {command: names for command, names in missing.items() if names}


@pytest.fixture
def loop():
    """A loop with a slow tick in every fifty, which a span inside explains."""
    ticks = [(1000 * i, 800 if i % 50 == 9 else 100) for i in range(200)]
    return scripted("".join(f"T frame {at}; tick 500 0\nX work {at + 10} {at + length - 10}\nE {at + length}\n"
                            for at, length in ticks), "loop.traced")


def commands_like(pattern):
    return [command for command in RELEASED if re.search(pattern, command)]


# Each command belongs to one test, by what it needs. The commands that match none need a session.
FLAGS = "--help"
REPORTS = "^(report|explain|diff) loop.traced"
CALLS = "calls.traced"
LIVE = "^(top --once|ticks (list|show|set|reset)|attach) (?!--help)"
STREAMS = "^(top --interval|ticks follow|open loop.traced)"


def test_no_flag_has_gone():
    check(commands_like(FLAGS))


def test_no_key_has_gone_from_reports(loop):
    check(commands_like(REPORTS))


def test_no_key_has_gone_from_the_calls_view():
    ctl("record", "--calls", "libc", "-o", "calls.traced", "--", "cat", "/dev/null", "missing", status=1)
    check(commands_like(CALLS))


@pytest.fixture
def ticking(daemon, spawn, program):
    """A running program in which every tick is due."""
    process = spawn(program("loops.c"))
    process.stdin.write("render\n")
    assert process.stdout.readline()
    wait_until(lambda: ctl("ticks", "set", "frame", "--every", "1", "--budget", "1s", "--duration", "250ms",
                           status=None).returncode == 0, "the loop")


def test_no_key_has_gone_from_live_verbs(ticking):
    """On a busy machine, a short look may see too few ticks for every key, so each command may be repeated."""
    for command in commands_like(LIVE):
        wait_until(lambda: RELEASED[command] <= names_of(command), f"the released keys of '{command}'")


def test_no_key_has_gone_from_json_lines(ticking, loop, spawn):
    for command in commands_like(STREAMS):
        lines = spawn(TRACEDCTL, *command.split(), "--json").stdout
        wait_until(lambda: RELEASED[command] <= key_paths(json.loads(lines.readline())), f"the keys of '{command}'")


def test_no_key_has_gone_from_sessions(daemon, watch):
    watch("--trigger", "mark:never")("begin outer", "scopes inner 3", "set-total x 5")
    ctl("snapshot", "web")
    check(set(RELEASED) - set(commands_like("|".join([FLAGS, REPORTS, CALLS, LIVE, STREAMS]))))
