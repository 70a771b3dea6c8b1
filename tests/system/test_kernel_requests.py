"""KERNEL requests that tracedctl would never make: any user can send them."""

import ctypes
import fcntl
import mmap
import os
import platform
import random
import socket
import struct
import time

import pytest

from harness import ctl, info, wait_until
from raw_protocol import Connection, field, request, usage, varint

KERNEL = 16
BUFFER_SIZE = 1 << 16
DATA_HEAD = 1024
IP, TID, TIME, ADDR, CALLCHAIN, ID, CPU, PERIOD = 1, 2, 4, 8, 32, 64, 128, 256


def message(number, *fields):
    body = b"".join(fields)
    return varint(number << 3 | 2) + varint(len(body)) + body


def buffer(size=BUFFER_SIZE):
    return message(2, field(1, size), field(2, 0))


def event(*more, buffer=0):
    return message(3, field(1, 1), field(2, buffer), *more)


def plan(*parts):
    thread = message(2, field(1, os.getpid()), field(2, 1), field(3, "test"))
    return field(1, "test") + message(4, message(1, field(1, 0), field(2, os.getpid())), thread) + b"".join(parts)


@pytest.fixture
def clock():
    """clock(sample_type) opens a perf event that samples this thread."""
    opened = []

    def open_event(sample_type=TID | TIME | ID):
        exclude_kernel_and_hypervisor = 3 << 5
        attributes = struct.pack("IIQQQQQ", 1, 64, 0, 50_000, sample_type, 0, exclude_kernel_and_hypervisor)
        number = {"x86_64": 298, "aarch64": 241}[platform.machine()]
        fd = ctypes.CDLL(None).syscall(number, attributes.ljust(64, b"\0"), 0, -1, -1, ctypes.c_ulong(8))
        if fd < 0:
            pytest.skip("the kernel refuses perf events")
        opened.append(fd)
        return fd

    yield open_event
    for fd in opened:
        os.close(fd)


def hand_over(packed, fds, seals=fcntl.F_SEAL_SHRINK | fcntl.F_SEAL_GROW, sampler=None):
    """Returns the refusal, or None."""
    sender, queue = socket.socketpair(type=socket.SOCK_SEQPACKET)
    file = open(os.memfd_create("plan", os.MFD_ALLOW_SEALING), "wb", buffering=0)
    with sender, queue, file, Connection() as connection:
        file.write(packed)
        fcntl.fcntl(file, fcntl.F_ADD_SEALS, seals)
        socket.send_fds(sender, [b"."], fds)
        passed = [file.fileno(), queue.fileno(), *([sampler.fileno()] if sampler else [])]
        return connection.ask(request(KERNEL, "s"), passed).refusal()


def all_is_returned():
    ctl("delete", "s")
    return wait_until(lambda: not usage(), "the quotas to be returned")


def test_bad_plans_and_descriptors_are_refused(start_daemon, clock):
    start_daemon("--max-name-memory", "1M", "--max-perf-events", 1000 + 4 * os.cpu_count())
    ctl("start", "s", "--name", "nothing")
    perf, good, n_buffers = clock(), plan(buffer(), event()), 2 * os.sysconf("SC_NPROCESSORS_CONF") + 1
    with open("file", "wb") as file:
        cases = [
            (b"\xff" * 9, [perf], "malformed"),
            (plan(buffer(), event(buffer=1)), [perf], "malformed"),
            (plan(buffer(), event(field(3, 0))), [perf], "malformed"),
            (good + message(10, field(1, 0), field(2, 0)), [perf], "malformed"),
            (plan((buffer() + event()) * n_buffers), [perf], "malformed"),
            (good + field(99, 0) * 100_000, [perf], "--max-name-memory"),
            (good + field(12, 2 ** 32 - 1), [perf], "--max-perf-events"),
            (plan(buffer(1 << 30), event()), [perf], "impossible size"),
            (plan(buffer(BUFFER_SIZE + 4096), event()), [perf], "impossible size"),
            (good, [], "got 0 of 1"),
            (good, [file.fileno()], "is not the perf event"),
            (good, [perf, perf], "is not the perf event"),
            (good + field(12, 1), [perf, file.fileno()], "is not the perf event"),
        ]
        for packed, fds, cause in cases:
            assert cause in hand_over(packed, fds), packed[:80]
    assert "sealed memfd" in hand_over(good, [perf], seals=0)
    assert hand_over(good, [perf]) is None
    assert "already" in hand_over(good, [perf])
    assert all_is_returned()


def test_records_of_any_layout_and_a_forged_head_do_no_harm(daemon, clock):
    choice = random.Random(1)
    for _ in range(8):
        ctl("start", "s", "--name", "nothing")
        perf = clock(sum(choice.sample([IP, TID, TIME, ADDR, CALLCHAIN, ID, CPU, PERIOD], 5)))
        with mmap.mmap(perf, mmap.PAGESIZE + BUFFER_SIZE) as ring:
            assert hand_over(plan(buffer(), event(), field(6, 1), field(7, 1000)), [perf]) is None
            sum(range(300_000))
            fcntl.ioctl(perf, 0x2401)  # PERF_EVENT_IOC_DISABLE, so that the forged head stays
            for step in (8, 13, BUFFER_SIZE, 1 << 63):
                head = struct.unpack_from("Q", ring, DATA_HEAD)[0]
                struct.pack_into("Q", ring, DATA_HEAD, (head + step) % (1 << 64))
                assert info("s")["warnings"] == []
        assert all_is_returned()


def batch(*frames, mapping=0):
    """One sample of this thread in the function f, and the answer to a request."""
    frame = message(2, field(1, 0), field(2, "f"), field(5, mapping), *(field(number, 0) for number in (4, 6, 7, 8)))
    sample = message(3, field(1, 0), field(2, os.getpid()), field(3, os.getpid()), field(4, time.monotonic_ns()),
                     field(5, 1000), message(6, *map(varint, frames)))
    packed = frame + sample + field(6, 1)
    return struct.pack("I", len(packed)) + packed


def test_a_bad_batch_ends_only_the_samples(daemon, clock):
    cases = [(batch(1), "malformed"), (batch(0, mapping=1), "malformed"), (batch(*[0] * 2000), "malformed"),
             (b"\3\0\0\0\xff\xff\xff", "malformed"), (b"\xff" * 4, "too large"), (batch(0)[:9], "ended early")]
    for data, cause in cases:
        ctl("start", "s", "--name", "nothing")
        ours, theirs = socket.socketpair()
        with ours, theirs:
            assert hand_over(plan(buffer(), event(), field(7, 1000)), [clock(0)], sampler=theirs) is None
            ours.sendall(batch(0, 0) + data)
        wait_until(lambda: cause in ctl("status", "s").stdout, cause)
        assert ctl("export", "s", "--format", "folded", "-o", "-").stdout == "f;f 1000\n"
        assert all_is_returned()
    ctl("start", "s", "--name", "nothing")
    with open("file", "wb") as file:
        assert "not a local stream" in hand_over(plan(buffer(), event()), [clock()], sampler=file)
