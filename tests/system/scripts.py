"""Captures with exact contents, from the words of tests/unit/support/script.h."""

import re

from harness import BUILD, run

MS = 1_000_000


def scripted(script, name="script.traced", overhead=()):
    """Writes the capture and returns its name. `overhead` is the scope cost and the clock's quantum, in ns."""
    with open(name, "wb") as file:
        run(BUILD / "tests" / "unit" / "script_to_capture", *overhead, input=script, stdout=file)
    return name


def nested(text, unit=MS):
    """The script for spans written as "A(0-5){B(1-2) C(3-4)}"."""
    events, ends = [], []
    for name, begin, end, opens in re.findall(r"(\w+)\((\d+)-(\d+)\)(\{?)|\}", text):
        if name:
            events.append(f"B {name} {int(begin) * unit}")
            ends.append(f"E {int(end) * unit}")
        if not opens:
            events.append(ends.pop())
    return "\n".join(events) + "\n"


def deep(levels, name="f"):
    """One span inside another; each has 2 ns of its own, and the innermost 1. The name may hold {level}."""
    begins = (f"B {name.format(level=level)} {level}\n" for level in range(levels))
    return "".join(begins) + "".join(f"E {levels + level}\n" for level in range(levels))
