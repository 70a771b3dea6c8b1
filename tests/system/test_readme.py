"""The README's commands that need no systemd; test_systemd.py runs the others."""

import os
import re
from pathlib import Path

from compiler import LIBRARY
from harness import BUILD, ROOT, TRACEDCTL, counts, run
from readme import blocks


def test_the_first_program_is_recorded_as_written():
    section = blocks("Trace your program")
    Path("app.c").write_text(section["c"])
    environment = {**os.environ, "PATH": f"{TRACEDCTL.parent}:{os.environ['PATH']}", "LD_LIBRARY_PATH": str(LIBRARY),
                   "PKG_CONFIG_PATH": str(BUILD / "meson-uninstalled")}
    assert "work" in run("sh", "-ec", section["sh"], env=environment).stdout
    assert counts("capture.traced") == {"work": 1}
    assert b"./app" in Path("app.pftrace").read_bytes()


def test_every_link_leads_somewhere_and_every_page_is_listed():
    pages = [ROOT / "README.md", *ROOT.glob("docs/*.md")]
    links = {page: re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text()) for page in pages}
    assert [(page.name, link) for page in pages for link in links[page] if not (page.parent / link).exists()] == []
    assert [page.name for page in pages[1:] if f"docs/{page.name}" not in links[pages[0]]] == []
