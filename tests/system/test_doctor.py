"""tracedctl doctor names the cause, and its remedy, for each way in which nothing gets recorded."""

import json
import os
import socket
import threading

import pytest

from harness import ctl, ctl_json, wait_until


def doctor(*arguments, status=0):
    """The findings by name, as one line each."""
    result = json.loads(ctl("doctor", "--json", *arguments, status=status).stdout)
    assert result["ok"] == (status == 0)
    assert all(check["advice"] for check in result["checks"] if check["status"] != "ok")
    return {check["name"]: f"{check['status']}: {check['finding']}; {check['advice']}" for check in result["checks"]}


@pytest.fixture
def waiter(program, spawn):
    def start(link="shared", **options):
        process = spawn(program("waiter.c", "-s", link=link), **options)
        assert process.stdout.readline() == "ready\n"
        return process

    return start


def test_a_working_daemon(daemon):
    found = doctor()
    assert found["socket"].startswith(f"ok: the daemon, process {daemon.pid}, answers")
    assert all(found[name].startswith("ok") for name in ("permissions", "versions", "limits"))
    assert {"clock", "io_uring"} <= set(found)
    assert ctl("doctor").stdout.split()[:4] == ["ok", "socket", "the", "daemon,"]


def test_no_daemon(waiter):
    found = doctor("--pid", waiter().pid, status=1)
    assert found["socket"].startswith("problem") and "TRACED_SOCKET" in found["socket"]
    assert found["library"].startswith("ok") and "no daemon" in found["process"]


def test_a_listener_that_hangs_up():
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
        listener.bind(os.environ["TRACED_SOCKET"])
        listener.listen()
        threading.Thread(target=lambda: listener.accept()[0].close(), daemon=True).start()
        assert "no proper answer" in doctor(status=1)["socket"]


def test_warnings_leave_the_status_alone(start_daemon):
    start_daemon("--loop", "epoll", "--max-sessions", 1)
    ctl("start", "only", "--all")
    os.chmod(os.environ["TRACED_SOCKET"], 0o600)
    found = doctor()
    assert found["io_uring"].startswith("warning") and "epoll" in found["io_uring"]
    assert found["limits"].startswith("warning: you use 1 of the 1 that --max-sessions allows")
    assert found["permissions"].startswith("warning: the socket's mode is 0600")


@pytest.mark.parametrize("link", ["shared", "static"])
def test_a_process_from_its_start_to_a_session(daemon, waiter, link):
    process = waiter(link)
    found = doctor("--pid", process.pid, status=1)
    assert found["library"].startswith("ok") and "has not connected" in found["process"]

    print(file=process.stdin)
    wait_until(lambda: ctl_json("ps")["processes"], "the process to connect")
    assert f"tracedctl attach {process.pid}" in doctor("--pid", process.pid)["process"]

    ctl("start", "watch", "--all")
    assert doctor("--pid", process.pid)["process"].startswith("ok: it is connected, and in the session watch")


@pytest.mark.parametrize("link, cause", [("disabled", "does not have libtraced"), ("optional", "LD_PRELOAD")])
def test_a_process_without_the_library(daemon, waiter, link, cause):
    assert cause in doctor("--pid", waiter(link).pid, status=1)["library"]


def test_a_process_with_another_socket(daemon, waiter, workspace):
    process = waiter(env={**os.environ, "TRACED_SOCKET": f"{workspace}/an other\x1b"})
    assert f"TRACED_SOCKET=$'{workspace}/an other\\033'" in doctor("--pid", process.pid, status=1)["process"]
    assert "\x1b" not in ctl("doctor", "--pid", process.pid, status=1).stdout


def test_a_pid_that_names_nothing(daemon):
    assert "there is no process" in doctor("--pid", 2**31 - 1, status=1)["process"]
    assert "not a process id" in ctl("doctor", "--pid", "nginx", status=2).stderr
