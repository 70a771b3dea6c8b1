"""A FUSE file system with one file. It answers this process, and leaves the writes and closes of others waiting."""

import contextlib
import errno
import os
import select
import struct
import threading
from pathlib import Path

import pytest

from harness import run

LOOKUP, FORGET, GETATTR, OPEN, WRITE, FLUSH, INIT, INTERRUPT, BATCH_FORGET = 1, 2, 3, 14, 16, 25, 26, 36, 42
ATTRIBUTES = struct.pack("<6Q10I", 2, 0, 0, 0, 0, 0, 0, 0, 0, 0o100666, 1, 0, 0, 0, 4096, 0)
ANSWERS = {
    INIT: struct.pack("<4I2HI", 7, 31, 0, 0, 16, 12, 4096).ljust(64, b"\0"),
    LOOKUP: struct.pack("<4Q2I", 2, 0, 3600, 3600, 0, 0) + ATTRIBUTES,
    GETATTR: struct.pack("<Q2I", 3600, 0, 0) + ATTRIBUTES,
    OPEN: bytes(16),
    FLUSH: b"",
}


def serve(device, stop, n_waiting):
    while stop not in select.select([device, stop], [], [])[0]:
        _, operation, unique, _, _, _, tid = struct.unpack_from("<2I2Q3I", os.read(device, 1 << 17))
        if operation in (WRITE, FLUSH) and not Path(f"/proc/self/task/{tid}").exists():
            n_waiting.release()
        elif operation not in (FORGET, BATCH_FORGET, INTERRUPT):
            body, error = ANSWERS.get(operation, b""), 0 if operation in ANSWERS else -errno.ENOSYS
            os.write(device, struct.pack("<IiQ", 16 + len(body), error, unique) + body)


@contextlib.contextmanager
def mute_disk():
    """Gives the file's path, and a semaphore that counts unanswered requests. Leaving fails them all.

    A child of this process would hang too, so the file must be closed before one is started.
    """
    folder = Path("mute").resolve()
    folder.mkdir()
    if not os.access("/dev/fuse", os.R_OK | os.W_OK):
        pytest.skip("needs /dev/fuse")
    with open("/dev/fuse", "r+b", buffering=0) as device:
        if run("mount", "-i", "-t", "fuse", "-o", f"fd={device.fileno()},rootmode=40000,user_id=0,group_id=0", "mute",
               folder, pass_fds=[device.fileno()], status=None).returncode != 0:
            pytest.skip("cannot mount a FUSE file system")
        stop, n_waiting = os.eventfd(0), threading.Semaphore(0)
        server = threading.Thread(target=serve, args=(device.fileno(), stop, n_waiting))
        server.start()
        try:
            yield folder / "file", n_waiting
        finally:
            os.eventfd_write(stop, 1)
            server.join()
            device.close()
            run("umount", "--lazy", "--no-canonicalize", folder)
