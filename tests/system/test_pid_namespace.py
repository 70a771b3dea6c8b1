"""A pid means the process that has it where tracedctl runs, whatever the daemon calls that process."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from conftest import Puppet
from harness import TIMEOUT, TRACEDCTL, counts, ctl, need, run


class Container:
    """A pid namespace whose second process is a puppet with the given pid."""

    def __init__(self, spawn, puppet, pid):
        script = f'echo {pid - 1} >/proc/sys/kernel/ns_last_pid; "$0"; exec sleep infinity'
        self.puppet = Puppet(spawn(need("unshare"), "--pid", "--fork", "--mount-proc", "--kill-child",
                                   "sh", "-ec", script, puppet)).connected()
        init = Path(f"/proc/{self.puppet.pid}/task/{self.puppet.pid}/children").read_text().strip()
        self.tracedctl = [need("nsenter"), "--target", init, "--pid", "--mount", f"--wd={os.getcwd()}", TRACEDCTL]


@pytest.fixture
def twins(daemon, puppet, spawn, program):
    """A process outside a container, and one of the same number inside."""
    if run(need("unshare"), "--pid", "--fork", "--mount-proc", "sh", "-c", "echo 9 >/proc/sys/kernel/ns_last_pid",
           status=None).returncode != 0:
        pytest.skip("needs the right to make a pid namespace, and to choose a pid in it")
    outside = puppet().connected()
    return outside, Container(spawn, program("puppet.c"), outside.pid)


def test_a_session_records_the_process_in_the_container(twins):
    outside, container = twins
    run(*container.tracedctl, "start", "s", "--pid", outside.pid)
    outside("scopes outside 1")
    container.puppet.recording()("scopes inside 1")
    assert counts("s") == {"inside": 1}


def test_a_pid_that_only_the_host_has_is_refused(twins, daemon):
    assert "in this container" in run(*twins[1].tracedctl, "attach", daemon.pid, status=1).stderr


def test_doctor_examines_the_process_in_the_container(twins):
    outside, container = twins
    ctl("start", "s", "--pid", outside.pid)
    assert "no session records it" in run(*container.tracedctl, "doctor", "--pid", outside.pid).stdout


def test_top_ends_with_the_process_in_the_container(twins, spawn):
    outside, container = twins
    top = spawn(*container.tracedctl, "top", "--pid", outside.pid, "--once", "-d", "1h", "--json",
                stderr=subprocess.DEVNULL)
    container.puppet.recording()("scopes inside 1")
    container.puppet.process.stdin.close()
    assert top.wait(TIMEOUT) == 0
    assert [row["name"] for row in json.load(top.stdout)["spans"]] == ["inside"]
