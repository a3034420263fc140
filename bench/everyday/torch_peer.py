"""The everyday groups' jobs and calls in eager PyTorch, without TF32, for time_peer.py."""

import math
import sys
from pathlib import Path
from typing import Any, Callable

import torch
from torch import Tensor
from torch.linalg import solve_triangular

sys.path.append(str(Path(__file__).parent.parent / "solves"))
from passes import Call, Pass, clock_pass
from peer_jobs import NOISE, PENALTY
from peer_operands import Case, operands_of
from time_solves import event_pass, open_device

Draw = Callable[[list[int]], Tensor]


def add_diagonal(a: Tensor, amount: float) -> Tensor:
    a.diagonal(dim1=-2, dim2=-1).add_(amount)
    return a


def cholesky(a: Tensor) -> Tensor:
    """Unlike torch.linalg.cholesky, this does not wait for the device."""
    return torch.linalg.cholesky_ex(a).L


def ridge(x: Tensor, y: Tensor, sizes: list[int], draw: Draw) -> Tensor:
    return torch.cholesky_solve(x.mT @ y, cholesky(add_diagonal(x.mT @ x, PENALTY)))


def gaussian_process(x: Tensor, y: Tensor, sizes: list[int], draw: Draw) -> Tensor:
    n, d = sizes
    factor = cholesky(add_diagonal(torch.exp(torch.cdist(x, x) ** 2 * (-0.5 / d)), NOISE))
    z = solve_triangular(factor, y, upper=False)
    return -0.5 * (z.square().sum() + 2 * factor.diagonal().log().sum() + n * math.log(2 * math.pi))


def mahalanobis(x: Tensor, sizes: list[int], draw: Draw) -> Tensor:
    centred = x - x.mean(0)
    factor = cholesky(centred.mT @ centred / (len(x) - 1))
    # All sides multiply by the inverse, as PyTorch's solve of millions of columns is very slow.
    identity = torch.eye(len(factor), dtype=x.dtype, device=x.device)
    inverse = solve_triangular(factor, identity, upper=False)
    return torch.linalg.vector_norm(centred @ inverse.mT, dim=1)


def draws(covariance: Tensor, mean: Tensor, sizes: list[int], draw: Draw) -> Tensor:
    return (draw(sizes) @ cholesky(covariance).mT + mean).clamp(min=0).sum(1)


def kalman(p: Tensor, f: Tensor, h: Tensor, sizes: list[int], draw: Draw) -> Tensor:
    predicted = add_diagonal(f @ p @ f.mT, NOISE)
    hp = h @ predicted
    w = solve_triangular(cholesky(add_diagonal(hp @ h.mT, NOISE)), hp, upper=False)
    return predicted - w.mT @ w


def triangular(case: Case, t: Tensor, b: Tensor) -> Tensor:
    turned = case["transpose"]
    return solve_triangular(t.mT if turned else t, b, upper=case["upper"] != turned)


CALLS: dict[str, Callable[[Case, Any, Any], Tensor]] = {
    "matmul": lambda case, a, b: a @ b,
    "gram": lambda case, a, b: a @ b,
    "add": lambda case, x, y: x + y,
    "sub": lambda case, x, y: x - y,
    "mul": lambda case, x, y: x * y,
    "div": lambda case, x, y: x / y,
    "maximum": lambda case, x, y: torch.maximum(x, y) if torch.is_tensor(y) else x.clamp(min=y),
    "where": lambda case, x, mask: torch.where(mask, x, 0.0),
    "exp": lambda case, x, _: x.exp(),
    "log": lambda case, x, _: x.log(),
    "sin": lambda case, x, _: x.sin(),
    "sum": lambda case, x, _: x.sum(case["axis"]),
    "max": lambda case, x, _: x.amax(case["axis"]),
    "argmax": lambda case, x, _: x.argmax(case["axis"]),
    "logSumExp": lambda case, x, _: x.logsumexp(case["axis"]),
    "transpose": lambda case, x, _: x.mT.contiguous(),
    "squaredDistances": lambda case, x, y: torch.cdist(x, y) ** 2,
    "randn": lambda case, x, _: torch.randn_like(x),
    "take": lambda case, x, indices: x.index_select(0, indices),
    "concat": lambda case, pieces, _: torch.cat(pieces, case["axis"]),
    "permute": lambda case, x, _: x.permute(case["axes"]).contiguous(),
    "softmax": lambda case, x, _: x.softmax(case["axis"]),
    "cumsum": lambda case, x, _: x.cumsum(case["axis"]),
    "solveTriangular": triangular,
    "choleskySolve": lambda case, t, b: torch.cholesky_solve(b, t, case["upper"]),
    "choleskyInverse": lambda case, t, _: torch.cholesky_inverse(t, case["upper"]),
}


class Peer:
    module = torch
    title = f"PyTorch {torch.__version__}"
    add_diagonal = staticmethod(add_diagonal)
    jobs = {
        "ridge": ridge,
        "groupedRidge": ridge,
        "gaussianProcess": gaussian_process,
        "mahalanobis": mahalanobis,
        "draws": draws,
        "kalman": kalman,
    }

    def __init__(self, device_id: str, setting: dict[str, Any]) -> None:
        self.device = open_device(device_id)
        self.on_gpu = self.device.type == "cuda"
        self.ballast = setting["ballast"]
        # How many numbers of batchlin's stream to compute at a time.
        self.stretch = 2**23 if self.on_gpu else 2**15
        if not self.on_gpu:
            torch.set_num_threads(setting["threads"])

    def arange(self, start: int, end: int) -> Tensor:
        return torch.arange(start, end, device=self.device)

    def convert(self, x: Tensor, dtype: str) -> Tensor:
        return x.to(getattr(torch, dtype))

    def normal(self, shape: list[int], dtype: str) -> Tensor:
        return torch.randn(shape, dtype=getattr(torch, dtype), device=self.device)

    def indices(self, end: int, count: int) -> Tensor:
        return torch.randint(end, [count], device=self.device)

    def synchronize(self) -> None:
        if self.on_gpu:
            torch.cuda.synchronize()

    def call_of(self, case: Case) -> Call:
        call, operands = CALLS[case["op"]], operands_of(case, self)
        return lambda: call(case, *operands)

    def pass_of(self, call: Call) -> Pass:
        return event_pass(call, self.ballast, self.device) if self.on_gpu else clock_pass([call])
