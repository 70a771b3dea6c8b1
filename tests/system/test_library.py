"""libtraced and its header, as programs are built with them."""

import re
import subprocess
from pathlib import Path

import pytest

from compiler import LIBRARY, LINK_FLAGS
from harness import PROGRAMS, compile_program, counts, ctl, ctl_json, info, need, paths, run, sanitizers, spans
from viewer import View

WHOLE_TREE = {"main": 1, "main/typed_arguments": 1, "main/load": 1, "main/frame": 2, "main/frame/step": 2,
              "main/dynamic": 1, "main/timed": 1, "consume": 1, "request": 1}
STRICT = ["-Wpedantic", "-Wshadow", "-Wconversion", "-Wundef"]
LANGUAGES = {"gcc": ["-std=c11"], "clang": ["-std=c11"], "g++": ["-std=c++11"], "clang++": ["-std=c++11"]}
unsanitized = pytest.mark.skipif(bool(sanitizers()), reason="mixes compilers or C libraries, which a sanitizer forbids")


def build_whole_api(compiler, link, *flags):
    source = PROGRAMS / "whole_api.c"
    if "++" in compiler:
        source = "whole_api.cc"
        with open(source, "w") as copy:
            copy.write((PROGRAMS / "whole_api.c").read_text())
    return compile_program(source, "./whole_api", *LANGUAGES[compiler], *STRICT, *flags, link=link,
                           compiler=need(compiler)).absolute()


@unsanitized
@pytest.mark.parametrize("link", ["shared", "static", "optional"])
@pytest.mark.parametrize("compiler", LANGUAGES)
def test_every_way_to_build_gives_the_same_tree(compiler, link):
    program = build_whole_api(compiler, link)
    assert run(program).stdout == "0\n"
    assert ctl("record", "--", program).stdout == "5\n"
    assert paths("capture.traced") == WHOLE_TREE


@unsanitized
def test_optional_code_needs_no_library_even_without_pie(record):
    program = build_whole_api("gcc", "optional", "-fno-pie", "-no-pie")
    assert "libtraced" not in run("readelf", "-d", program).stdout
    assert paths(record(program)) == WHOLE_TREE
    assert info(record(program, options=["--no-preload"]))["events"] == 0


@unsanitized
@pytest.mark.parametrize("compiler", LANGUAGES)
def test_disabled_code_holds_nothing(compiler):
    program = build_whole_api(compiler, "disabled", "-O0")
    assert ctl("record", "--", program).stdout == "0\n"
    assert info("capture.traced")["events"] == 0
    assert b"cache miss" not in program.read_bytes()


@pytest.mark.parametrize("extension", ["json", "pftrace"])
def test_perfetto_shows_all_that_was_recorded(program, record, extension):
    capture = record(program("whole_api.c"))
    ctl("export", capture, "-o", f"out.{extension}")
    view = View(f"out.{extension}")
    assert view.errors == {}
    for span in spans(capture):
        assert span["duration_ns"] in [each.dur for each in view.named(span["name"])]
    assert view.only("timed").dur == 4321
    assert view.only("timed mark").ts - view.only("timed").ts == 1000
    assert view.only("cache miss").parent.name == "load"
    assert (view.only("consume").thread, view.only("consume").category) == ("consumer", "other")
    assert (view.only("main").process, view.only("main").category) == ("whole_api", "app")
    assert [(out.name, into.name) for out, into in view.flows] == [("load", "consume")]
    # A counter keeps its level through a pause, which hides only the mark of the same name.
    assert {name: [value for _, value in samples] for (name, _), samples in view.counters.items()} == {
        "queue": [4], "bytes": [10, 12.5], "unseen": [0]}
    assert not view.named("unseen")


@pytest.mark.parametrize("clock", ["counter", "monotonic"])
def test_arguments_keep_their_types(program, record, monkeypatch, clock):
    monkeypatch.setenv("TRACED_CLOCK", clock)
    rows = {row["name"]: row for row in spans(record(program("whole_api.c")))}
    assert rows["typed_arguments"]["args"] == {"bool": True, "int": -2, "unsigned": str(2**64 - 1), "double": 1.5,
                                               "string": "copied", "twice": [1, 2]}
    assert rows["dynamic"]["args"] == {"n": 3}
    # The program read CLOCK_MONOTONIC itself for this one, inside "main" and after "dynamic".
    assert rows["dynamic"]["start_ns"] < rows["timed"]["start_ns"]
    assert rows["timed"]["start_ns"] + 4321 < rows["main"]["start_ns"] + rows["main"]["duration_ns"]


def test_cxx_types_and_qualified_names(program, record):
    capture = record(program("cxx_api.cc"))
    closure, span = spans(capture)
    assert closure["name"].startswith("main()::")
    assert span["name"] == "db::Pool<T>::get"
    assert span["args"] == {"name": "users", "mode": 3, "small": -1, "ratio": 0.5, "none": "0x0"}
    assert ctl_json("report", "--view", "counters")["counters"][0]["final"] == 5


@pytest.mark.parametrize("extension, with_comma", [("c", "(int[]){ 6, 7 }[1]"),
                                                   ("cc", "std::pair<int, int>(6, 7).second")], ids=["c", "c++"])
def test_values_with_commas_and_huge_counters(record, extension, with_comma):
    with open(f"values.{extension}", "w") as source:
        source.write(f"""{"#include <utility>" if extension == "cc" else ""}
            #include <traced.h>
            int main(void) {{
                TRACED_SCOPE("main");
                TRACED_ARG("n", {with_comma});
                TRACED_COUNTER_SET("level", {with_comma});
                TRACED_COUNTER_ADD("level", {with_comma});
                TRACED_COUNTER_ADD("level", -sizeof(int));
                TRACED_COUNTER_SET("huge", UINT64_C(3) << 62);
                TRACED_COUNTER_SET("exact", UINT64_MAX / 2);
            }}""")
    capture = record(compile_program(source.name, "./values").absolute())
    assert spans(capture)[0]["args"] == {"n": 7}
    assert {row["name"]: row["final"] for row in ctl_json("report", "--view", "counters")["counters"]} == {
        "level": 10, "huge": pytest.approx(3 << 62), "exact": 2**63 - 1}


WHOLE_NUMBERS = {"bool": 1, "char": 65, "signed char": -128, "unsigned char": 255, "short": -2**15,
                 "unsigned short": 2**16 - 1, "int": -2**31, "unsigned": 2**32 - 1, "long": -2**63,
                 "unsigned long": 2**63 - 1, "long long": 2**63 - 1, "unsigned long long": 2**63 - 1, "wchar_t": 0x20ac,
                 "enum": -7, "small int128": -5}
REAL_NUMBERS = {"int128": -2.0**100, "uint128": 2.0**100, "float": 0.5, "double": -1.25, "long double": 2.75}


@unsanitized
@pytest.mark.parametrize("compiler", LANGUAGES)
def test_every_arithmetic_type_keeps_its_value(record, compiler):
    language = ["-xc++"] * ("++" in compiler)
    run(need(compiler), *LANGUAGES[compiler], f"-I{LIBRARY / 'include'}", *language, PROGRAMS / "arithmetic.c",
        "-o", "a", *LINK_FLAGS["shared"])
    arguments = spans(record("./a"))[0]["args"]
    counters = {row["name"]: row["final"] for row in ctl_json("report", "--view", "counters")["counters"]}
    for values, prefix in (arguments, ""), (counters, "set "), (counters, "add "):
        assert {name: int(values[prefix + name]) for name in WHOLE_NUMBERS} == WHOLE_NUMBERS
        assert {name: values[prefix + name] for name in REAL_NUMBERS} == pytest.approx(REAL_NUMBERS)
    assert (arguments["bool"] is True, arguments["unsigned bits"], arguments["signed bits"]) == (True, 5, -3)
    assert [value for name, value in counters.items() if name.startswith("less ")] == [7] * 6


GCC_WARNINGS = ["-Wall", "-Wextra", *STRICT, "-Wsign-conversion", "-Wcast-qual", "-Wcast-align=strict", "-Wformat=2",
                "-Wdouble-promotion", "-Wfloat-equal", "-Wredundant-decls", "-Wlogical-op", "-Wduplicated-branches",
                "-Wduplicated-cond", "-Wnull-dereference", "-Wmissing-declarations", "-Wwrite-strings", "-Wvla"]
CLANG_WARNINGS = ["-Weverything", "-Wno-unknown-warning-option", "-Wno-declaration-after-statement",
                  "-Wno-c++98-compat-pedantic", "-Wno-unreachable-code"]
ALL_WARNINGS = {"gcc": [*GCC_WARNINGS, "-Wstrict-prototypes", "-Wbad-function-cast", "-Wc++-compat"],
                "g++": [*GCC_WARNINGS, "-Wzero-as-null-pointer-constant", "-Wold-style-cast", "-Wuseless-cast",
                        "-Weffc++"],
                "clang": CLANG_WARNINGS, "clang++": CLANG_WARNINGS}
EVERY_MACRO = """#include <traced.h>
    void f(int n, unsigned size, uint64_t id, float x, const char *text);
    void f(int n, unsigned size, uint64_t id, float x, const char *text) {
        TRACED_FUNCTION(); TRACED_SCOPE("a"); TRACED_TICK("b", 1); TRACED_BEGIN("c"); TRACED_END(); TRACED_MARK("d");
        TRACED_ARG("n", n); TRACED_ARG("size", size); TRACED_ARG("x", x); TRACED_ARG("text", text);
        TRACED_ARG("literal", "text"); TRACED_ARG_IN("e", "id", id); TRACED_ARG("address", &n);
        TRACED_COUNTER_SET("n", n); TRACED_COUNTER_ADD("size", -size); TRACED_COUNTER_ADD("x", x);
        TRACED_ASYNC_BEGIN("f", id); TRACED_ASYNC_END("f", n); TRACED_FLOW_OUT(id); TRACED_FLOW_IN(size);
        if (TRACED_ENABLED())
            traced_mark("g", text);
    }
"""


@pytest.mark.parametrize("mode", ["none", "optional", "disabled"])
@pytest.mark.parametrize("compiler", LANGUAGES)
def test_the_header_passes_the_strictest_warnings(compiler, mode):
    Path("every.c").write_text(EVERY_MACRO)
    run(need(compiler), "-xc++" if "++" in compiler else "-xc", *LANGUAGES[compiler], *ALL_WARNINGS[compiler],
        "-Werror", *LINK_FLAGS[mode], "-O1", "-c", f"-I{LIBRARY / 'include'}", "every.c")


@unsanitized
def test_valgrind_finds_nothing(program):
    command = [need("valgrind"), "-q", "--error-exitcode=9", "--leak-check=full", program("whole_api.c")]
    assert run(*command).stderr == ""
    ctl("record", "--", *command)
    assert paths("capture.traced") == WHOLE_TREE


@unsanitized
def test_a_cxx_plugin_can_be_reloaded(record):
    Path("plugin.cc").write_text("""#include <traced.h>
        template <class T> struct Game { T update() { TRACED_FUNCTION(); TRACED_ARG("v", VERSION); return VERSION; } };
        extern "C" int entry() { return Game<int>().update(); }""")
    Path("host.c").write_text("""#include <dlfcn.h>
        #include <stdio.h>
        int main(int argc, char **argv) {
            for (int i = 1; i < argc && rename(argv[i], "game.so") == 0; i++) {
                void *game = dlopen("./game.so", RTLD_NOW);
                ((int (*)(void))dlsym(game, "entry"))();
                dlclose(game);
            }
        }""")
    plugins = [compile_program("plugin.cc", f"v{n}.so", "-shared", "-fPIC", f"-DVERSION={n}") for n in (1, 2)]
    capture = record(compile_program("host.c", "./host", link="none").absolute(), *plugins)
    assert [row["args"] for row in spans(capture)] == [{"v": 1}, {"v": 2}]


@pytest.mark.parametrize("options, n_evaluated", [([], 300), (["--filter", "shown"], 200)])
def test_arguments_are_evaluated_only_for_recorded_spans(options, n_evaluated):
    """The daemon filters a site when it first meets it, so the program waits for that before it counts."""
    Path("lazy.c").write_text("""#include <stdio.h>
        #include <traced.h>
        #include <unistd.h>
        static int hidden(int *n) { TRACED_SCOPE("hidden"); TRACED_ARG("n", ++*n); return traced_span_enabled(); }
        int main(int argc, char **argv) {
            int n = 0;
            while (hidden(&n) && argc > 1 && argv[1])
                usleep(1000);
            n = 0;
            for (int i = 0; i < 100; i++) {
                TRACED_SCOPE("shown");
                TRACED_ARG("before", ++n);
                hidden(&n);
                TRACED_ARG("after", ++n);
            }
            traced_pause();
            TRACED_ARG("paused", ++n);
            printf("%d", n);
        }""")
    program = compile_program("lazy.c", "./lazy").absolute()
    assert run(program).stdout == "0"
    assert ctl("record", *options, "--", program, *options).stdout == str(n_evaluated)


def test_long_names_stay_apart(record):
    Path("long.c").write_text("""#include <string.h>
        #include <traced.h>
        int main(void) {
            static char name[3001];
            for (int i = 0; i < 3000; i += 2)
                memcpy(name + i, "\\303\\251", 2);
            for (int i = 0; i < 3; i++) {
                memcpy(name + 1500, i == 0 ? "aa" : "bb", 2);
                memcpy(name + 2994, "::slow", 6);
                traced_begin("test", name);
                traced_end();
            }
        }""")
    found = counts(record(compile_program("long.c", "./long").absolute()))
    assert sorted(found.values()) == [1, 2]
    assert all(re.fullmatch("é+…[0-9a-f]+…é+::slow", name) for name in found)


def compiles(body, *flags, compiler="cc"):
    source = f"#include <traced.h>\nvoid f(const char *name, int *n) {{ {body} }}"
    return subprocess.run([compiler, "-xc", "-fsyntax-only", f"-I{LIBRARY / 'include'}", *flags, "-"], input=source,
                          text=True, stderr=subprocess.DEVNULL).returncode == 0


@pytest.mark.parametrize("mode", [[], ["-DTRACED_DISABLE"]])
def test_a_name_must_be_a_literal(mode):
    assert compiles('TRACED_SCOPE("literal"); TRACED_MARK("literal");', *mode)
    assert not compiles("TRACED_SCOPE(name); TRACED_MARK(name);", *mode)


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_no_jump_may_pass_a_scope(compiler):
    for body in ("if (*n) goto out; %s out:;", "switch (*n) { case 1:; %s break; case 2:; }"):
        assert compiles(body % '{ TRACED_SCOPE("a"); }', "-Wvla", "-Wall", "-Werror", compiler=need(compiler))
        assert not compiles(body % 'TRACED_SCOPE("a");', compiler=compiler)


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_c_takes_any_pointer_as_an_argument(compiler):
    assert compiles('int row[2]; TRACED_ARG("n", n); TRACED_ARG("row", row);', "-Werror", compiler=need(compiler))


@unsanitized
@pytest.mark.parametrize("namespace", [[], ["own namespace"]])
def test_copies_of_the_library_make_one_tree(program, record, namespace):
    pieces = [program("piece.c", "-shared", "-fPIC", "-Wl,--exclude-libs,ALL", f'-DPIECE="{name}"', link="static")
              for name in ("first", "second")]
    capture = record(program("pieces.c"), *pieces, *namespace)
    assert paths(capture) == {"host": 1, "host/first": 1, "host/first/second": 1}
    assert len(info(capture)["threads"]) == 1


def test_a_hundred_thousand_nested_spans(program, record):
    capture = record(program("nested.c"), 100_000)
    assert counts(capture) == {"even": 50_000, "odd": 50_000}
    assert info(capture)["incomplete_spans"] == 0
    assert counts(record(program("nested.c"), 1000, options=["--filter", "odd"])) == {"odd": 500}


def test_the_library_is_small_and_shows_only_its_interface():
    shared = LIBRARY / "libtraced.so"
    needed = [line for line in run("readelf", "-d", shared).stdout.splitlines() if "NEEDED" in line]
    assert all("libc.so" in line or "ld-linux" in line for line in needed)
    run("strip", "-o", "stripped.so", shared)
    assert len(open("stripped.so", "rb").read()) < 100 * 1024

    exported = run("nm", "-D", "--defined-only", "--format=just-symbols", shared).stdout.split()
    assert "traced_begin@@TRACED_1" in exported
    assert [name for name in exported if not re.fullmatch(r"(traced_\w+@@)?TRACED_\d", name)] == []
    archived = run("nm", "-g", "--defined-only", "--format=just-symbols", LIBRARY / "libtraced.a").stdout.split()
    assert all("traced_" in name for name in archived)
