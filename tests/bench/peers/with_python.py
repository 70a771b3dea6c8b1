"""The workloads in Python, for traced's module or VizTracer. After the tracer's name, it is used as driver.h says."""

import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

NAMES = [f"step {n}" for n in range(16)]


def empty() -> None:
    pass


def request(id: int, path: str) -> None:
    pass


class Tracer:
    def scopes(self, count: int) -> None:
        for _ in range(count):
            empty()

    def finish(self) -> None:
        pass


class Traced(Tracer):
    def __init__(self, workload: str, _: int) -> None:
        import traced
        self.traced = traced
        traced.trace_calls(workload == "scopes")

    def arguments(self, count: int) -> None:
        scope = self.traced.scope
        for i in range(count):
            with scope("request", id=i, path="index.html"):
                pass

    def names(self, count: int) -> None:
        scope = self.traced.scope
        for i in range(count):
            with scope(NAMES[i % 16]):
                pass

    def counters(self, count: int) -> None:
        counter_set = self.traced.counter_set
        for i in range(count):
            counter_set("level", i)


class Viz(Tracer):
    def __init__(self, workload: str, total: int) -> None:
        from viztracer import VizTracer
        self.tracer = VizTracer(tracer_entries=total + 10_000, verbose=0, ignore_c_function=True, file_info=False,
                                log_func_args=workload == "arguments")
        self.tracer.start()

    def arguments(self, count: int) -> None:
        for i in range(count):
            request(i, "index.html")

    def names(self, count: int) -> None:
        sys.setprofile(None)  # only the explicit events are wanted, so the hook need cost nothing
        log_event = self.tracer.log_event
        for i in range(count):
            with log_event(NAMES[i % 16]):
                pass

    def counters(self, count: int) -> None:
        sys.setprofile(None)
        add_counter = self.tracer.add_counter
        for i in range(count):
            add_counter("level", {"value": i})

    def finish(self) -> None:
        self.tracer.stop()
        self.tracer.parse()
        wanted = ("empty", "request", "step", "level")
        print(sum(event["name"].startswith(wanted) for event in self.tracer.data["traceEvents"]))


def thread_ns(loop: Callable[[int], None], count: int) -> int:
    before = time.thread_time_ns()
    loop(count)
    return time.thread_time_ns() - before


def main(name: str, workload: str, count: int, n_threads: int) -> None:
    tracer = {"traced": Traced, "viztracer": Viz}[name](workload, count * n_threads)
    print("ready", flush=True)
    sys.stdin.read()
    process_ns, begin_ns = time.process_time_ns(), time.monotonic_ns()
    with ThreadPoolExecutor(n_threads) as pool:
        threads_ns = sum(pool.map(thread_ns, [getattr(tracer, workload)] * n_threads, [count] * n_threads))
    print(begin_ns, time.monotonic_ns(), threads_ns, time.process_time_ns() - process_ns)
    tracer.finish()


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], int(sys.argv[3]), int(sys.argv[4]))
