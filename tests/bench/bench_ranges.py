"""Reading a part of a capture beside reading all of it, and what an export to .traced saves."""

import json
import subprocess

from measure import PROGRAMS, TRACEDCTL, compile_program, cost_of, interleaved, scaled, scratch, show

ROUNDS = 3
SCOPES = scaled(20_000_000)


def main() -> None:
    with scratch() as folder:
        capture, small = folder / "whole.traced", folder / "small.traced"
        program = compile_program(PROGRAMS / "counted_work.c", folder / "counted_work")
        cost_of(TRACEDCTL, "record", "--lossless", "-o", capture, "--", program, SCOPES)
        info = json.loads(subprocess.check_output([TRACEDCTL, "info", "--json", capture]))
        end = info["duration_ns"]
        export = [TRACEDCTL, "export", capture, "--format", "pftrace", "-o", "/dev/null"]

        costs = interleaved(ROUNDS, info=lambda: cost_of(TRACEDCTL, "info", capture), whole=lambda: cost_of(*export),
                            part=lambda: cost_of(*export, "--from", f"{end - end // 1000}ns"))
        show("info, per scope", [cost.seconds / info["spans"] * 1e9 for cost in costs["info"]], "ns")
        show("Export of the last thousandth, beside reading all with info",
             [part.seconds / whole.seconds for part, whole in zip(costs["part"], costs["info"])], "x")
        show("Export of the last thousandth, beside exporting all",
             [part.seconds / whole.seconds for part, whole in zip(costs["part"], costs["whole"])], "x")

        cost_of(TRACEDCTL, "export", capture, "-o", small)
        show("Size after export -o x.traced, beside the recording", small.stat().st_size / capture.stat().st_size, "x")


if __name__ == "__main__":
    main()
