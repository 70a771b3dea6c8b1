"""Real servers that the product talks to, started on loopback."""

import contextlib
import os
import signal
import socket
import subprocess
import time


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def accepts(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextlib.contextmanager
def otel_tui(folder):
    """Runs otel-tui, which embeds the Collector's OTLP receiver. Gives its URL, and a reader of its screen."""
    tmux, port = ["tmux", "-S", f"{folder}/tmux"], free_port()
    command = f"exec otel-tui --host 127.0.0.1 --http {port} --grpc {free_port()} --disable-internal-metrics"
    pid = int(subprocess.check_output([*tmux, *"new -d -x 200 -y 40 -P -F #{pane_pid}".split(), command]))
    pidfd = os.pidfd_open(pid)
    try:
        deadline = time.monotonic() + 120
        while not accepts(port):
            assert time.monotonic() < deadline, "otel-tui did not start"
            time.sleep(0.05)
        yield f"http://127.0.0.1:{port}", lambda: subprocess.check_output([*tmux, "capture-pane", "-p"], text=True)
    finally:
        # The program outlives its terminal, and tmux ends with its last program.
        with contextlib.suppress(ProcessLookupError):
            signal.pidfd_send_signal(pidfd, signal.SIGKILL)
        os.close(pidfd)
