"""A process is still recorded, with true times, after it changes its root, its environment or its namespaces."""

import os
import shutil
import socket
from pathlib import Path

import pytest

import raw_protocol as raw
from conftest import Puppet
from guest import native, unsanitized
from harness import TRACEDCTL, compile_program, counts, ctl, info, paths, run, spans, wait_until

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
pytestmark = native("the surroundings are the emulator's")
CLOCK_SOURCE = "/sys/devices/system/clocksource/clocksource0/current_clocksource"


def build(body, before="", **options):
    Path("app.c").write_text("#include <stdlib.h>\n#include <sys/wait.h>\n#include <traced.h>\n#include <unistd.h>\n"
                             f"{before}\nint main(void) {{ {body} return 0; }}")
    return compile_program("app.c", "./app", **options).absolute()


def need_unshare(*options):
    if run("unshare", *options, "true", status=None).returncode != 0:
        pytest.skip(f"unshare {options[0]} is forbidden here")
    return ["unshare", *options]


@needs_root
@unsanitized("needs /proc")
@pytest.mark.parametrize("first_event", ['TRACED_MARK("early");', ""])
def test_workers_forked_after_a_chroot(record, first_event):
    Path("jail").mkdir()
    capture = record(build(first_event + """
        if (chroot("jail") || chdir("/") || setuid(65534))
            return 2;
        if (fork() == 0) {
            TRACED_SCOPE("worker");
            _exit(0);
        }
        wait(NULL);"""))
    assert counts(capture) == {"worker": 1}


def test_a_program_that_clears_its_environment(record):
    assert counts(record(build('clearenv(); TRACED_SCOPE("work");'))) == {"work": 1}


@unsanitized("is not ready in a resolver")
def test_a_scope_in_an_ifunc_resolver(record):
    resolver = """static void plain(void) {}
        static void (*choose(void))(void) { TRACED_SCOPE("resolver"); return plain; }
        void chosen(void) __attribute__((ifunc("choose")));"""
    assert paths(record(build('TRACED_SCOPE("main"); chosen();', resolver))) == {"resolver": 1, "main": 1}


@needs_root
@unsanitized("refuses to run set-uid")
def test_record_names_a_set_uid_program_that_it_misses():
    program = build("", before='void never(void); void never(void) { TRACED_MARK("never"); }', link="static")
    shutil.chown(program, 65534)
    program.chmod(0o4755)
    if os.statvfs(program).f_flag & os.ST_NOSUID or "NoNewPrivs:\t1" in Path("/proc/self/status").read_text():
        pytest.skip("set-uid has no effect here")
    assert "set-uid" in ctl("record", "--", "sh", "-c", f"{program}; true").stderr


@needs_root
@pytest.mark.parametrize("clock", ["counter", "monotonic"])
@pytest.mark.parametrize("daemon_s, program_s", [(0, 5000), (5000, 0), (5000, 5000)])
def test_times_are_true_in_a_time_namespace(monkeypatch, clock, daemon_s, program_s):
    monkeypatch.setenv("TRACED_CLOCK", clock)
    shift = need_unshare("--time", "--fork")
    program = build("""TRACED_SCOPE("outer"); usleep(1000);
        traced_begin_at(NULL, "given", traced_now()); usleep(5000); traced_end();""")
    run(*shift, f"--monotonic={daemon_s}", TRACEDCTL, "record", "--", *shift, f"--monotonic={program_s}", program)
    outer, given = spans("capture.traced")
    assert 5e6 < given["duration_ns"] < outer["duration_ns"] < 100e9
    assert outer["start_ns"] < given["start_ns"] < outer["start_ns"] + outer["duration_ns"]


@needs_root
def test_a_running_process_follows_a_change_of_clock_source(program, spawn, monkeypatch):
    """The daemon and the program see a mock of the kernel's file, each in a mount namespace of its own."""
    monkeypatch.delenv("TRACED_CLOCK", raising=False)
    Path("source").write_text("tsc\n" if os.uname().machine == "x86_64" else "arch_sys_counter\n")
    mocked = [*need_unshare("--mount"), "sh", "-ec", f'mount --bind source {CLOCK_SOURCE}; exec "$@"', "sh"]
    spawn(*mocked, TRACEDCTL, "daemon", "--state-dir", "state", "--ready-fd=1").stdout.readline()
    ctl("start", "s", "--all")
    client = Puppet(spawn(*mocked, program("puppet.c"))).recording()
    Path("source").write_text("hpet\n")
    wait_until(lambda: client("scopes work 1") and len(info("s")["processes"]) == 2, "a new arena")
    assert [each["clock"] for each in info("s")["processes"]] == ["counter", "monotonic"]


@unsanitized("mixes badly with unsanitized C++")
def test_a_mix_of_disabled_and_traced_cxx_is_reported():
    Path("work.h").write_text("#include <traced.h>\ninline int work() { TRACED_FUNCTION(); return 0; }\n")
    Path("library.cc").write_text('#include "work.h"\nint library() { return work(); }\n')
    Path("main.cc").write_text('#include "work.h"\nint main() { TRACED_SCOPE("main"); return work(); }\n')
    compile_program("library.cc", "library.o", "-c", link="disabled")
    for others, is_mixed in ([], False), (["library.o"], True):
        said = ctl("record", "--", compile_program("main.cc", "./main", *others).absolute()).stderr
        assert ("TRACED_DISABLE" in said) == is_mixed


def test_the_side_address_takes_no_requests(daemon):
    """It has no permissions, and a container that shares the host's network can reach it."""
    status = os.stat(os.environ["TRACED_SOCKET"])
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as connection:
        connection.connect(f"\0traced/{status.st_dev:016x}{status.st_ino:016x}".ljust(108, "\0"))
        connection.send(raw.request(raw.INFO))
        assert connection.recv(65536) == b""
