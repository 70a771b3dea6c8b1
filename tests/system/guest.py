"""What the tests of the library's good behaviour share. With TRACED_TEST_CROSS they run aarch64 programs."""

import contextlib
import os
import signal
from pathlib import Path

import pytest

from harness import flat, info, sanitizers, wait_until

CROSS = os.environ.get("TRACED_TEST_CROSS")


def native(reason):
    return pytest.mark.skipif(bool(CROSS), reason=f"under qemu-user {reason}")


def unsanitized(reason):
    return pytest.mark.skipif(bool(sanitizers()), reason=f"a sanitizer {reason}")


@pytest.fixture
def guest(program, monkeypatch):
    """guest("name.c", *flags) builds a program, and gives the words that run it."""
    if not CROSS:
        return lambda source, *flags: [program(source, *flags)]

    # The emulated counter is not the one that the daemon reads.
    monkeypatch.setenv("TRACED_CLOCK", "monotonic")
    return lambda source, *flags: [
        "qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", "-U", "LD_PRELOAD",
        program(source, *flags, f"{CROSS}/libclient/libtraced.so", f"-Wl,-rpath,{CROSS}/libclient", link="none",
                compiler="aarch64-linux-gnu-gcc")]


def process_state(pid):
    return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0]


@contextlib.contextmanager
def stopped(pid):
    os.kill(pid, signal.SIGSTOP)
    try:
        wait_until(lambda: process_state(pid) == "T", "the daemon to stop")
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


def emitted(source):
    summary = info(source)
    return summary["events"] + summary["lost_events"]


def failures(source):
    """How many spans of each name failed."""
    return {name: row["failed_count"] for name, row in flat(source).items() if row.get("failed_count")}
