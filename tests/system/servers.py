"""Real servers that the product talks to, started on loopback."""

import contextlib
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
    subprocess.run([*tmux, "new", "-d", "-x", "200", "-y", "40", command], check=True)
    try:
        deadline = time.monotonic() + 120
        while not accepts(port):
            assert time.monotonic() < deadline, "otel-tui did not start"
            time.sleep(0.05)
        yield f"http://127.0.0.1:{port}", lambda: subprocess.check_output([*tmux, "capture-pane", "-p"], text=True)
    finally:
        subprocess.run([*tmux, "kill-server"], check=False)
