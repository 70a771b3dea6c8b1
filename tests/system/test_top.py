"""tracedctl top: its output for scripts, and its screen in tmux."""

import json
import re
import shlex

import pytest

from harness import TRACEDCTL, counts, ctl, ctl_json, need, run, wait_until


def count_lines(process, wanted):
    """Sums the counts of JSON lines by name until they reach `wanted`."""
    seen = {}
    while sum(seen.values()) < wanted:
        for row in json.loads(process.stdout.readline())["spans"]:
            seen[row["name"]] = seen.get(row["name"], 0) + row["count"]
    return seen


def test_json_lines_count_every_span_in_bounded_rows(daemon, puppet, spawn):
    program = puppet().connected()
    top = spawn(TRACEDCTL, "top", "--pid", program.pid, "--json", "--interval", "100ms", "--max-rows", "2")
    program.recording()("scopes a 1000", "scopes b 10", "begin outer", "scopes c 5", "end")
    seen = count_lines(top, 1016)
    assert (seen["a"], seen["b"], sum(seen.values())) == (1000, 10, 1016) and seen["(other names)"] > 0
    program.finish()
    assert top.wait() == 0


def test_once_has_figures_and_the_worst_tree(daemon, puppet, spawn):
    program = puppet().connected()
    top = spawn(TRACEDCTL, "top", "-p", program.pid, "--once", "-d", "100s", "--json", "--by=thread", "--sort=name")
    program.recording()("nest x 50")
    program.finish()
    rows = json.load(top.stdout)["spans"]
    assert [(row["name"], row["count"], row["tid"]) for row in rows] == [
        (name, 50, program.pid) for name in ("parse", "query", "send")]
    query = rows[1]
    assert 0 < query["p50_ns"] <= query["p99_ns"] <= query["max_ns"] == query["worst"]["duration_ns"]
    assert [(span["name"], span["depth"]) for span in query["worst"]["spans"]] == [
        ("query", 0), ("send", 1), ("parse", 2)]


def test_a_pipe_is_refused_with_the_remedy():
    assert "--once" in ctl("top", status=2).stderr


class Tmux:
    def __init__(self, socket):
        self.socket = socket

    def __call__(self, *words, **options):
        return run(need("tmux"), "-S", self.socket, "-f", "/dev/null", *words, **options).stdout

    def until(self, pattern):
        return wait_until(lambda: re.search(pattern, self("capture-pane", "-p")), f"'{pattern}' on the screen")

    def press(self, *keys, then):
        self("send-keys", *keys)
        return self.until(then)


@pytest.fixture
def tmux(workspace):
    server = Tmux(workspace / "tmux")
    yield server
    server("kill-server", status=None)


def test_the_screen(daemon, puppet, tmux):
    program = puppet().connected()
    command = f"{shlex.quote(str(TRACEDCTL))} top --interval 100ms; echo left $?; cat"
    tmux("new-session", "-d", "-x", 100, "-y", 20, command)
    program.recording()("nest x 20", "scopes zebra 500")
    tmux.until(r"name +rate/s +p50 +p99 +max +self +load +lost +worst\n(.*\n)*zebra")

    tmux.press("c", *"<<<<", then=r"sorted by rate, all.*\n.*\nzebra")
    tmux.press("<", then=r"parse.*\nquery.*\nsend.*\nzebra")
    tmux.press("Down", "Enter", then=r"Worst 'query'.*\n.*\nquery.*\n  send.*\n    parse")
    tmux.press("q", "/", "ZEB", "Enter", then=r"matching ZEB\n.*\nzebra.*\n\n")
    tmux.press("/", "Enter", then=r"parse.*\nquery")

    tmux("resize-window", "-x", 44, "-y", 6)
    tmux.until(r"^.*\n.*\nname +rate/s(?!.*load).*\n.*\n.*\nq quit")
    tmux("resize-window", "-x", 2, "-y", 2)
    tmux("resize-window", "-x", 120, "-y", 30)
    tmux.until(r"load +lost +worst\n(.*\n){26}q quit")

    source = tmux.press("s", then=r"Saved the snapshot (\S+@1)")[1]
    tmux.press("g", "g", then="by process")
    program("scopes late 1")
    tmux.until(rf"late +puppet \({program.pid}\)")
    tmux.press("q", then="left 0")
    assert counts(source)["zebra"] == 500
    wait_until(lambda: ctl_json("list")["sessions"] == [], "its session to go")
