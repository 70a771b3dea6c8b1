"""In real aiohttp and tokio servers under load, each request's tree holds its own awaits and arguments."""

import http.client
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from compiler import LIBRARY
from guest import failures, unsanitized
from harness import BUILD, PROGRAMS, ROOT, TIMEOUT, TRACEDCTL, info, run, spans
from test_python import FOLDER, PYTHON
from test_python_tasks import need_module

N_CONNECTIONS, N_REQUESTS = 16, 320
REGISTRY = Path("/usr/share/cargo/registry")
pytestmark = unsanitized("is absent from Python and Rust")


def aiohttp_server():
    need_module("aiohttp")
    return ["env", f"PYTHONPATH={FOLDER}", PYTHON, PROGRAMS / "aiohttp_server.py"]


def tokio_server():
    """It is built offline, from the distribution's crates, in a folder that later runs reuse."""
    if not all(any(REGISTRY.glob(f"{name}-[0-9]*")) for name in ("tokio", "tracing", "tracing-subscriber")):
        pytest.skip("needs cargo, librust-tokio-dev and librust-tracing-subscriber-dev")
    crate = shutil.copytree(ROOT / "libclient/rust", BUILD / "rust", dirs_exist_ok=True)
    run("/usr/bin/cargo", "build", "--offline", "--quiet", "--example", "server",
        "--config", 'source.crates-io.replace-with="system"', "--config", f'source.system.directory="{REGISTRY}"',
        "--config", "profile.dev.debug=false", cwd=crate, timeout=5 * TIMEOUT,
        env={**os.environ, "CARGO_HOME": str(crate / "home"), "RUSTC": "/usr/bin/rustc",
             "RUSTFLAGS": f"-L {LIBRARY} -C link-arg=-Wl,-rpath,{LIBRARY} -D warnings"})
    return [crate / "target/debug/examples/server"]


def send_requests(port, numbers):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=TIMEOUT)
    for n in numbers:
        connection.request("GET", f"/{n}")
        response = connection.getresponse()
        assert response.read() is not None and response.status == (500 if n == 13 else 200)
    connection.close()


@pytest.mark.parametrize("server", [aiohttp_server, tokio_server])
def test_each_request_has_its_own_tree(spawn, server):
    recorder = spawn(TRACEDCTL, "record", "--", *server())
    port = int(recorder.stdout.readline())
    with ThreadPoolExecutor(N_CONNECTIONS) as pool:
        list(pool.map(lambda first: send_requests(port, range(first, N_REQUESTS, N_CONNECTIONS)), range(N_CONNECTIONS)))
    recorder.communicate(timeout=TIMEOUT)

    rows = spans("capture.traced")
    by_id = {row["span_id"]: row for row in rows}
    trees = {row["span_id"]: [] for row in rows if row["name"] == "request"}
    for row in rows:
        root = row
        while root["name"] != "request" and root["parent_id"]:
            root = by_id[root["parent_id"]]
        if row["args"]:
            trees[root["span_id"]].append((row["name"], row["args"], row["incomplete"]))
    assert sorted(trees.values(), key=lambda tree: tree[0][1]["n"]) == [
        [("request", {"n": n}, False), ("query", {"n": n, "answer": n}, False), ("audit", {"n": n}, False)]
        for n in range(N_REQUESTS)]
    assert all(row["duration_ns"] > row["args"]["n"] % 5 * 0.9e6 for row in rows if row["name"] == "query")
    assert (failures("capture.traced"), info("capture.traced")["warnings"]) == ({"request": 1}, [])
