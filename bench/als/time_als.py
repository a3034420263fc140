"""Times a half-step of alternating least squares in PyTorch, padding by buckets of length, and
prints lines of JSON: one as each job starts, and one with its outcome.

    python3 time_als.py cuda:0 SETTING JOB ...

SETTING and each JOB are made in group.ts, as JSON. The buckets' tables of indices and ratings are
made beforehand, since a whole fit would reuse them. It gets the best of several widths of bucket,
and of several ways to solve.
"""

import contextlib
import json
import math
import sys
from pathlib import Path
from typing import Any, Callable, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.linalg import cholesky_ex, solve_ex, solve_triangular

sys.dont_write_bytecode = True
sys.path += [str(Path(__file__).parent.parent / folder) for folder in ("", "products")]
from passes import Call, clock_pass, median_milliseconds
from time_products import open_device

# From the longest row of one bucket to that of the next.
GROWTHS = (2.0, 1.4, 1.15)
TRIAL = {"milliseconds": 0, "fewest": 2, "most": 2}


def by_triangles(a: Tensor, b: Tensor) -> Tensor:
    factor = cholesky_ex(a.mT).L
    return solve_triangular(factor.mT, solve_triangular(factor, b, upper=False), upper=True)


# A symmetric matrix is its own transpose, which is column-major as the libraries need it.
SOLVERS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "cholesky_solve": lambda a, b: torch.cholesky_solve(b, cholesky_ex(a.mT).L),
    "solve_triangular": by_triangles,
    "solve_ex": lambda a, b: solve_ex(a.mT, b).result,
}


class Bucket(NamedTuple):
    users: slice
    indices: Tensor
    values: Tensor


class Problem:
    def __init__(self, setting: dict[str, Any], dtype: torch.dtype, device: torch.device) -> None:
        def load(name: str, kind: type) -> Tensor:
            return torch.from_numpy(np.fromfile(Path(setting["folder"]) / name, kind)).to(device)

        self.offsets, self.indices = (load(name, np.int32) for name in ("offsets", "indices"))
        self.values = load("values", np.float32).to(dtype)
        factors = load("factors", np.float32).to(dtype).reshape(-1, setting["rank"])
        # Padding names a last row of zeros.
        self.factors = torch.cat([factors, torch.zeros_like(factors[:1])])
        self.counts, self.order = self.offsets.diff().long().sort()
        self.places = self.order.argsort()
        self.penalty = setting["penalty"]

    def buckets(self, growth: float) -> list[Bucket]:
        found, start = [], 0
        while start < len(self.counts):
            limit = math.ceil(max(int(self.counts[start]), 1) * growth)
            users = slice(start, int((self.counts <= limit).sum()))
            steps = torch.arange(max(int(self.counts[users][-1]), 1), device=self.counts.device)
            real = steps < self.counts[users, None]
            at = (self.offsets[self.order[users], None] + steps) * real
            indices = torch.where(real, self.indices[at], len(self.factors) - 1)
            found.append(Bucket(users, indices, (self.values[at] * real)[..., None]))
            start = users.stop
        return found

    def systems(self, buckets: list[Bucket]) -> tuple[Tensor, Tensor]:
        """In order of the users' counts."""
        users, rank = len(self.counts), self.factors.shape[1]
        a, b = self.factors.new_empty(users, rank, rank), self.factors.new_empty(users, rank, 1)
        for bucket in buckets:
            rows = torch.nn.functional.embedding(bucket.indices, self.factors)
            torch.bmm(rows.mT, rows, out=a[bucket.users])
            torch.bmm(rows.mT, bucket.values, out=b[bucket.users])
        a.diagonal(dim1=1, dim2=2).add_(self.penalty)
        return a, b


def measure(setting: dict[str, Any], dtype: str, device: torch.device) -> dict[str, Any]:
    def milliseconds(call: Call, effort: dict[str, float]) -> float:
        waits = [torch.cuda.synchronize] if device.type == "cuda" else []
        return median_milliseconds(clock_pass([call, *waits]), effort)

    problem = Problem(setting, getattr(torch, dtype), device)
    buckets = min(
        map(problem.buckets, GROWTHS),
        key=lambda each: milliseconds(lambda: problem.systems(each), TRIAL),
    )
    systems = problem.systems(buckets)
    solves: dict[str, float] = {}
    for name, way in SOLVERS.items():
        with contextlib.suppress(RuntimeError):  # A solver that refuses so large a batch loses.
            solves[name] = milliseconds(lambda: way(*systems), TRIAL)
    solver = min(solves, key=solves.__getitem__)

    def step() -> Tensor:
        return SOLVERS[solver](*problem.systems(buckets))[problem.places]

    return {
        "microseconds": 1e3 * milliseconds(step, setting["effort"]),
        "answer": step()[setting["sampled"]].flatten().tolist(),
        "way": f"{len(buckets)} buckets; {solver}, in {1e3 * solves[solver]:.0f} µs",
    }


def main(device_id: str, setting: str, *jobs: str) -> None:
    device = open_device(device_id)
    for job in jobs:
        line = {"version": torch.__version__, "job": job}
        print(json.dumps(line), flush=True)
        outcome = measure(json.loads(setting), json.loads(job)["dtype"], device)
        print(json.dumps({**line, "outcome": outcome}), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
