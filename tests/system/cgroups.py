"""A memory cgroup for tests and benchmarks, under either version of cgroups."""

import contextlib
import os
from pathlib import Path


@contextlib.contextmanager
def memory_cgroup(limit):
    """Gives the words that run a command under the limit, or None if no such cgroup can be made."""
    own = dict(line.split(":", 2)[1:] for line in Path("/proc/self/cgroup").read_text().splitlines())
    parent, setting = f"/sys/fs/cgroup{own.get('', '')}", "memory.max"
    if "memory" in own:
        parent, setting = f"/sys/fs/cgroup/memory{own['memory']}", "memory.limit_in_bytes"
    folder = Path(parent, f"traced-test-{os.getpid()}")
    with contextlib.ExitStack() as stack:
        enter = None
        with contextlib.suppress(OSError):
            folder.mkdir()
            stack.callback(folder.rmdir)
            with (folder / setting).open("r+") as file:
                file.write(str(limit))
            enter = ["sh", "-ec", 'echo $$ >"$0"; exec "$@"', folder / "cgroup.procs"]
        yield enter
