"""One user's files, readers, exports and quotas cost the daemon and other users nothing."""

import contextlib
import os
import signal
from pathlib import Path

import raw_protocol as raw
from harness import TIMEOUT, ctl, ctl_json, wait_until
from mute_disk import mute_disk
from test_daemon_safety import beside, end, n_descriptors, needs_root, rogue  # noqa: F401


def connect_as(uid):
    os.seteuid(uid)
    try:
        return raw.Connection()
    finally:
        os.seteuid(0)


def children(pid):
    return [int(word) for word in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


def can_export():
    return "work" in ctl("export", "good", "--format", "folded", "-o", "-").stdout


@needs_root
def test_a_file_that_never_answers_holds_up_only_its_sender(beside, puppet):  # noqa: F811
    bystander = beside()
    with mute_disk() as (path, n_waiting), connect_as(64001) as connection, connect_as(64001) as export:
        with path.open("r+b", buffering=0) as file:
            fds = [file.fileno()]
            assert connection.ask(raw.request(raw.START, "s", options=["all"])).refusal() is None
            export.ask(raw.request(raw.EXPORT, "s", options=["format=json"]), fds)
            assert n_waiting.acquire(timeout=TIMEOUT), "the export's write"
            assert connection.ask(raw.request(raw.DELETE, "s")).refusal() is None
            start = raw.request(raw.START, "t", options=["all", "keep=1M"], storage=raw.PASSED_FILE)
            assert "only the daemon's own user" in connection.ask(start, fds).refusal()
            assert n_waiting.acquire(timeout=TIMEOUT), "the close"
            for _ in range(3):
                assert connection.ask(raw.request(raw.INFO), fds * 253).refusal() is None
            with contextlib.suppress(ConnectionResetError):
                assert connection.ask(raw.request(raw.INFO), fds * 253).recv(1) == b""

        n_before = n_descriptors(bystander.daemon)
        puppet().connected().finish()
        assert can_export()
        wait_until(lambda: n_descriptors(bystander.daemon) <= n_before, "the others' descriptors to be closed")
        bystander.check("files that do not close")


@needs_root
def test_a_user_at_a_quota_takes_nothing_from_another(beside):  # noqa: F811
    bystander = beside("--max-sessions=1", "--max-exports=1")
    reader, writer = os.pipe()
    with connect_as(64001) as first, connect_as(64002) as second:
        for user in first, second:
            assert user.ask(raw.request(raw.START, "s", options=["all"], transient=1)).refusal() is None
            assert "--max-sessions=1" in user.ask(raw.request(raw.START, "t", options=["all"])).refusal()
            assert user.ask(raw.request(raw.FOLLOW, "s"), [writer]).refusal() is None
            assert "--max-exports=1" in user.ask(raw.request(raw.FOLLOW, "s"), [writer]).refusal()
        assert can_export()
    wait_until(lambda: len(ctl_json("list")["sessions"]) == 1, "their sessions to go")
    bystander.check()


def test_a_follower_that_never_reads_does_not_hold_up_the_end(beside):  # noqa: F811
    bystander = beside()
    reader, writer = os.pipe()
    with raw.Connection() as follower:
        assert follower.ask(raw.request(raw.FOLLOW, "good"), [writer]).refusal() is None
    bystander.work(100000)
    ctl("stop", "good")
    assert raw.usage()["max-exports"] == 1
    bystander.daemon.stop()  # one that gives up waiting fails


def test_an_export_past_its_memory_is_refused(beside, rogue):  # noqa: F811
    bystander = beside("--max-export-memory=16M")
    ctl("start", "s", "--name", "rogue")
    end(rogue("many-paths"))
    assert "--max-export-memory=16" in ctl("export", "s", "-o", "out.pprof", status=1).stderr
    assert not Path("out.pprof").exists()
    bystander.check()


def test_a_killed_export_fails_alone(beside):  # noqa: F811
    bystander = beside()
    bystander.work(100000)
    reader, writer = os.pipe()
    with raw.Connection() as export:
        export.ask(raw.request(raw.EXPORT, "good", options=["format=json"]), [writer])
        os.read(reader, 1)
        (parent,) = children(bystander.daemon.pid)
        os.kill(*children(parent), signal.SIGKILL)
        assert "was killed" in export.refusal()
    assert can_export()
    bystander.check()


def test_snapshots_that_are_not_written_yet_count_as_stored(start_daemon, puppet):
    start_daemon("--max-stored=100K")
    client = puppet().connected()
    ctl("start", "s", "--all", "--keep", "4M", "--trigger", "mark:now", "--after", "1h")
    client("scopes work 100000", "mark now")
    wait_until(lambda: raw.usage().get("max-stored"), "the trigger to fire")
    assert "--max-stored" in ctl("snapshot", "s", status=1).stderr
