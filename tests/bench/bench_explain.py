"""explain beside report on 100 million scopes, from a few large instances to nothing but instances."""

from measure import PROGRAMS, TRACEDCTL, compile_program, cost_of, interleaved, scaled, scratch, show

N_SCOPES = scaled(100_000_000)
SHAPES: dict[str, tuple[int, list[str]]] = {
    "1 scope an instance": (1, []),
    "101 scopes an instance": (101, []),
    "101 scopes and 2 flows": (101, ["flows"]),
    "100,001 scopes an instance": (100_001, []),
}


def main() -> None:
    with scratch() as folder:
        program = compile_program(PROGRAMS / "requests.c", folder / "requests")
        for shape, (n_scopes, words) in SHAPES.items():
            capture = folder / "requests.traced"
            n_requests = max(N_SCOPES // n_scopes, 2)
            cost_of(TRACEDCTL, "record", "--lossless", "-o", capture, "--", program, n_requests, n_scopes, *words)
            costs = interleaved(3, report=lambda: cost_of(TRACEDCTL, "report", capture),
                                explain=lambda: cost_of(TRACEDCTL, "explain", capture, "request"))
            ratios = [explain.seconds / report.seconds for explain, report in zip(costs["explain"], costs["report"])]
            show(f"explain / report, {shape}", ratios, "x", at_most=3)
            show(f"explain's peak memory, {shape}", [cost.peak_mib for cost in costs["explain"]], "MiB", at_most=256)
            capture.unlink()


if __name__ == "__main__":
    main()
