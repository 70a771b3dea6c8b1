"""Whatever a program lacks or overdoes, it runs on within bounded memory, and can ask why it is not traced."""

import os
import re
from pathlib import Path

import pytest

from cgroups import memory_cgroup
from conftest import Puppet
from guest import emitted, guest, native, stopped, unsanitized  # noqa: F401
from harness import TIMEOUT, counts, ctl, info, run, spans

EMULATED = native("limits and filters apply to the emulator")


@pytest.fixture
def play(guest):  # noqa: F811
    return guest("guest_limits.c")


def output(*command, options=()):
    return ctl("record", *options, "--", *command).stdout


@EMULATED
@unsanitized("needs descriptors and address space of its own")
@pytest.mark.parametrize("limit, value, reason", [
    ("NOFILE", 3, "RLIMIT_NOFILE"), ("NOFILE", 4, "RLIMIT_NOFILE"), ("NOFILE", 5, None),
    ("FSIZE", 0, "RLIMIT_FSIZE"), ("FSIZE", 100_000, "RLIMIT_FSIZE"), ("FSIZE", 300_000, None),
    ("AS", 0, "RLIMIT_AS"), ("AS", 100_000, "RLIMIT_AS"), ("AS", 2_000_000, None)])
def test_under_a_low_limit(play, limit, value, reason):
    status = output(*play, "limit", limit, value)
    if reason:
        assert status.startswith("not recording") and reason in status
    else:
        assert status.startswith("recording") and emitted("capture.traced") == 100_000
        assert counts("capture.traced").keys() == {"work"}


@EMULATED
@unsanitized("ignores mlockall")
def test_rings_take_none_of_the_programs_locked_memory(play, daemon):
    ctl("start", "s", "--all")
    assert run(*play, "mlockall").stdout.startswith("recording")
    assert counts("s") == {"work": 50_000}


@EMULATED
@unsanitized("ignores mlockall")
@pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
def test_memory_may_be_locked_after_tracing_has_begun(play):
    assert int(output(*play, "mlockall-later")) < 256
    assert counts("capture.traced") == {"work": 550_000}


@EMULATED
@unsanitized("makes system calls of its own")
def test_under_a_seccomp_filter(play):
    statuses = dict(line.split("=") for line in output(*play, "seccomp").splitlines())
    recorded = {call for call, status in statuses.items() if status.startswith("recording")}
    assert counts("capture.traced") == dict.fromkeys(recorded, 10)
    assert recorded >= {"openat", "prctl", "futex", "tgkill", "madvise"} and "sendmsg" not in recorded
    assert {call: status for call, status in statuses.items() if call not in recorded and "seccomp" not in status} == {}


@unsanitized("has its own wrappers")
@pytest.mark.parametrize("n_units", [0, 1, 3])
def test_memory_that_cannot_be_backed(guest, n_units):  # noqa: F811
    Path("overcommit").write_text("2\n")
    status = output(*guest("guest_mocks.c"), "no-memory", "overcommit", n_units * 65536)
    assert status.startswith("recording" if n_units == 3 else "not recording: no memory")
    assert emitted("capture.traced") == (200_000 if n_units else 0)


@EMULATED
@unsanitized("needs memory of its own")
@pytest.mark.parametrize("n_processes, n_threads", [(1, 40), (8, 2)])
def test_a_service_near_its_memory_limit_survives_a_stalled_daemon(play, daemon, n_processes, n_threads):
    ctl("start", "s", "--all")
    with memory_cgroup(64 << 20) as enter, stopped(daemon.pid):
        if not enter:
            pytest.skip("cannot make a memory cgroup here")
        run(*enter, *play, "heavy", 52, n_processes, n_threads, 5000, timeout=TIMEOUT)
    assert emitted("s") == n_processes * n_threads * 5000 * 3
    assert info("s")["events"] > 1000 and "raise its memory limit" in "".join(info("s")["warnings"])


@EMULATED
@unsanitized("has its own wrappers")
@pytest.mark.parametrize("own_max, parent_high, cache, most_mib", [
    ("max", "max", 0, 32), (256 << 20, "max", 0, 1.5), ("max", 256 << 20, 0, 1.5), (256 << 20, "max", 200 << 20, 8)])
def test_rings_keep_within_the_limits_of_cgroup_v2(guest, daemon, own_max, parent_high, cache, most_mib):  # noqa: F811
    """The files are mocks, as the memory controller may belong to cgroup v1. 250 MiB are in use."""
    usage = {"memory.current": 250 << 20, "memory.stat": f"anon 1\nshmem 0\ninactive_file {cache}\nactive_file 0"}
    for folder, files in {"proc/self": {"cgroup": "0::/slice/unit"},
                          "sys/fs/cgroup/slice": {"memory.max": "max", "memory.high": parent_high, **usage},
                          "sys/fs/cgroup/slice/unit": {"memory.max": own_max, "cgroup.procs": 1, **usage}}.items():
        Path(folder).mkdir(parents=True)
        for name, text in files.items():
            Path(folder, name).write_text(f"{text}\n")
    ctl("start", "s", "--all")
    with stopped(daemon.pid):
        shared_kib = int(run(*guest("guest_mocks.c"), "cgroups").stdout)
    assert most_mib / 2 < shared_kib / 1024 < most_mib + 0.2


@unsanitized("has its own wrappers")
def test_a_clock_that_steps_and_no_stable_counter(guest, record):  # noqa: F811
    Path("source").write_text("hpet\n")
    capture = record(*guest("guest_mocks.c"), "clock", "source")
    assert [each["clock"] for each in info(capture)["processes"]] == ["monotonic"]
    assert counts(capture).items() >= {"outer": 1, "stepped": 5}.items()
    assert all(0 <= row["duration_ns"] < 600e9 for row in spans(capture))


@EMULATED
@unsanitized("faults in its shadow memory")
@pytest.mark.parametrize("clock", ["counter", "monotonic"])
def test_a_prepared_thread_makes_no_call_and_takes_no_fault(play, spawn, start_daemon, monkeypatch, clock):
    monkeypatch.setenv("TRACED_CLOCK", clock)
    client = Puppet(spawn(*play, "prepared"))
    assert client("go") == "0", "with no daemon"
    daemon = start_daemon()
    assert client.connected()("go") == "0", "with no session"
    ctl("start", "s", "--all")
    assert client("go") == "0", "at a session's start and each site's first hit"
    assert emitted("s") == 30_000 * 8
    daemon.kill()
    assert client("go", "go") == "0", "with a dead daemon and a full ring"
    start_daemon()
    client.recording()
    info("s")
    assert client("go") == "0", "with a new daemon"
    assert counts("s").keys() >= {"round 2", "round 5"}


@native("ten million names take too long")
@unsanitized("makes ten million names take too long")
def test_ten_million_names_and_huge_strings(play):
    growth_kib = int(output(*play, "names", 10_000_000, options=["--lossless", "--ring-size", "4M"]))
    assert growth_kib < 16 * 1024
    assert emitted("capture.traced") == 10_000_007
    assert [(re.sub("….*…", "…", row["name"]), row["args"]) for row in spans("capture.traced")] == [
        ("x" * 600 + "…" + "x" * 390, {"text": "x" * 4093 + "…"}), ("(too many names)", {}), ("a literal", {})]


@native("a hundred million spans take too long")
@unsanitized("keeps freed memory")
def test_memory_is_flat_while_nothing_records(play, start_daemon):
    assert int(run(*play, "flat").stdout) < 512
    start_daemon()
    assert int(run(*play, "flat", "not recording: connected, but no session covers this process").stdout) < 512
