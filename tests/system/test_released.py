"""Flags and JSON keys are permanent. released.txt lists them by command, and each release adds its new ones."""

import re
from pathlib import Path

import pytest

from harness import ctl, ctl_json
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
    return key_paths(ctl_json(*command.split(), status=None))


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


def test_no_flag_has_gone():
    check([command for command in RELEASED if command.endswith("--help")])


def test_no_key_has_gone_from_reports(loop):
    check([command for command in RELEASED if loop in command])


def test_no_key_has_gone_from_sessions(daemon, watch):
    watch("--trigger", "mark:never")("begin outer", "scopes inner 3", "set-total x 5")
    ctl("snapshot", "web")
    check([command for command in RELEASED if not re.search("--help|loop.traced", command)])
