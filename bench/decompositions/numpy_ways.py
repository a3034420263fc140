"""NumPy's eigh and svd, with as many threads as batchlin has."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from contest import Case, Run, Way
from passes import Pass, clock_pass

CALLS = {"eigh": np.linalg.eigh, "svd": lambda a: np.linalg.svd(a, full_matrices=False)}


def matrices_of(case: Case) -> np.ndarray:
    shape = [case["batch"], case["m"], case["n"]]
    return np.random.default_rng(1).standard_normal(shape, case["dtype"])


class Peer:
    title = f"NumPy {np.__version__}"

    def __init__(self, device_id: str, setting: dict[str, Any]) -> None:
        self.threads = setting["threads"]
        self.pool = ThreadPoolExecutor(self.threads)
        self.libraries = ThreadpoolController()

    def whole(self, case: Case) -> Run:
        self.libraries.limit(limits=self.threads)
        a = matrices_of(case)
        return Run(lambda: CALLS[case["op"]](a))

    def spread(self, case: Case) -> Run:
        """NumPy goes through a batch on one thread, but lets go of the interpreter meanwhile."""
        self.libraries.limit(limits=1)
        shares = np.array_split(matrices_of(case), self.threads)
        return Run(lambda: list(self.pool.map(CALLS[case["op"]], shares)))

    def ways_of(self, case: Case) -> list[Way]:
        if case["batch"] == 1:
            return [Way("one call", self.whole)]
        return [Way("a share for each thread", self.spread), Way("one call", self.whole)]

    def pass_of(self, run: Run) -> Pass:
        return clock_pass([run.call])

    def settle(self) -> None:
        pass
