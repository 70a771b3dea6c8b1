"""The Python module, python -m traced and record --python."""

import os
import shutil
import textwrap
from pathlib import Path

import pytest

from compiler import build_option
from harness import (BUILD, chrome_events, counts, ctl, info, need, paths, run, sanitizers, source_lines, spans,
                     wait_until)
from viewer import View

FOLDER = BUILD / "libclient/python"
PYTHON = build_option("python")
pytestmark = [
    pytest.mark.skipif(not list(FOLDER.glob("traced/_native*.so")), reason="the Python module was not built"),
    pytest.mark.skipif(bool(sanitizers()), reason="the interpreter has no sanitizer run-time"),
]


def script(text, name="script.py"):
    Path(name).write_text(textwrap.dedent(text).lstrip())
    return name


@pytest.fixture
def importable(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(FOLDER))


@pytest.fixture
def by_hand(record, importable):
    return lambda text: record(PYTHON, script(text))


@pytest.fixture
def automatic(record):
    return lambda text, *options: record(PYTHON, script(text), options=["--python", *options])


def test_scopes_arguments_counters_and_ticks(by_hand):
    capture = by_hand("""
        import traced

        class Shop:
            @traced.function
            def sell(self, n):
                "Sells."
                traced.counter_add("sold", n)
                return n and self.sell(n - 1)

        @traced.scope("failing", category="db", table="users")
        def fail():
            raise KeyError

        assert Shop.sell.__doc__ == "Sells."
        with traced.tick("frame", 16.6), traced.scope("outer", yes=True, n=-3, x=0.5, text="é\\udc80", huge=2**70):
            Shop().sell(2)
            try:
                fail()
            except KeyError:
                traced.arg("caught", [1, None])
            traced.mark("moment")
            traced.counter_set("level", 1.5)
        """)
    found = {span["path"]: span for span in spans(capture)}
    assert set(found) == {"frame", "frame/outer", "frame/outer/failing",
                          *("frame/outer" + "/Shop.sell" * n for n in (1, 2, 3))}
    assert found["frame/outer"]["args"] == {
        "yes": True, "n": -3, "x": 0.5, "text": "é\\udc80", "huge": str(2**70), "caught": "[1, None]"}
    failing = found["frame/outer/failing"]
    assert (failing["category"], failing["args"]) == ("db", {"table": "users"})
    events = chrome_events(capture)
    last_values = {event["name"]: [*event["args"].values()] for event in events if event["ph"] == "C"}
    assert last_values == {"sold": [3], "level": [1.5]}
    assert "moment" in {event["name"] for event in events if event["ph"] in "iI"}


def test_wrong_arguments_raise_while_nothing_records(importable):
    run(PYTHON, script("""
        import traced
        assert not traced.enabled()
        for call in (lambda: traced.scope(1), lambda: traced.scope(print), lambda: traced.function("name"),
                     lambda: traced.counter_set("n", "one"), lambda: traced.tick("t", -1), lambda: traced.mark(b"m"),
                     lambda: traced.scope("s", category=1), lambda: traced.flow_in(None)):
            try:
                call()
            except (TypeError, ValueError):
                continue
            raise SystemExit(f"accepted line {call.__code__.co_firstlineno}")
        """))


def test_every_call_is_traced_through_generators_exceptions_and_collections(automatic):
    capture = automatic("""
        import gc, json

        def numbers():
            yield len("a")
            yield 2

        def fails():
            [].pop()

        def main():
            for _ in numbers():
                pass
            try:
                fails()
            except IndexError:
                json.dumps(1)
            gc.collect()

        gc.disable()
        main()
        """)
    calls = {path.removeprefix("<module>/main/"): n for path, n in paths(capture).items()}
    expected = {"numbers": 3, "numbers/len": 1, "fails/list.pop": 1, "gc.collect/gc (generation 2)": 1,
                "json.dumps/json.encoder.JSONEncoder.encode": 1}
    assert {path: calls.get(path) for path in expected} == expected
    assert info(capture)["incomplete_spans"] == 0
    assert source_lines(capture)["fails"] == (os.path.abspath("script.py"), 7)


def test_threads_and_children_are_traced(automatic):
    found = spans(automatic("""
        import _thread, multiprocessing, subprocess, sys, threading

        def work(done=lambda: None):
            done()

        if sys.argv[1:] == ["child"]:
            work()
        elif __name__ == "__main__":
            for start in (threading.Thread, *(multiprocessing.get_context(way).Process for way in ("fork", "spawn"))):
                task = start(target=work)
                task.start()
                task.join()
            subprocess.run([sys.executable, __file__, "child"], check=True)
            finished = threading.Event()
            _thread.start_new_thread(work, (finished.set,))
            finished.wait()
        """, "--filter", "work"))
    works = [span for span in found if span["name"] == "work"]
    assert (len(works), len({span["tid"] for span in works}), len({span["pid"] for span in works})) == (5, 5, 4)


def test_switching_in_mid_stack_keeps_the_tree_balanced(by_hand):
    capture = by_hand("""
        import gc, traced

        def switch(on):
            traced.trace_calls(on)

        def leaf():
            pass

        def stops():
            with traced.scope("inner"):
                switch(False)
                leaf()

        gc.disable()
        for _ in range(2):
            with traced.scope("outer"):
                switch(True)
                leaf()
                stops()
                with traced.scope("after"):
                    leaf()
        """)
    assert paths(capture) == {path: 2 for path in (
        "outer", "outer/leaf", "outer/stops", "outer/stops/inner", "outer/stops/inner/switch",
        "outer/after")}


def test_calls_survive_an_exit_without_clean_up(automatic):
    found = spans(automatic("import os\ndef done(): pass\ndone(), done(), done()\nos._exit(0)"))
    assert [span["incomplete"] for span in found if span["name"] == "done"] == [False] * 3
    assert [span["incomplete"] for span in found if span["name"] == "posix._exit"] == [True]


def test_the_program_sees_its_own_path_and_sitecustomize(monkeypatch):
    os.mkdir("own")
    script("print('customized')", "own/sitecustomize.py")
    monkeypatch.setenv("PYTHONPATH", "own")
    command = [PYTHON, script("import sys\nprint(sys.path, sys.argv, sys.getprofile())\nraise KeyError('x')"), "-v"]
    plain, traced = run(*command, status=1), ctl("record", "--python", "--", *command, status=1)
    assert traced.stdout == plain.stdout and "customized" in plain.stdout
    assert plain.stderr in traced.stderr


def test_python_m_traced_records_a_script(importable):
    name = script("import sys\ndef work(): print(sys.argv, __debug__)\nwork()\nsys.exit(4)")
    assert run(PYTHON, "-O", "-m", "traced", name, "-o", status=4).stdout == "['script.py', '-o'] False\n"
    assert counts("capture.traced")["work"] == 1
    run(PYTHON, "-m", "traced", "-o", "other.traced", "-c", "divmod(1, 1)")
    assert counts("other.traced")["divmod"] == 1
    assert "name a script" in run(PYTHON, "-m", "traced", status=2).stderr


def test_a_running_service_joins_one_session_after_another(importable, daemon, spawn):
    service = spawn(PYTHON, "-u", script("""
        import sys, traced

        def handle():
            pass

        for line in sys.stdin:
            handle()
            print(traced.status())
        """), env={**os.environ, "TRACED_PYTHON": "1"})

    def request():
        print(file=service.stdin)
        return service.stdout.readline()

    for session in ("first", "second"):
        wait_until(lambda: "no session" in request(), "the end of recording")
        ctl("start", session, "--pid", service.pid)
        wait_until(lambda: request() and "handle" in counts(session), "the hook")
        ctl("stop", session)
        assert paths(session)["handle"] >= 1


def test_perfetto_shows_sqlite_calls_and_their_arguments_under_a_python_function(automatic):
    script("""
        typedef struct sqlite3 sqlite3;
        typedef struct sqlite3_stmt sqlite3_stmt;
        int sqlite3_prepare_v2(sqlite3 *db, const char *sql, int size, sqlite3_stmt **statement, const char **tail);
        int sqlite3_bind_int64(sqlite3_stmt *statement, int position, long long value);
        """, "sqlite.h")
    capture = automatic("""
        import sqlite3

        def find(db, n):
            return db.execute("select ? + 1", (n,)).fetchall()

        assert find(sqlite3.connect(":memory:"), 41) == [(42,)]
        """, "--calls", "libsqlite3", "--prototypes", "sqlite.h")
    ctl("export", capture, "-o", "tree.pftrace")
    view = View("tree.pftrace")
    prepare, bind = view.only("sqlite3_prepare_v2"), view.only("sqlite3_bind_int64")
    assert (prepare.args["sql"], bind.args["value"], bind.args["result"]) == ("select ? + 1", 41, 0)
    assert prepare.parent is bind.parent is view.only("sqlite3.Connection.execute")
    assert prepare.parent.parent is view.only("find")
    assert not view.errors


def test_the_module_adds_no_library_calls_of_its_own(automatic):
    capture = automatic("def first(): pass\ndef outer(): first()\nouter()", "--calls", "libc")
    assert info(capture)["lost_events"] == 0


def test_an_unfit_interpreter_is_told_so_and_runs_untraced():
    shutil.copytree(FOLDER, "other", ignore=shutil.ignore_patterns("*.p", "__pycache__"))
    package = Path("other/traced/__init__.py")
    package.write_text(package.read_text().replace('"3.', '"4.').replace("CPython 3.", "CPython 4."))
    result = run(PYTHON, "-c", "print('ran')", env={**os.environ, "PYTHONPATH": "other", "TRACED_PYTHON": "1"})
    assert result.stdout == "ran\n"
    assert "built for CPython 4." in result.stderr and "-Dpython=" in result.stderr


@pytest.mark.parametrize("raised", ["SystemExit", "KeyboardInterrupt", "TimeoutError"])
def test_what_a_signal_handler_raises_during_a_repr_reaches_the_program(by_hand, raised):
    capture = by_hand(f"""
        import os, signal, traced

        def handle(*_):
            raise {raised}

        class Order:
            def __repr__(self):
                os.kill(os.getpid(), signal.SIGTERM)
                return str(list(range(3)))

        class Broken:
            def __repr__(self):
                raise TimeoutError

        signal.signal(signal.SIGTERM, handle)
        with traced.scope("outer", broken=Broken()):
            for record in lambda: traced.arg("order", Order()), traced.scope("inner", order=Order()).__enter__:
                try:
                    record()
                except {raised}:
                    with traced.scope("caught"):
                        pass
        """)
    assert paths(capture) == {"outer": 1, "outer/inner": 1, "outer/caught": 2}
    assert spans(capture)[0]["args"] == {"broken": "<Broken>"}


def test_the_programs_own_profilers_and_tracing_share_a_thread(automatic):
    capture = automatic("""
        import cProfile, pstats, sys, threading

        def during(): pass
        def after(): pass

        def profile():
            with cProfile.Profile() as profiler:
                during()
            after()
            assert any(key[2] == "during" for key in pstats.Stats(profiler).stats)

        def watch(frame, event, argument):
            seen.append(frame.f_code.co_name)

        seen = []
        profile()
        thread = threading.Thread(target=profile)
        thread.start()
        thread.join()
        sys.setprofile(watch)
        assert sys.getprofile() is watch
        during()
        sys.setprofile(None); after()
        assert "during" in seen and "after" not in seen and sys.gettrace() is None
        """)
    found = paths(capture)
    assert [found[f"<module>/{path}"] for path in ("profile/during", "profile/after", "during", "after")] == [1] * 4
    assert (counts(capture)["after"], info(capture)["warnings"]) == (3, [])


@pytest.mark.parametrize("options", [[], ["--python"]], ids=["by hand", "automatic"])
def test_threads_have_pythons_names(record, importable, options):
    capture = record(PYTHON, script("""
        import threading, traced

        def job(new_name):
            with traced.scope("work"):
                threading.current_thread().name = new_name or threading.current_thread().name

        for name, new_name in ("a-long-name-for-thread-1", None), ("a-long-name-for-thread-2", None), ("old", "new"):
            thread = threading.Thread(target=job, name=name, args=[new_name])
            thread.start()
            thread.join()
        """), options=options)
    for name in "a-long-name-for-thread-1", "a-long-name-for-thread-2", "new":
        assert counts(capture, "--thread", name)["work"] == 1


def test_a_thread_that_c_code_starts_is_traced(automatic):
    capture = automatic("""
        import ctypes

        @ctypes.CFUNCTYPE(None, ctypes.c_void_p)
        def from_c(_): pass

        libc, thread = ctypes.CDLL(None), ctypes.c_ulong()
        reference = ctypes.byref(thread)
        libc.pthread_create(reference, None, from_c, None)
        libc.pthread_join(thread, None)
        """)
    assert paths(capture)["from_c"] == 1


@pytest.mark.parametrize("options", [["-I"], ["-uS"], ["-X", "dev", "-E"]], ids=" ".join)
def test_options_that_skip_the_start_up_file_are_named(options):
    Path("tool").write_text(f"#!/bin/sh\n{PYTHON} {' '.join(options)} -c pass\n{PYTHON} -c pass -I\n")
    os.chmod("tool", 0o755)
    assert "-I, -E and -S" in ctl("record", "--python", "--", "./tool").stderr
    assert len(info("capture.traced")["warnings"]) == 1


def test_a_replaced_pythonpath_and_a_subinterpreter_are_named(automatic):
    capture = automatic("""
        import os, subprocess, sys, _testcapi
        subprocess.run([sys.executable, "-c", "pass"], env={**os.environ, "PYTHONPATH": "src"}, check=True)
        assert _testcapi.run_in_subinterp("pass") == 0
        """)
    first, second = info(capture)["warnings"]
    assert "another PYTHONPATH" in first and "subinterpreter" in second


def test_a_virtual_environment_is_traced(record):
    run(PYTHON, "-m", "venv", "--without-pip", "venv")
    capture = record("venv/bin/python", script("def job(): pass\njob()"), options=["--python"])
    assert (counts(capture)["job"], info(capture)["warnings"]) == (1, [])


def test_the_stubs_describe_the_module(importable):
    need("mypy")
    run(PYTHON, "-m", "mypy.stubtest", "traced._native", env={**os.environ, "MYPYPATH": str(FOLDER)})
