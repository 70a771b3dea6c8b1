"""A pid namespace, inside which the recorder of waits can name only the test's own processes."""

import json
import os
from pathlib import Path
from types import SimpleNamespace

import pytest

from harness import BUILD, TRACEDCTL, run

NO_TAIL_CALLS = "-fno-optimize-sibling-calls"


class Namespace:
    def __init__(self, spawn):
        if os.geteuid() != 0:
            pytest.skip("a pid namespace and BPF take root")
        self.start_outside = spawn
        holder = spawn("unshare", "--pid", "--fork", "--mount-proc", "--kill-child", "sh", "-c", "echo; read _")
        if holder.stdout.readline() != "\n":
            pytest.skip("the kernel refuses a pid namespace")
        init = Path(f"/proc/{holder.pid}/task/{holder.pid}/children").read_text().strip()
        self.enter = ["nsenter", "--target", init, "--pid", "--mount", f"--wd={os.getcwd()}"]

    def spawn(self, *command, **options):
        """The process's `inner_pid` is its number in the namespace."""
        process = self.start_outside(*self.enter, "sh", "-c", 'echo $$; exec "$@"', "-", *command, **options)
        process.inner_pid = int(process.stdout.readline())
        return process

    def run(self, *command, **options):
        return run(*self.enter, *command, **options)

    def ctl(self, *arguments, **options):
        return self.run(TRACEDCTL, *arguments, **options)

    def start_daemon(self, *options):
        daemon = self.spawn(TRACEDCTL, "daemon", "--state-dir", "state", "--ready-fd", 1, *options)
        assert daemon.stdout.readline() == "ready\n"
        return daemon


def waits(capture="capture.traced"):
    """Each wait of the capture, and each sample, whose reason is "sample"."""
    lines = run(BUILD / "tests" / "unit" / "capture_to_waits", capture).stdout.splitlines()
    return [SimpleNamespace(**{"waker": None, **json.loads(line)}) for line in lines]


def longest(rows, function):
    """The longest wait under a function."""
    found = [row for row in rows if row.reason != "sample" and function in row.stack.split(";")]
    assert found, "\n".join(str(row) for row in rows if row.stack)
    return max(found, key=lambda row: row.length_ns)
