"""How a peer's passes become a time, as timing.ts has it for batchlin."""

import statistics
import time
from typing import Any, Callable

Call = Callable[[], Any]
# Runs all of a job's calls once, and gives the milliseconds.
Pass = Callable[[], float]


def run_all(calls: list[Call]) -> None:
    for call in calls:
        call()


def clock_pass(calls: list[Call]) -> Pass:
    def run() -> float:
        start = time.perf_counter()
        run_all(calls)
        return 1e3 * (time.perf_counter() - start)

    return run


def median_milliseconds(run: Pass, effort: dict[str, float]) -> float:
    run()
    times: list[float] = []
    while len(times) < effort["fewest"] or (
        len(times) < effort["most"] and sum(times) < effort["milliseconds"]
    ):
        times.append(run())
    return statistics.median(times)
