"""Each way in which code is loaded, resolved or started is either traced, or named in a warning."""

import os
import subprocess
from pathlib import Path

import pytest

from harness import counts, ctl, info, need, run, sanitizers

pytestmark = pytest.mark.skipif(bool(sanitizers()), reason="a sanitizer's run-time must be the first library loaded")

HOOKS = "-finstrument-functions"
LIBRARY = ["-shared", "-fPIC"]
TRACERS = [["--functions"], ["--calls", "libc"]]
HELLO = '#include <stdio.h>\nint main(void) { return puts("ran") < 0; }'
IFUNC = """
static int portable(int x) { return x + 1; }
static void *choose(void) { return portable; }
int increment(int) __attribute__((ifunc("choose")));
int call_increment(int x) { return increment(x); }
"""
LOADER = """
#include <dlfcn.h>
int main(void) {
    void *plugin = LOAD;
    return ((int (*)(void))dlsym(plugin, "work"))() != 1;
}
"""
PLUGIN = "#include <unistd.h>\nint work(void) { return getppid() > 0; }"
LOADS = {
    "dlopen": 'dlopen("./libplugin.so", RTLD_LAZY)',
    "deepbind": 'dlopen("./libplugin.so", RTLD_LAZY | RTLD_DEEPBIND)',
    "dlmopen": 'dlmopen(LM_ID_NEWLM, "./libplugin.so", RTLD_LAZY)',
}
DRIVER = """
#include <string.h>
typedef int Function(int);
static int hidden(int x) { return 2 * x; }
Function *vkGetDeviceProcAddr(void *device, const char *name) { return strcmp(name, "vkDouble") ? 0 : hidden; }
Function *pick(void) { return hidden; }
"""
ENGINE = """
typedef int Function(int);
Function *vkGetDeviceProcAddr(void *device, const char *name), *pick(void);
int main(int argc, char **argv) {
    Function *twice = argc > 1 ? pick() : vkGetDeviceProcAddr(0, "vkDouble");
    return twice(twice(1)) != 4 || vkGetDeviceProcAddr(0, "vkMissing");
}
"""
STARTER = """
#include <fcntl.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>
int main(void) {
    char *words[] = { "name", "one", 0 }, *none[] = { 0 };
    pid_t pid;
    if (!vfork()) execl("./1", "name", "one", (char *)0), _exit(9);
    if (!vfork()) execlp("2", "name", "one", (char *)0), _exit(9);
    if (!vfork()) execle("./3", "name", "one", (char *)0, none), _exit(9);
    if (!vfork()) execv("./4", words), _exit(9);
    if (!vfork()) execvp("5", words), _exit(9);
    if (!fork()) execveat(AT_FDCWD, "./6", words, environ, 0), _exit(9);
    posix_spawn(&pid, "./7", 0, 0, words, environ);
    posix_spawnp(&pid, "8", 0, 0, words, environ);
    int failed = system("./9 one");
    for (int status; wait(&status) > 0;) failed |= status;
    return failed != 0;
}
"""


def build(name, source, *flags, compiler="cc"):
    run(compiler, "-g", "-D_GNU_SOURCE", "-x", "c", "-", "-x", "none", "-o", name, *flags, input=source)
    return f"./{name}"


def warnings_of(*arguments):
    """The warnings of a recording, which must be both printed and in the capture."""
    printed = ctl("record", *arguments).stderr
    stored = info("capture.traced")["warnings"]
    assert all(warning in printed for warning in stored)
    return "\n".join(stored)


@pytest.mark.parametrize("place", ["program", "library"])
def test_an_ifunc_resolver_costs_only_its_own_span(place):
    main = "int call_increment(int);\nint main(void) { return call_increment(1) != 2; }"
    if place == "program":
        program = build("program", IFUNC + main, HOOKS)
    else:
        library = build("libfast.so", IFUNC, HOOKS, *LIBRARY, "-fno-plt", "-Wl,-Bsymbolic")
        program = build("program", main, HOOKS, library)
    run(program)
    assert "choose ran before libc had started" in warnings_of("--functions", "--", program)
    assert counts("capture.traced").items() >= {"main": 1, "portable": 1}.items()


@pytest.mark.parametrize("binding", ["-Wl,-z,lazy", "-Wl,-z,now", "-fno-plt"])
def test_calls_of_an_ifunc_are_traced(binding):
    program = build("program", "int increment(int);\nint main(void) { return increment(1) != 2; }", binding,
                    build("libfast.so", IFUNC, *LIBRARY))
    assert warnings_of("--calls", "libfast", "--", program) == ""
    assert counts("capture.traced") == {"increment": 1}


@pytest.mark.parametrize("load", LOADS)
def test_calls_into_and_out_of_a_plugin_are_traced(load):
    build("libplugin.so", PLUGIN, *LIBRARY)
    warnings_of("--calls", "libplugin", "--calls", "libc", "--", build("program", LOADER, f"-DLOAD={LOADS[load]}"))
    assert counts("capture.traced").items() >= {"work": 1, "getppid": 1}.items()


@pytest.mark.parametrize("load", LOADS)
def test_the_functions_of_a_plugin_are_traced_or_the_plugin_is_named(load):
    build("libplugin.so", PLUGIN, HOOKS, *LIBRARY)
    found = warnings_of("--functions", "--", build("program", LOADER, HOOKS, f"-DLOAD={LOADS[load]}"))
    is_traced = "work" in counts("capture.traced")
    assert (is_traced, "the functions of libplugin.so were not traced" in found) == (load == "dlopen", load != "dlopen")


def test_a_pointer_that_cannot_be_traced_is_named():
    program = build("program", ENGINE, build("libdriver.so", DRIVER, *LIBRARY))
    assert "pointers that pick returns are not traced" in warnings_of("--calls", "libdriver", "--", program, "pick")
    assert "pointers that pick returns" in ctl("calls", "--library", "libdriver", "--", program, "pick").stderr


def test_calls_through_a_looked_up_pointer_are_traced():
    program = build("program", ENGINE, build("libdriver.so", DRIVER, *LIBRARY))
    assert warnings_of("--calls", "libdriver", "--", program) == ""
    assert counts("capture.traced") == {"vkGetDeviceProcAddr": 2, "vkDouble": 2}


@pytest.mark.parametrize("tracer", TRACERS, ids=lambda tracer: tracer[0])
@pytest.mark.parametrize("linking", ["-static", "-static-pie"])
def test_a_static_program_is_named(tracer, linking):
    program = build("program", HELLO, linking)
    assert "./program was not traced: it is linked statically" in warnings_of(*tracer, "--", program)


def test_every_way_of_starting_a_program_is_checked_and_works_as_before(monkeypatch):
    child = build("child", "int main(int argc, char **argv) { return argc != 2 || *argv[1] != 'o'; }", "-static")
    for number in range(1, 10):
        os.link(child, str(number))
    monkeypatch.setenv("PATH", ".:" + os.environ["PATH"])
    found = warnings_of("--calls", "libc", "--", build("starter", STARTER))
    assert sorted(line.split()[0] for line in found.splitlines()) == [f"./{number}" for number in range(1, 10)]
    assert "./3 was not traced: it was started with a cleared environment" in found
    assert counts("capture.traced").items() >= {"posix_spawn": 1, "system": 1}.items()


@pytest.mark.parametrize("change, reason", [(["-i"], "a cleared environment"), (["LD_PRELOAD="], "another LD_PRELOAD")])
def test_a_changed_environment_is_named(change, reason):
    found = warnings_of("--functions", "--", "env", *change, build("program", HELLO, HOOKS))
    assert f"./program was not traced: it was started with {reason}" in found


@pytest.mark.skipif(os.getuid() != 0, reason="only root can give a file away")
def test_a_set_user_id_program_is_named():
    program = build("program", "#include <unistd.h>\nint main(void) { return getuid() == geteuid(); }", HOOKS)
    os.chown(program, 65534, 65534)
    os.chmod(program, 0o4755)
    if run(program, status=None).returncode:
        pytest.skip("set-user-ID has no effect here")
    assert "./program was not traced: it runs set-user-ID" in warnings_of("--functions", "--", "sh", "-c", program)
    assert "it runs set-user-ID" in ctl("calls", "--", program).stderr


@pytest.mark.parametrize("compiler, sanitizer", [
    *((compiler, name) for compiler in ("gcc", "clang") for name in ("address", "leak", "thread", "undefined")),
    ("clang", "memory")])
def test_sanitized_programs_are_traced(compiler, sanitizer):
    Path("hello.c").write_text(HELLO)
    if subprocess.run(f"{need(compiler)} -fsanitize={sanitizer} {HOOKS} hello.c && ./a.out", shell=True).returncode:
        pytest.skip(f"{compiler} has no working -fsanitize={sanitizer}")
    result = ctl("record", "--functions", "--calls", "libc", "--", "./a.out")
    assert result.stdout == "ran\n" and "Sanitizer" not in result.stderr
    assert counts("capture.traced").items() >= {"main": 1, "puts": 1}.items()
