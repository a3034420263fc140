"""Times PyTorch's Cholesky from host to host, and prints a line of JSON for each shape.

    python3 time_pytorch.py cuda:0 4096x32 1x4096
"""

import json
import statistics
import sys
import time
from typing import Callable

import torch

FEWEST_PASSES = 3
MOST_PASSES = 41
SECONDS = 0.25

# Gives the factor and info, on the host.
Call = Callable[[], tuple[torch.Tensor, torch.Tensor]]


def covariance(batch: int, n: int, device: torch.device) -> torch.Tensor:
    x = torch.randn(batch, n, n, device=device)
    a = x @ x.mT / n
    a.diagonal(dim1=-2, dim2=-1).add_(0.01)
    return a.cpu()


def pageable_call(a: torch.Tensor, device: torch.device) -> Call:
    def call() -> tuple[torch.Tensor, torch.Tensor]:
        factor, info = torch.linalg.cholesky_ex(a.to(device))
        return factor.cpu(), info.cpu()

    return call


def pinned_call(a: torch.Tensor, device: torch.device) -> Call:
    on_gpu = device.type == "cuda"
    source = a.pin_memory() if on_gpu else a
    host_factor = torch.empty(a.shape, pin_memory=on_gpu)
    host_info = torch.empty(a.shape[0], dtype=torch.int32, pin_memory=on_gpu)

    def call() -> tuple[torch.Tensor, torch.Tensor]:
        factor, info = torch.linalg.cholesky_ex(source.to(device, non_blocking=True))
        host_factor.copy_(factor, non_blocking=True)
        host_info.copy_(info, non_blocking=True)
        if on_gpu:
            torch.cuda.synchronize(device)
        return host_factor, host_info

    return call


def seconds_of(call: Call) -> float:
    """The result is freed after the clock has stopped."""
    start = time.perf_counter()
    _factor, info = call()
    seconds = time.perf_counter() - start
    if info.any():
        raise RuntimeError("PyTorch reported a breakdown")
    return seconds


def median_microseconds(call: Call) -> float:
    seconds_of(call)
    times: list[float] = []
    while len(times) < FEWEST_PASSES or (len(times) < MOST_PASSES and sum(times) < SECONDS):
        times.append(seconds_of(call))
    return 1e6 * statistics.median(times)


def main(device_id: str, *shapes: str) -> None:
    device = torch.device(device_id)
    torch.manual_seed(0)
    for shape in shapes:
        batch, n = map(int, shape.split("x"))
        a = covariance(batch, n, device)
        row = {
            "version": str(torch.__version__),
            "batch": batch,
            "n": n,
            "pageable": median_microseconds(pageable_call(a, device)),
            "pinned": median_microseconds(pinned_call(a, device)),
        }
        print(json.dumps(row), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
