"""Files that traced 0.1.0 wrote, in format 1.0, read as they did then.

captures/0.1.0.json holds what that release's own tracedctl made of each, as `reading()` asks for it.
"""

import json
from pathlib import Path

import pytest

from harness import ctl, ctl_json, spans

CAPTURES = Path(__file__).resolve().parent / "captures"
EXPECTED = json.loads((CAPTURES / "0.1.0.json").read_text())


def pick(row, *keys):
    return [row.get(key) for key in keys]


def reading(path):
    info = ctl_json("info", path)
    nodes = ctl_json("report", "--view", "flat", path)["spans"]
    return {
        "info": [pick(info, "events", "lost_events", "spans", "incomplete_spans", "warnings")],
        "spans": [pick(row, "path", "tid", "start_ns", "duration_ns", "incomplete", "args") for row in spans(path)],
        "names": sorted(pick(row, "name", "count", "total_ns", "blocked_ns", "preempted_ns") for row in nodes),
        "counters": [pick(row, "name", "final") for row in ctl_json("report", "--view", "counters", path)["counters"]],
        "stacks": sorted(ctl("export", path, "--format", "folded", "-o", "-").stdout.splitlines()),
    }


@pytest.mark.parametrize("name", EXPECTED)
def test_an_old_capture_reads_the_same(name):
    assert reading(CAPTURES / name) == EXPECTED[name]


@pytest.mark.parametrize("name", EXPECTED)
def test_its_copy_in_the_present_format_reads_the_same(name):
    ctl("export", CAPTURES / name, "-o", "copy.traced")
    assert reading("copy.traced") == EXPECTED[name]
