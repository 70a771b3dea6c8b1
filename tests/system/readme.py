"""The manual's own text, so that tests run what a reader would type."""

import re

from harness import ROOT


def blocks(heading, page="README.md"):
    """The fenced blocks of one section, by language."""
    section = (ROOT / page).read_text().partition(f"\n## {heading}\n")[2].partition("\n## ")[0]
    return dict(re.findall(r"^```(\w*)\n(.*?)^```", section, re.MULTILINE | re.DOTALL))
