"""zstd's own command, built from its source with every function instrumented, unpacking a part of that source."""

import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from measure import scaled
from peers.contest import SOURCES, Missing, Run, Tracer

# As the target zstd-decompress of its makefile, but without the assembly, which cannot be instrumented.
FILES = ["lib/common/*.c", "lib/decompress/*.c", "programs/zstdcli.c", "programs/util.c", "programs/timefn.c",
         "programs/fileio*.c"]
FLAGS = ["-O2", "-w", "-DZSTD_NOBENCH", "-DZSTD_NODICT", "-DZSTD_NOCOMPRESS", "-DZSTD_NOTRACE", "-DZSTD_DISABLE_ASM",
         "-DZSTD_LEGACY_SUPPORT=0"]
INPUT_SIZE = 1_500_000


class Zstd(Tracer):
    """As a contestant, it is the same command without instrumentation."""

    name = "untraced"

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        if not (source := os.environ.get("TRACED_BENCH_ZSTD")):
            raise Missing("TRACED_BENCH_ZSTD is not set")
        self.source = Path(source)
        if not (self.source / "programs/zstdcli.c").exists():
            raise Missing(f"{source} is not zstd's source folder")
        if not shutil.which("zstd"):
            raise Missing("zstd, which packs the input, is not on PATH")
        with ThreadPoolExecutor() as pool:
            self.plain, hooked = pool.map(self.build, ["plain", "hooked"], [[], ["-finstrument-functions"]])
        self.arguments = ["-q", "--test", self.write_input()]
        self.hooked = [hooked, *self.arguments]
        self.call("cc", "-O2", "-shared", "-fPIC", SOURCES / "count_calls.c", "-o", folder / "count_calls.so")
        self.n_calls = int(self.call(*self.hooked, env={"LD_PRELOAD": str(folder / "count_calls.so")}))

    def build(self, name: str, flags: list[str]) -> Path:
        files = [file for pattern in FILES for file in self.source.glob(pattern)]
        self.call("cc", *FLAGS, *flags, *files, "-o", self.folder / name)
        return self.folder / name

    def write_input(self) -> Path:
        text = b"".join(file.read_bytes() for file in sorted(self.source.glob("lib/*/*.[ch]")))
        packed = self.folder / "input.zst"
        packed.write_bytes(subprocess.check_output(["zstd", "-c"], input=text[:scaled(INPUT_SIZE)]))
        return packed

    def run_functions(self, n_calls: int, *_: object) -> Run:
        run = self.time_command(n_calls, self.plain, *self.arguments)
        run.kept = n_calls
        return run
