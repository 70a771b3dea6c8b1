"""A daemon takes over the state folder and sessions.d that version 0.1.0 left.

state-0.1.0/ is what that version's daemon, run by root, wrote when it was shut down. It was recording programs/puppet.c
in four sessions: one stopped, one paused, one running, and a configured flight recorder with two snapshots. The
monotonic clock stood at a few seconds, so the events lie in the past on any machine. The boot id in the definitions was
replaced by zeros.
"""

import os
import shutil
from pathlib import Path

import pytest

from harness import counts, ctl, ctl_json, info

SAMPLE = Path(__file__).parent / "state-0.1.0"
NO_BOOT = b"00000000-0000-0000-0000-000000000000"
FIRST = {"outer": 1, "a": 10}
ALL = {**FIRST, "b": 20}


def sessions():
    return {each["name"]: each for each in ctl_json("list")["sessions"]}


def copy_sample(same_boot):
    shutil.copytree(SAMPLE, ".", dirs_exist_ok=True)
    if same_boot:
        boot = Path("/proc/sys/kernel/random/boot_id").read_bytes().strip()
        for definition in Path("state/sessions").glob("*.session"):
            definition.write_bytes(definition.read_bytes().replace(NO_BOOT, boot))


@pytest.mark.parametrize("same_boot", [True, False])
def test_all_that_was_stored_opens_whole(start_daemon, same_boot):
    copy_sample(same_boot)
    # After a reboot the file in sessions.d would start its session anew, and rename the old one.
    start_daemon(*(["--config-dir", "etc"] if same_boot else []))
    states = {"always": "running", "running": "running", "paused": "paused", "stopped": "stopped"}
    assert {name: each["state"] for name, each in sessions().items()} == (
        states if same_boot else dict.fromkeys(states, "stopped"))

    expected = {"stopped": FIRST, "paused": FIRST, "running": ALL, "always": ALL, "always@1": FIRST, "always@2": ALL}
    for source, spans in expected.items():
        assert counts(f"0:{source}") == spans, source
        assert info(f"0:{source}")["lost_events"] == 0, source
    reasons = [snapshot["reason"] for snapshot in ctl_json("snapshots", "0:always")["snapshots"]]
    assert reasons[0].startswith("mark:oops") and reasons[1:] == ["by hand"]


def test_sessions_that_were_running_go_on(start_daemon, puppet):
    copy_sample(same_boot=True)
    start_daemon("--config-dir", "etc")
    puppet().recording()("scopes c 5", "mark oops")
    assert counts("0:running") == counts("0:always") == {**ALL, "c": 5}
    assert counts("0:always@3")["c"] == 5
    assert counts("0:paused") == FIRST
    ctl("stop", "0:running")
    assert counts("0:running") == {**ALL, "c": 5}


@pytest.mark.skipif(os.geteuid() != 0, reason="the sample's configured session belongs to root")
def test_an_unchanged_file_in_sessions_d_keeps_its_session(start_daemon):
    copy_sample(same_boot=True)
    start_daemon("--config-dir", "etc")
    assert set(sessions()) == {"always", "running", "paused", "stopped"}
    assert counts("always") == ALL
