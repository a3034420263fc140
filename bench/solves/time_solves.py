"""Times PyTorch's solves in device time, and prints lines of JSON: one as each job starts, and
more with its outcome, of which the last counts.

    python3 time_solves.py cuda:0 SETTING JOB ...

SETTING is a PeerSetting of pytorch.ts and each JOB a Problem of problem.ts, both as JSON.
"""

import json
import sys
from pathlib import Path
from typing import Any, Iterator

import torch

sys.dont_write_bytecode = True
sys.path.append(str(Path(__file__).parent.parent / "products"))
from time_products import Call, Job, Pass, clock_pass, median_milliseconds, open_device


def column_major(matrices: torch.Tensor) -> torch.Tensor:
    return matrices.mT.contiguous().mT


def ways_of(op: str, a: torch.Tensor, b: torch.Tensor) -> dict[str, Call]:
    """Operands are column-major beforehand, as the libraries under PyTorch need them."""
    b = column_major(b)

    def way(upper: bool) -> Call:
        def factor() -> torch.Tensor:
            return torch.linalg.cholesky_ex(a.mT, upper=upper).L

        if op == "solveSpd":
            return lambda: torch.cholesky_solve(b, factor(), upper)
        ready = column_major(factor())
        if op == "choleskySolve":
            return lambda: torch.cholesky_solve(b, ready, upper)
        return lambda: torch.cholesky_inverse(ready, upper)

    return {"lower": way(False), "upper": way(True)}


def event_pass(call: Call, ballast: dict[str, int], device: torch.device) -> Pass:
    """Starts from a cold L2 cache. These calls may wait for the device, so no graph can hold them."""
    memory = torch.empty(ballast["floats"], device=device)
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))

    def run() -> float:
        # The device is still flushing while Python submits the call, so that is not timed.
        for _ in range(ballast["fills"]):
            memory.zero_()
        start.record()
        call()
        end.record()
        end.synchronize()
        return start.elapsed_time(end)

    return run


def backward_error(a: torch.Tensor, x: torch.Tensor, b: torch.Tensor) -> float:
    """As ../native/residual.h defines it, but with plain float64 sums."""
    epsilon = torch.finfo(a.dtype).eps
    a, x, b = a.double(), x.double(), b.double()
    errors = (b - a @ x).abs().amax(-2) / (a.abs() @ x.abs() + b.abs()).amax(-2)
    return errors.max().item() / epsilon


def measure(job: Job, device: torch.device, setting: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Yields the fastest so far of the ways that run and are right, in case the next one crashes."""
    batch, n, k = job["batch"], job["n"], job["k"]
    like = {"dtype": getattr(torch, job["dtype"]), "device": device}
    a = torch.randn(batch, n, n, **like)
    a = a @ a.mT / (2 * n)
    a = a + a.mT
    a.diagonal(dim1=-2, dim2=-1).add_(0.01)
    inverse = job["op"] == "choleskyInverse"
    b = torch.eye(n, **like).expand(batch, n, n) if inverse else torch.randn(batch, n, k, **like)
    a, b = a.squeeze(0), b.squeeze(0)

    times: list[dict[str, Any]] = []
    failures: list[RuntimeError] = []
    for variant, call in ways_of(job["op"], a, b).items():
        try:
            error = backward_error(a, call(), b)
            if not error <= setting["bound"]:
                raise RuntimeError(f"a backward error of {error:.3g} eps")
            on_gpu = device.type == "cuda"
            run = event_pass(call, setting["ballast"], device) if on_gpu else clock_pass([call])
            microseconds = 1e3 * median_milliseconds(run, setting["effort"])
            times.append({"variant": variant, "microseconds": microseconds, "error": error})
            yield min(times, key=lambda time: time["microseconds"])
        except RuntimeError as failure:
            failures.append(failure)
    if not times:
        raise failures[0]


def report(job: str, **rest: Any) -> None:
    print(json.dumps({"version": str(torch.__version__), "job": job, **rest}), flush=True)


def main(device_id: str, setting: str, *jobs: str) -> None:
    device = open_device(device_id)
    for job in jobs:
        report(job)
        try:
            for outcome in measure(json.loads(job), device, json.loads(setting)):
                report(job, outcome=outcome)
        except RuntimeError as error:
            report(job, outcome={"failure": str(error).partition("\n")[0]})
        if device.type == "cuda":
            torch.cuda.synchronize()  # After a fault this ends the process, which is of no more use.


if __name__ == "__main__":
    main(*sys.argv[1:])
