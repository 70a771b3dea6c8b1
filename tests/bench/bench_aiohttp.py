"""The CPU that an aiohttp server spends on a request, with a scope for each request and with no tracing at all."""

import contextlib
import os
import socket
import subprocess

from measure import BUILD, Daemon, ctl, ctl_json, interleaved, process_cpu_seconds, scaled, scratch, show

from compiler import ROOT, build_option

REQUEST = b"GET /plain HTTP/1.1\r\nHost: localhost\r\n\r\n"
N_CONNECTIONS, N_PASSES, N_SERVERS = 8, 8, 3


class Server:
    def __init__(self, stack: contextlib.ExitStack, *arguments: str) -> None:
        self.process = stack.enter_context(subprocess.Popen(
            [build_option("python"), ROOT / "tests/system/programs/aiohttp_server.py", *arguments],
            stdin=subprocess.PIPE, stdout=subprocess.PIPE,
            env={**os.environ, "PYTHONPATH": f"{BUILD}/libclient/python"}))
        assert self.process.stdout
        address = "127.0.0.1", int(self.process.stdout.readline())
        self.connections = [stack.enter_context(socket.create_connection(address)) for _ in range(N_CONNECTIONS)]

    def serve_batch(self) -> float:
        before = process_cpu_seconds(self.process.pid)
        for _ in range(N_PASSES):
            for connection in self.connections:
                connection.sendall(REQUEST)
            for connection in self.connections:
                while not connection.recv(4096).endswith(b"/plain"):
                    pass
        return process_cpu_seconds(self.process.pid) - before


def main() -> None:
    """Two processes of one program differ by some percent, so each side has several. Short batches share the noise."""
    with scratch() as folder, Daemon(folder), contextlib.ExitStack() as stack:
        ctl("start", "bench", "--all")
        # Across two CPUs, the number of wake-ups for a batch varies more than tracing costs.
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
        servers = {f"{kind} {i}": Server(stack, kind) for i in range(N_SERVERS) for kind in ("bare", "traced")}
        times = interleaved(scaled(200), **{name: server.serve_batch for name, server in servers.items()})
        bare, traced = ([sum(batch) for batch in zip(*(times[f"{kind} {i}"] for i in range(N_SERVERS)))]
                        for kind in ("bare", "traced"))
        assert ctl_json("status", "bench")["lost_events"] == 0
        show("a request with no tracing", [1e6 * each / (N_SERVERS * N_PASSES * N_CONNECTIONS) for each in bare], "us")
        show("with a scope, while recorded: slower by", [100 * (a / b - 1) for a, b in zip(traced, bare)], "%",
             at_most=3)


if __name__ == "__main__":
    main()
