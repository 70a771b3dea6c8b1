"""What the tests of flight recorders and triggers share."""

from harness import ctl_json


def snapshots(session="web"):
    return ctl_json("snapshots", session)["snapshots"]


def reasons(session="web"):
    return [snapshot["reason"] for snapshot in snapshots(session)]
