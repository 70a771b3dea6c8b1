"""What the tests of kernel events share. conftest.py registers the fixtures."""

import os
import shlex
import signal
import subprocess
from pathlib import Path

import pytest

from harness import TIMEOUT, TRACEDCTL, ctl, need, run
from readme import blocks


def need_kernel(option):
    report = ctl("doctor", status=None).stdout
    if f"you cannot use {option}" in report:
        pytest.skip(f"the kernel refuses {option}; see tracedctl doctor")


@pytest.fixture
def probes():
    need_kernel("--probe")


@pytest.fixture
def perf():
    need_kernel("--sched")


@pytest.fixture
def without_links(program):
    """A wrapper under which tracedctl finds what it would on an older kernel."""
    return [program("forbid_io_uring.c", "-DFORBIDDEN=SYS_bpf")]


@pytest.fixture
def unshare():
    command = [need("unshare"), "--mount", "--pid", "--fork", "--kill-child"]
    if run(*command, "true", status=None).returncode:
        pytest.skip("namespaces are forbidden")
    if "overlay" not in Path("/proc/filesystems").read_text():
        pytest.skip("the kernel has no overlayfs")
    return command


class Target:
    def __init__(self, process):
        self.process, self.pid = process, process.pid
        self("add 0")

    def __call__(self, command):
        self.process.stdin.write(command + "\n")
        return int(self.process.stdout.readline())

    def code(self):
        """Its program's instructions as they are in memory, where a probe is a breakpoint."""
        line = next(line for line in Path(f"/proc/{self.pid}/maps").read_text().splitlines() if " r-xp " in line)
        start, end = (int(address, 16) for address in line.split()[0].split("-"))
        with open(f"/proc/{self.pid}/mem", "rb", buffering=0) as memory:
            return os.pread(memory.fileno(), end - start, start)


class Attachment:
    """A running `attach`. As a context manager it stops and saves on the way out."""

    def __init__(self, process):
        self.process, self.said = process, ""
        while "Ctrl-C" not in self.said:
            line = process.stderr.readline()
            assert line, self.said
            self.said += line

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.send_signal(signal.SIGINT)
        self.said += self.process.stderr.read()
        assert self.process.wait(TIMEOUT) == 0, self.said


@pytest.fixture
def attach(spawn):
    def start(*arguments, wrapper=()):
        return Attachment(spawn(*wrapper, TRACEDCTL, "attach", *arguments, stderr=subprocess.PIPE))

    return start


def run_as_written(attach, heading, page, pid, meanwhile):
    """Runs a section of the manual on our own process. Its attach lasts for `meanwhile`, and not for its --duration."""
    first, *rest = [shlex.split(line)[1:] for line in blocks(heading, page)["sh"].splitlines()]
    assert (first[0], first[-2]) == ("attach", "--duration")
    with attach(pid, *first[2:-2]):
        meanwhile()
    return "".join(ctl(*command).stdout for command in rest)


def folded(source):
    return ctl("export", source, "--format", "folded", "-o", "-").stdout
