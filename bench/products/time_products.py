"""Times PyTorch's matrix products in device time, and prints a line of JSON for each job.

    python3 time_products.py cuda:0 EFFORT JOB ...

EFFORT is an Effort of ../timing.ts and each JOB a PeerJob of group.ts, both as JSON.
"""

import json
import sys
from pathlib import Path
from typing import Any, Callable

import torch
import torch.nn.functional as F

sys.dont_write_bytecode = True
sys.path.append(str(Path(__file__).parent.parent))
import expert_calls  # noqa: E402
from passes import Call, Pass, clock_pass, median_milliseconds, run_all  # noqa: E402

Job = dict[str, Any]


def linear_calls(job: Job, device: torch.device) -> list[Call]:
    m, n, k = job["m"], job["n"], job["k"]
    x = torch.randn(m, k, dtype=torch.float16, device=device)
    weights = 0.02 * torch.randn(n, k, dtype=torch.float16, device=device)
    count = max(1, -(-job["rotation"] // (2 * n * k)))
    return [lambda copy=weights.clone(): F.linear(x, copy) for _ in range(count)]


def matmul_calls(job: Job, device: torch.device) -> list[Call]:
    """With a precision, the operands are FP16 already: PyTorch does not pay to convert them."""
    batch, m, n, k = job["batch"], job["m"], job["n"], job["k"]
    dtype = getattr(torch, job.get("precision", job["dtype"]))

    def normal(*shape: int) -> torch.Tensor:
        return torch.randn(batch, *shape, dtype=dtype, device=device).squeeze(0)

    left = (k, m) if job.get("transposeA") else (m, k)
    a, b = normal(*left), normal(k, n)
    gate = normal(*left) if job.get("gated") else None
    residual = normal(m, n) if job.get("residual") else None

    def call() -> torch.Tensor:
        hidden = a if gate is None else F.silu(gate) * a
        product = (hidden.mT if job.get("transposeA") else hidden) @ b
        return product if residual is None else product + residual

    return [call]


def graph_pass(calls: list[Call], stream: torch.cuda.Stream) -> Pass:
    """Replays a CUDA graph from a cold L2 cache. `stream` must be the current one."""
    run_all(calls)  # cuBLAS cannot set itself up during a capture.
    stream.synchronize()
    graph = torch.cuda.CUDAGraph()
    graph.capture_begin()
    try:
        run_all(calls)
    finally:
        graph.capture_end()
    return cold_pass(graph.replay, stream)


def cold_pass(submit: Callable[[], None], stream: torch.cuda.Stream) -> Pass:
    cache_bytes = torch.cuda.get_device_properties(stream.device).L2_cache_size
    ballast = torch.empty(4 * cache_bytes, dtype=torch.uint8, device=stream.device)
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))

    def run() -> float:
        # The device is still flushing while Python submits, so only its waits are timed.
        for _ in range(4):
            ballast.fill_(1)
        start.record()
        submit()
        end.record()
        end.synchronize()
        return start.elapsed_time(end)

    return run


def microseconds(job: Job, device: torch.device, effort: dict[str, float]) -> float:
    makers = {"linear": linear_calls, "matmul": matmul_calls, **expert_calls.MAKERS}
    calls = makers[job["op"]](job, device)
    if device.type != "cuda":
        run = clock_pass(calls)
    elif job["op"] == "loop":  # It waits for the device, which a graph cannot.
        run = cold_pass(lambda: run_all(calls), torch.cuda.current_stream())
    else:
        run = graph_pass(calls, torch.cuda.current_stream())
    return 1e3 * median_milliseconds(run, effort) / len(calls)


def open_device(device_id: str) -> torch.device:
    device = torch.device(device_id)
    torch.manual_seed(0)
    torch.set_float32_matmul_precision("highest")  # No TF32.
    if device.type == "cuda":
        torch.cuda.set_device(device)
    return device


def main(device_id: str, effort: str, *jobs: str) -> None:
    device = open_device(device_id)
    if device.type == "cuda":
        torch.cuda.set_stream(torch.cuda.Stream())  # The default stream cannot be captured.
    for job in jobs:
        row: dict[str, Any] = {"version": str(torch.__version__), "job": job}
        try:
            row["microseconds"] = microseconds(json.loads(job), device, json.loads(effort))
        except Exception as error:  # Reported with the job, so that the others still run.
            row["failure"] = str(error).partition("\n")[0]
        print(json.dumps(row), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
