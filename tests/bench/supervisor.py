"""Stands in for systemd, so that a benchmark can kill a daemon: it holds the socket and the descriptor store."""

import fcntl
import os
import socket
import subprocess
import threading
from pathlib import Path

from measure import TRACEDCTL

# Each descriptor moves to its place without overwriting one that has yet to move.
FIRST_KEPT_FD = 500


class Supervisor:
    """Runs a daemon on the socket and the folders `state` and `etc` in `folder`. Its log is `daemon.log` there."""

    def __init__(self, folder):
        self.folder, self.stored, self.lock, self.ready = folder, [], threading.Lock(), threading.Event()
        os.environ["TRACED_SOCKET"] = str(folder / "socket")
        with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, 1)
            listener.bind(os.environ["TRACED_SOCKET"])
            listener.listen(512)
            self.store("socket", listener.fileno())
        self.notifications = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self.notifications.bind(str(folder / "notify"))
        threading.Thread(target=self.listen, daemon=True).start()
        self.start()

    def store(self, name, fd):
        if not any(os.path.sameopenfile(fd, kept) for _, kept in self.stored):
            self.stored.append((name, fcntl.fcntl(fd, fcntl.F_DUPFD_CLOEXEC, FIRST_KEPT_FD)))

    def remove(self, name):
        for entry in [entry for entry in self.stored if entry[0] == name]:
            self.stored.remove(entry)
            os.close(entry[1])

    def listen(self):
        while True:
            text, fds, _, _ = socket.recv_fds(self.notifications, 4096, 16)
            fields = dict(line.split("=", 1) for line in text.decode().splitlines())
            with self.lock:
                if "FDSTOREREMOVE" in fields:
                    self.remove(fields["FDNAME"])
                for fd in fds:
                    if "FDSTORE" in fields:
                        self.store(fields.get("FDNAME", "stored"), fd)
                    os.close(fd)
            if "READY" in fields:
                self.ready.set()

    def start(self):
        self.ready.clear()
        with self.lock, (self.folder / "daemon.log").open("a") as log:
            names, fds = zip(*self.stored)
            moves = " ".join(f"{3 + n}<&{fd}-" for n, fd in enumerate(fds))
            environment = {**os.environ, "NOTIFY_SOCKET": str(self.folder / "notify"), "LISTEN_FDS": str(len(fds)),
                           "LISTEN_FDNAMES": ":".join(names)}
            self.process = subprocess.Popen(
                ["bash", "-c", f'LISTEN_PID=$$ exec "$@" {moves}', "-", TRACEDCTL, "daemon", "--state-dir",
                 self.folder / "state", "--config-dir", self.folder / "etc"], env=environment, pass_fds=fds, stderr=log)
        self.proc = Path(f"/proc/{self.process.pid}")
        assert self.ready.wait(60), "the daemon did not start"

    def kill_and_restart(self):
        self.process.kill()
        self.process.wait()
        # The listener takes the dead daemon's last messages before it answers this one.
        self.ready.clear()
        self.notifications.sendto(b"READY=1", str(self.folder / "notify"))
        self.ready.wait()
        self.start()

    def stop(self):
        self.process.terminate()
        return self.process.wait()
