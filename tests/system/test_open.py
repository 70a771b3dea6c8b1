"""tracedctl open, with this test in the browser's place."""

import http.client
import json
import os
import socket
import subprocess
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from harness import TIMEOUT, TRACEDCTL, ctl, perfetto, wait_until
from scripts import scripted

UI = "https://ui.perfetto.dev"


@pytest.fixture(autouse=True)
def no_browser(monkeypatch):
    for name in "BROWSER", "DISPLAY", "WAYLAND_DISPLAY":
        monkeypatch.delenv(name, raising=False)


def request(url, origin, method="GET"):
    parts = urlsplit(url)
    assert parts.hostname == "127.0.0.1"
    connection = http.client.HTTPConnection(parts.netloc, timeout=TIMEOUT)
    connection.request(method, parts.path, headers={"Origin": origin} if origin else {})
    response = connection.getresponse()
    return response.status, response.getheader("Access-Control-Allow-Origin"), response.read()


def test_only_the_ui_gets_the_trace(spawn):
    source = scripted("X short 0 1; X long 10 5000", "my trace?.traced")
    server = spawn(TRACEDCTL, "open", source, "--port", 0, "--filter", "long", stderr=subprocess.PIPE)
    page, url = server.stdout.readline().strip().split("?url=")
    assert page == f"{UI}/#!/"

    with socket.create_connection(("127.0.0.1", urlsplit(url).port)):  # idle, as browsers leave them
        for origin in None, "null", "http://ui.perfetto.dev", f"{UI}.example":
            assert request(url, origin) == (403, None, b"")
        assert request(f"http://{urlsplit(url).netloc}/{urlsplit(url).path.split('/')[-1]}", UI)[0] == 404
        assert request(url, UI, "OPTIONS") == (204, UI, b"")
        status, allowed, body = request(url, UI)
        assert (status, allowed, server.wait(TIMEOUT)) == (200, UI, 0)

    assert "open this address in a browser" in server.stderr.read()
    Path("served.pftrace").write_bytes(body)
    assert perfetto("served.pftrace", "select name, dur from slice") == [{"name": "long", "dur": "4990"}]


def test_the_browser_is_sent_to_a_copy_of_the_ui(spawn):
    browser = Path("browser").resolve()
    browser.write_text('#!/bin/sh\nprintf %s "$1" >visiting && mv visiting visited\n')
    browser.chmod(0o755)
    server = spawn(TRACEDCTL, "open", scripted("X a 0 1"), "--port", 0, "--ui", "http://LOCALHOST:80/ui/", "--json",
                   env={**os.environ, "BROWSER": str(browser)})
    said = json.loads(server.stdout.readline())
    wait_until(Path("visited").exists, "the browser")
    assert Path("visited").read_text() == said["url"] == f"http://LOCALHOST:80/ui/#!/?url={said['trace_url']}"
    assert request(said["trace_url"], UI)[0] == 403
    assert len(request(said["trace_url"], "http://localhost")[2]) == said["bytes"]
    assert server.wait(TIMEOUT) == 0


def test_failures_come_before_any_address():
    source = scripted("X a 0 1")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        busy = ctl("open", source, "--port", taken.getsockname()[1], status=1)
    assert "is in use" in busy.stderr and busy.stdout == ""
    assert ctl("open", "missing.traced", "--port", 0, status=1).stdout == ""
    assert "--ui" in ctl("open", source, "--ui", "file:///ui", status=2).stderr
    assert "--port" in ctl("open", source, "--port", 70000, status=2).stderr
