"""Stored snapshots can always be found, and removed one at a time."""

import os
import shutil
from pathlib import Path

import pytest

from harness import TRACEDCTL, ctl, ctl_json, run


def take(session, count, tracedctl=ctl):
    tracedctl("start", session, "--name", "nobody", "--keep", "1M")
    for _ in range(count):
        tracedctl("snapshot", session)


def stored():
    return sorted(snapshot["source"] for snapshot in ctl_json("snapshots")["snapshots"])


def test_those_of_a_deleted_session_are_listed_and_deleted_singly(start_daemon):
    daemon = start_daemon()
    assert stored() == [] and "there are no snapshots" in ctl("snapshots").stderr
    take("gone", 3)
    take("web", 2)
    ctl("delete", "gone")
    ctl("delete", "gone@2")
    ctl("delete", "web@last")
    assert stored() == ["gone@1", "gone@3", "web@1"]
    assert len(list(Path("state/snapshots").glob("*.traced"))) == 3
    assert "no longer a snapshot gone@2" in ctl("delete", "gone@2", status=1).stderr

    daemon.stop()
    start_daemon()
    assert stored() == ["gone@1", "gone@3", "web@1"]
    assert ctl("snapshot", "web").stdout == "web@3\n"


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to become another user")
def test_a_user_sees_their_own_and_an_administrator_all(daemon):
    shutil.copy(TRACEDCTL, "tracedctl")

    def as_user(*arguments, **options):
        return run("./tracedctl", *arguments, user=64001, group=64001, extra_groups=[], **options)

    take("roots", 1)
    take("users", 1, as_user)
    assert "users@1" in (listing := as_user("snapshots").stdout) and "roots" not in listing
    assert stored() == ["64001:users@1", "roots@1"]
    assert "'tracedctl delete 64001:users'" in ctl("start", "64001:users", "--all", status=1).stderr
    ctl("delete", "64001:users@1")
    assert stored() == ["roots@1"]
