"""A mixture-of-experts layer as PyTorch models write it, for time_products.py.

Each maker takes an ExpertsJob of group.ts, and gives the calls of one pass.
"""

from typing import Any, Callable

import torch
import torch.nn.functional as F

Job = dict[str, Any]
Call = Callable[[], Any]
# An expert, the tokens that chose it, and as which of their choices.
Group = tuple[int, torch.Tensor, torch.Tensor]


def make_router(job: Job, device: torch.device, dtype: torch.dtype) -> Callable[..., Any]:
    d = job["d"]
    router = torch.randn(job["experts"], d, dtype=dtype, device=device)
    scale = torch.ones(d, dtype=dtype, device=device)

    def route(x: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        v = F.rms_norm(x, (d,), eps=1e-6) * d**-0.5 * scale
        weights, ids = torch.topk(F.softmax(F.linear(v, router), dim=-1), job["topK"])
        return ids, weights / weights.sum(dim=-1, keepdim=True)

    return route


def router_calls(job: Job, device: torch.device) -> list[Call]:
    x = torch.randn(job["tokens"], job["d"], device=device)
    routers = [make_router(job, device, torch.float32) for _ in range(job["calls"])]
    return [lambda route=route: route(x) for route in routers]


def loop_calls(job: Job, device: torch.device) -> list[Call]:
    """'knownLoop' is told each expert's tokens beforehand, so it fits in a CUDA graph."""
    experts, d, width = job["experts"], job["d"], job["width"]

    def normal(*shape: int) -> torch.Tensor:
        return torch.randn(*shape, dtype=torch.float16, device=device)

    x = normal(job["tokens"], d)
    gate_up, down = normal(experts, 2 * width, d).mul_(0.02), normal(experts, d, width).mul_(0.02)
    expert_scale = normal(experts)
    route = make_router(job, device, torch.float16)

    def groups_of(ids: torch.Tensor) -> list[Group]:
        return [(expert, *torch.where(ids == expert)) for expert in ids.unique().tolist()]

    known = groups_of(route(x)[0]) if job["op"] == "knownLoop" else None

    def call() -> torch.Tensor:
        ids, weights = route(x)
        weights = weights * expert_scale[ids]
        out = torch.zeros_like(x)
        for expert, tokens, choices in known or groups_of(ids):
            gate, up = F.linear(x[tokens], gate_up[expert]).chunk(2, dim=-1)
            y = F.linear(F.gelu(gate, approximate="tanh") * up, down[expert])
            out.index_add_(0, tokens, y * weights[tokens, choices, None])
        return out

    return [call]


def top_k_calls(job: Job, device: torch.device) -> list[Call]:
    logits = torch.randn(job["width"], device=device)
    return [lambda: torch.topk(logits, job["k"])]


MAKERS = {"router": router_calls, "loop": loop_calls, "knownLoop": loop_calls, "topK": top_k_calls}
