"""Programs and plug-ins that were built against an earlier release are still traced.

releases/ holds each release's client sources, from `git archive COMMIT ipc ':(glob)libclient/*'`. Built objects would
serve one architecture, and the history is absent from a source package or a shallow clone.
"""

import tarfile
from pathlib import Path

import pytest

from compiler import LIBRARY
from guest import unsanitized
from harness import PROGRAMS, info, paths, run
from test_library import WHOLE_TREE

RELEASES = sorted((Path(__file__).parent / "releases").glob("libtraced-*.tar.xz"))
PLUGIN = ["-shared", "-fPIC", "-Wl,--exclude-libs,ALL"]
pytestmark = unsanitized("is absent from the old library")


@pytest.fixture(scope="module", params=RELEASES, ids=lambda path: path.name)
def old(request, tmp_path_factory):
    """old(source, *flags, static=...) builds with the release's header, and its library or today's shared one."""
    folder = tmp_path_factory.mktemp("release")
    with tarfile.open(request.param) as archive:
        archive.extractall(folder)
    sources = [*folder.glob("libclient/*.c"), folder / "ipc/message.c"]
    run("cc", "-c", "-fPIC", "-fvisibility=hidden", "-D_GNU_SOURCE", "-I.", *sources, cwd=folder)
    run("ar", "rcs", "libtraced.a", *folder.glob("*.o"), cwd=folder)

    def build(source, output, *flags, static):
        library = [folder / "libtraced.a"] if static else [f"-L{LIBRARY}", f"-Wl,-rpath,{LIBRARY}", "-ltraced"]
        run("cc", "-D_GNU_SOURCE", f"-I{folder}/libclient", PROGRAMS / source, "-o", output, *flags, *library)
        return Path(output).absolute()

    return build


@pytest.mark.parametrize("static, options", [(True, ["--no-preload"]), (True, []), (False, [])],
                         ids=["alone", "beside the preloaded library", "with today's shared library"])
def test_an_old_program_gives_the_same_tree(old, record, static, options):
    capture = record(old("whole_api.c", "whole_api", static=static), options=options)
    assert paths(capture) == WHOLE_TREE
    assert info(capture)["warnings"] == []


@pytest.mark.parametrize("host_is_old", [True, False])
def test_old_and_new_copies_make_one_tree(old, program, record, host_is_old):
    """The host has the first event, so its copy makes the arena and sends the hello."""
    host = old("pieces.c", "host", static=True) if host_is_old else program("pieces.c", link="static")
    first = program("piece.c", *PLUGIN, '-DPIECE="new"', link="static")
    second = old("piece.c", "old.so", *PLUGIN, '-DPIECE="old"', static=True)
    capture = record(host, first, second, options=["--no-preload"])
    assert paths(capture) == {"host": 1, "host/new": 1, "host/new/old": 1}
    assert len(info(capture)["threads"]) == 1
