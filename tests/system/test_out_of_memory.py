"""A reader that runs out of memory says so in one line, whichever library was allocating."""

import json
import os
import resource
from pathlib import Path

import pytest

from harness import ctl, sanitizers

MIB = 1 << 20


def limited(limit, *arguments):
    return ctl(*arguments, status=None, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (limit, limit)))


@pytest.mark.skipif(bool(sanitizers()), reason="a sanitizer brings its own allocator")
@pytest.mark.parametrize("command", ["info in.json", "info in.traced", "report in.traced", "explain in.traced n7",
                                     "export in.traced -o out.pftrace", "diff in.traced in.traced",
                                     "diff in.traced in.traced --fail-over 5"])
def test_each_verb_gives_one_line_or_its_whole_result(command):
    events = [{"ph": "X", "name": f"n{n % 20_000}", "ts": 10 * n, "dur": 5} for n in range(20_200)]
    Path("in.json").write_text(json.dumps(events))
    ctl("export", "in.json", "-o", "in.traced")
    whole = ctl(*command.split(), status=None)
    Path("out.pftrace").unlink(missing_ok=True)

    n_failures = 0
    for limit in range(4 * MIB, 22 * MIB, 3 * MIB):
        result = limited(limit, *command.split())
        if (result.returncode, result.stdout, result.stderr) == (whole.returncode, whole.stdout, whole.stderr):
            break
        assert result.returncode == (2 if "--fail-over" in command else 1)
        assert result.stderr.startswith("tracedctl: out of memory"), result.stderr
        assert result.stderr.count("\n") == 1 and sorted(os.listdir()) == ["in.json", "in.traced"]
        n_failures += 1
    assert n_failures > 0
