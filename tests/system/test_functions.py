"""record --functions, --depth and --min-duration."""

import os
import shutil

import pytest

from harness import BUILD, PROGRAMS, counts, ctl, info, need, paths, run, sanitizers, source_lines, spans, wait_until

pytestmark = pytest.mark.skipif(bool(sanitizers()), reason="a sanitizer's run-time must be the first library loaded")

HOOKS = BUILD / "libclient/preload/functions/libtraced-functions.so"
FLAG = "-finstrument-functions"
BUILDS = [("cc", "-O0"), ("cc", "-O3"), ("clang", "-O2")]
TREE = {
    "main": 1, "main/tree": 1, "main/tree/branch": 1, "main/tree/branch/by hand": 1,
    "main/tree/branch/by hand/leaf": 2, "main/tree/recurse": 1, "main/tree/recurse/recurse": 1,
    "main/tree/recurse/recurse/recurse": 1, "worker": 1, "worker/branch": 1, "worker/branch/by hand": 1,
    "worker/branch/by hand/leaf": 2,
}


@pytest.fixture
def instrumented(program):
    return lambda compiler="cc", level="-O3": program("instrumented.c", FLAG, level, compiler=need(compiler))


@pytest.fixture
def functions(record):
    return lambda *command, options=(), **more: record(*command, options=["--functions", *options], **more)


def plugin(program, inner, *flags):
    return program("instrumented_plugin.c", FLAG, "-shared", "-fPIC", f"-DINNER={inner}", *flags, link="disabled")


def line_of(text, source="instrumented.c"):
    lines = (PROGRAMS / source).read_text().splitlines()
    return str(PROGRAMS / source), next(number for number, line in enumerate(lines, 1) if text in line)


@pytest.mark.parametrize("build", BUILDS)
def test_functions_and_scopes_make_one_tree_with_source_lines(instrumented, functions, build):
    shutil.copy(instrumented(*build), "program")
    capture = functions("./program", "tree")
    os.remove("program")
    assert paths(capture) == TREE
    assert info(capture)["incomplete_spans"] == 0
    assert source_lines(capture)["recurse"] == line_of("int recurse(")


@pytest.mark.parametrize("build", BUILDS)
def test_calls_after_a_longjmp_are_not_children_of_the_skipped_ones(instrumented, functions, build):
    found = spans(functions(instrumented(*build), "jumps"))
    skipped = ["main/jumps/dive", "main/jumps/dive/dive", "main/jumps/dive/dive/jump"]
    assert sorted(span["path"] for span in found if span["incomplete"]) == sorted(skipped * 3)
    assert {span["path"] for span in found if not span["incomplete"]} == {
        "main", "main/jumps", "main/jumps/large_frame"}


@pytest.mark.parametrize("compiler, level", [("c++", "-O0"), ("c++", "-O3"), ("clang++", "-O2")])
def test_exceptions_keep_output_status_and_balance(program, compiler, level):
    thrower = program("instrumented_throw.cc", FLAG, level, compiler=need(compiler), link="disabled")
    assert ctl("record", "--functions", "--", thrower, status=3).stdout == run(thrower, status=3).stdout
    assert paths("capture.traced") == {
        "main": 1, "main/shop::pass_on<int>(int)": 3, "main/shop::pass_on<int>(int)/shop::Cart::add(int)": 3,
        "main/shop::pass_on<int>(int)/shop::Cart::add(char const*)": 2, "main/shop::Cart::add(char const*)": 1}


def test_a_handler_on_another_stack_nests_under_what_it_interrupted(instrumented, functions):
    calls = paths(functions(instrumented(), "signals"))
    assert calls["main/signals/raises/on_signal/leaf"] == calls["main/signals/raises/leaf"] == 1


def test_recording_goes_on_after_a_handler_jumps_out_of_a_hook(instrumented, functions):
    assert paths(functions(instrumented("cc", "-O0"), "timeouts"))["main/timeouts/large_frame"] == 20


def test_plugins_at_one_address_keep_their_own_names_and_notice_nothing(program, instrumented):
    command = [instrumented(), "plugins", *(plugin(program, inner) for inner in ("first", "other", "first"))]
    assert ctl("record", "--functions", "--", *command).stdout == "7, errno 33, same address, wait -1\n" * 3
    calls = paths("capture.traced")
    assert (calls["main/plugins/entry/first"], calls["main/plugins/entry/other"]) == (2, 1)


def test_a_plugin_still_finds_its_sibling_through_origin(program, instrumented, functions):
    os.mkdir("lib")
    shutil.copy(plugin(program, "first"), "lib/sibling.so")
    shutil.copy(plugin(program, "loads", '-DSIBLING="sibling.so"', "-Wl,-rpath,$ORIGIN"), "lib/loader.so")
    calls = paths(functions(instrumented(), "plugins", "lib/loader.so"))
    assert calls["main/plugins/entry/loads/entry/first"] == 1


def test_a_stripped_program_takes_names_from_its_debug_file_or_gets_offsets(instrumented, functions):
    run("objcopy", "--only-keep-debug", instrumented(), "program.debug")
    run("objcopy", "--strip-all", "--add-gnu-debuglink=program.debug", instrumented(), "program")
    assert source_lines(functions("./program", "tree"))["recurse"] == line_of("int recurse(")

    os.remove("program.debug")
    address = next(line.split()[0] for line in run("nm", instrumented()).stdout.splitlines() if line.endswith(" leaf"))
    assert counts(functions("./program", "tree"))[f"program+{int(address, 16):#x}"] == 4


def test_filter_and_depth_cut_what_is_recorded(instrumented, functions):
    assert paths(functions(instrumented(), "tree", options=["--filter", "main|le.*"])) == {
        "main": 1, "main/leaf": 2, "leaf": 2}
    capture = functions(instrumented(), "tree", options=["--depth", "2"])
    assert paths(capture) == {path: n for path, n in TREE.items() if path.count("/") < 2}
    assert info(capture)["events"] == 8


def test_min_duration_keeps_long_spans_whole_and_nothing_of_the_short(instrumented, functions):
    capture = functions(instrumented(), "durations", options=["--min-duration", "100ms"])
    found = {span["path"]: span for span in spans(capture)}
    assert min(span["duration_ns"] for span in found.values()) >= 100_000_000
    assert found["main/durations/slow"]["args"] == {"kept": 1, "also": "kept"}
    assert not any(span["incomplete"] for span in found.values())
    assert info(capture)["events"] < 100


def test_min_duration_keeps_the_spans_that_a_killed_program_was_in(instrumented, functions):
    capture = functions(instrumented(), "dies", options=["--min-duration", "100ms"], status=None)
    assert paths(capture) == {"main": 1, "main/dies": 1}


def test_a_program_without_hooks_is_told_the_flag(program):
    for command in (["true"], [program("instrumented.c"), "tree"]):
        assert FLAG in ctl("record", "--functions", "--", *command).stderr


def test_a_session_on_a_running_service_gets_names(instrumented, daemon, spawn):
    service = spawn(instrumented(), "serve", env={**os.environ, "LD_PRELOAD": str(HOOKS)})

    def request():
        print(file=service.stdin)
        return service.stdout.readline()

    wait_until(lambda: "no session" in request(), "the daemon's answer")
    ctl("start", "live", "--pid", service.pid)
    request()
    ctl("stop", "live")
    assert paths("live") == {"branch": 1, "branch/by hand": 1, "branch/by hand/leaf": 2}
