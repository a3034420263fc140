"""Finds the fastest of a peer's ways to do one case, without running a hopeless one in full."""

import math
import statistics
from dataclasses import dataclass
from typing import Any, Callable, Iterator, Optional

from passes import Call, Pass

# A Case of shapes.ts, with the `bound` of its test ratios.
Case = dict[str, Any]

# A pass that takes longer is not repeated, and a loop is timed on the members that take about so long.
SLOW_MILLISECONDS = 400
LOOP_MILLISECONDS = 10
# From this order on, a way is first tried at a quarter and at half of it. Each doubling is taken to
# cost at least this factor, where the arithmetic grows eightfold.
PROBED_ORDER = 256
LEAST_GROWTH = 3
# A quicker trial may be mostly fixed costs, which do not grow.
TELLING_MILLISECONDS = 10
# A loop hides some of the latency of its first member.
LOOP_ALLOWANCE = 2


@dataclass
class Run:
    """A way's operands, ready for timing."""

    call: Call
    # Brings back what the call overwrites. It is not timed.
    restore: Call = lambda: None
    # Throws if the call reported a failure, and gives the worst test ratio where that is judged.
    judge: Callable[[], float] = lambda: 0.0


@dataclass
class Way:
    name: str
    prepare: Callable[[Case], Run]
    # It takes one member after another, so its time is in proportion to their number.
    looped: bool = False


class Contest:
    def __init__(self, pass_of: Callable[[Run], Pass], effort: dict[str, float]) -> None:
        self.pass_of = pass_of
        self.effort = effort

    def exceeds(self, way: Way, case: Case, limit: float) -> bool:
        """A first pass may have to load kernels, so only a second one condemns."""
        run = self.pass_of(way.prepare(case))
        return run() > limit and run() > limit

    def median(self, run: Pass, limit: float) -> float:
        first = run()
        if first > SLOW_MILLISECONDS:
            return first
        times = [run()]
        while times[0] <= 1.2 * limit and (
            len(times) < self.effort["fewest"]
            or (len(times) < self.effort["most"] and sum(times) < self.effort["milliseconds"])
        ):
            times.append(run())
        return statistics.median(times)

    def probes(self, way: Way, case: Case, limit: float) -> Iterator[tuple[Case, float]]:
        """Smaller cases, each with the time above which the whole cannot be within the limit."""
        if way.looped:
            case, limit = {**case, "batch": 1}, limit * LOOP_ALLOWANCE / case["batch"]
        # Without a limit there is still one, which loads the kernels.
        halvings = [2, 1] if limit < math.inf else [2]
        for times in halvings if case["n"] >= PROBED_ORDER else []:
            smaller = {**case, "m": case["m"] >> times, "n": case["n"] >> times}
            yield smaller, min(limit, max(limit / LEAST_GROWTH**times, TELLING_MILLISECONDS))
        if case["batch"] >= 32 or case["n"] < PROBED_ORDER:
            yield {**case, "batch": max(case["batch"] // 16, 1)}, limit

    def attempt(self, way: Way, case: Case, limit: float) -> Optional[dict[str, Any]]:
        if any(self.exceeds(way, *probe) for probe in self.probes(way, case, limit)):
            return None
        batch = count = case["batch"]
        if way.looped and batch > 1:
            one = self.pass_of(way.prepare({**case, "batch": 1}))()
            count = min(max(int(LOOP_MILLISECONDS / one), 1), batch)
        run = way.prepare({**case, "batch": count})
        milliseconds = self.median(self.pass_of(run), limit * count / batch) * batch / count
        return {
            "way": way.name,
            "microseconds": 1e3 * milliseconds,
            "accurate": run.judge() <= case["bound"],
            **({"scaledFrom": count} if count < batch else {}),
        }

    def fastest(self, ways: list[Way], case: Case) -> dict[str, Any]:
        """The likeliest winner comes first. Ways that fail or are inaccurate lose, unless all do."""
        outcomes, failures = [], []
        for way in ways:
            times = [each["microseconds"] / 1e3 for each in outcomes if each["accurate"]]
            try:
                outcome = self.attempt(way, case, min(times, default=math.inf))
                outcomes += [outcome] if outcome else []
            except RuntimeError as error:
                failures.append(f"{way.name}: {str(error).partition(chr(10))[0]}")
        if not outcomes:
            return {"failure": "; ".join(failures)}
        best = min(outcomes, key=lambda each: (not each["accurate"], each["microseconds"]))
        if not best["accurate"]:
            best["way"] += ", which misses the bound as all ways do"
        return {**best, "tried": outcomes, "failures": failures}
