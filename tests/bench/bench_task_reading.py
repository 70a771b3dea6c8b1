"""Whether a reader's memory follows the number of tasks, and what each suspended task costs it."""

from pathlib import Path

from measure import PROGRAMS, TRACEDCTL, Cost, compile_program, cost_of, scaled, scratch, show

READERS = {"report": ["report"], "CSV export": ["export", "--format", "csv", "-o", "-"]}


def read(program: Path, n_tasks: int, at_once: int) -> dict[str, Cost]:
    capture = program.parent / f"{n_tasks}-{at_once}.traced"
    cost_of(TRACEDCTL, "record", "--lossless", "-o", capture, "--", program, n_tasks, at_once)
    return {name: cost_of(TRACEDCTL, *command, capture) for name, command in READERS.items()}


def main() -> None:
    few, many = scaled(100_000), scaled(1_000_000)
    with scratch() as folder:
        program = compile_program(PROGRAMS / "many_tasks.c", folder / "many_tasks")
        short, long, wide = read(program, few, 1), read(program, many, 1), read(program, few, few)
    for name in READERS:
        show(f"{name}: memory at {many:,} tasks in turn, of that at {few:,}",
             long[name].peak_mib / short[name].peak_mib, "x", at_most=1.2)
        show(f"{name}: memory for each of {few:,} suspended tasks",
             (wide[name].peak_mib - short[name].peak_mib) * 2**20 / few, "bytes", at_most=1024)
        show(f"{name}: CPU for a task with two runs", long[name].cpu_seconds * 1e9 / many, "ns")


if __name__ == "__main__":
    main()
