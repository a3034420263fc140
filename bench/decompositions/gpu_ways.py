"""The ways of cuSOLVER, cuBLAS and PyTorch to do each operation.

These libraries are column-major, so a batch of m x n matrices is a tensor of [batch, n, m].
"""

import ctypes
import sys
from pathlib import Path
from typing import Any, Callable

import torch
from torch import Tensor

sys.path.append(str(Path(__file__).parent.parent / "solves"))
from contest import Case, Run, Way
from cuda_libraries import DATA_TYPES, LETTERS, Cusolver, Library
from passes import Call, Pass, run_all
from time_solves import event_pass, open_device

# cusolverEigMode_t, cublasFillMode_t, and the flags for reduced factors.
VECTORS, LOWER, ECONOMY, SOME = 1, 0, 1, ord("S")
# Of gesvdjBatched.
LARGEST_JACOBI = 32
# A larger batch is also tried in parts, in case it passes a limit on the size of a grid.
PART = 32768
# From this order on, the polar method is the likeliest winner.
POLAR_FROM = 192
KEPT_BYTES = 2**32


def norm1(a: Tensor) -> Tensor:
    return a.abs().sum(-2).amax(-1)


def svd_ratio(a: Tensor, u: Tensor, s: Tensor, v: Tensor) -> float:
    """As ratios.ts has it."""
    epsilon = torch.finfo(a.dtype).eps
    a, u, s, v = (each.double() for each in (a, u, s, v))
    identity = torch.eye(s.shape[-1], dtype=s.dtype, device=s.device)
    ratios = [norm1((u * s[:, None]) @ v.mT - a) / norm1(a) / a.shape[-2]]
    ratios += [norm1(q.mT @ q - identity) / q.shape[-2] for q in (u, v)]
    return torch.stack(ratios).max().item() / epsilon


class Members:
    """Consecutive members of a batch, with room for any routine's results."""

    def __init__(self, a: Tensor, values: Tensor, u: Tensor, v: Tensor, info: Tensor) -> None:
        self.a, self.values, self.u, self.v, self.info = a, values, u, v, info
        self.batch, self.n, self.m = a.shape
        self.type = DATA_TYPES[a.dtype]

    def pointers(self, to: Tensor) -> Tensor:
        steps = torch.arange(self.batch, device=to.device)
        return to.data_ptr() + steps * (to.stride(0) * to.itemsize)

    def pivots(self) -> Tensor:
        return torch.empty(self.batch, self.n, dtype=torch.int32, device=self.a.device)


class Routines:
    """Each gives the call of one routine on some members."""

    def __init__(self) -> None:
        self.solver = Cusolver()
        self.blas = Library("cublas", "libcublas.so", "Create_v2")
        self.syevj_info = self.solver.create("CreateSyevjInfo")
        self.gesvdj_info = self.solver.create("CreateGesvdjInfo")

    def getrfBatched(self, x: Members) -> Call:
        name = LETTERS[x.a.dtype] + "getrfBatched"
        return self.blas.routine(name, x.n, x.pointers(x.a), x.n, x.pivots(), x.info, x.batch)

    def getrf(self, x: Members) -> Call:
        name, matrix = LETTERS[x.a.dtype] + "getrf", [x.n, x.n, x.a, x.n]
        space = self.solver.space(self.solver.elements(name, matrix, []) * x.a.itemsize)
        return self.solver.routine(name, *matrix, space, x.pivots(), x.info)

    def geqrfBatched(self, x: Members) -> Call:
        name, info = LETTERS[x.a.dtype] + "geqrfBatched", ctypes.pointer(ctypes.c_int())
        matrices, taus = x.pointers(x.a), x.pointers(x.values)
        return self.blas.routine(name, x.m, x.n, matrices, x.m, taus, info, x.batch)

    def Xgeqrf(self, x: Members) -> Call:
        before = [x.m, x.n, x.type, x.a, x.m, x.type, x.values, x.type]
        return self.solver.generic("Xgeqrf", before, x.info, [])

    def XsyevBatched(self, x: Members) -> Call:
        before = [VECTORS, LOWER, x.n, x.type, x.a, x.n, x.type, x.values, x.type]
        return self.solver.generic("XsyevBatched", before, x.info, [x.batch])

    def syevjBatched(self, x: Members) -> Call:
        before = [VECTORS, LOWER, x.n, x.a, x.n, x.values]
        return self.solver.typed("syevjBatched", x.a, before, x.info, [self.syevj_info, x.batch])

    def gesvdjBatched(self, x: Members) -> Call:
        before = [VECTORS, x.m, x.n, x.a, x.m, x.values, x.u, x.m, x.v, x.n]
        return self.solver.typed("gesvdjBatched", x.a, before, x.info, [self.gesvdj_info, x.batch])

    def gesvdj(self, x: Members) -> Call:
        before = [VECTORS, ECONOMY, x.m, x.n, x.a, x.m, x.values, x.u, x.m, x.v, x.n]
        return self.solver.typed("gesvdj", x.a, before, x.info, [self.gesvdj_info])

    def Xgesvd(self, x: Members) -> Call:
        return self.solver.generic("Xgesvd", [SOME, SOME, *self.factors(x)], x.info, [])

    def Xgesvdp(self, x: Members) -> Call:
        before, error = [VECTORS, ECONOMY, *self.factors(x)], ctypes.pointer(ctypes.c_double())
        return self.solver.generic("Xgesvdp", before, x.info, [error])

    def factors(self, x: Members) -> list[Any]:
        kind = x.type
        return [x.m, x.n, kind, x.a, x.m, kind, x.values, kind, x.u, x.m, kind, x.v, x.n, kind]


TORCH_CALLS: dict[str, Callable[[Tensor, Tensor], Any]] = {
    "solve": torch.linalg.solve_ex,
    "inv": lambda a, _: torch.linalg.inv_ex(a),
    "lstsq": torch.linalg.lstsq,
}


class Peer:
    def __init__(self, device_id: str, setting: dict[str, Any]) -> None:
        self.device = open_device(device_id)
        self.ballast = setting["ballast"]
        # This loads PyTorch's own copies of the libraries.
        torch.linalg.cholesky_ex(torch.eye(2, device=self.device))
        self.routines = Routines()
        self.title = f"cuSOLVER {self.routines.solver.version()} and PyTorch {torch.__version__}"

    def normal(self, case: Case, *sides: int) -> Tensor:
        dtype = getattr(torch, case["dtype"])
        return torch.randn(case["batch"], *sides, dtype=dtype, device=self.device)

    def direct(self, name: str, step: int, case: Case) -> Run:
        """The routine takes `step` members at a time."""
        batch, m, n, is_svd = case["batch"], case["m"], case["n"], case["op"] == "svd"
        source = self.normal(case, n, m)
        a, values = torch.empty_like(source), source.new_empty(batch, n)
        # The batched Jacobi method has no reduced form.
        u = source.new_empty(batch, (m if name == "gesvdjBatched" else n) * is_svd, m)
        v = source.new_empty(batch, n * is_svd, n)
        info = source.new_zeros(batch, dtype=torch.int32)
        parts = zip(*(each.split(step) for each in (a, values, u, v, info)))
        calls = [getattr(self.routines, name)(Members(*part)) for part in parts]

        def judge() -> float:
            if (info < 0).any().item():
                raise RuntimeError("it refused an argument")
            right = v if name == "Xgesvd" else v.mT
            return svd_ratio(source.mT, u[:, :n].mT, values, right) if is_svd else 0.0

        return Run(lambda: run_all(calls), lambda: a.copy_(source), judge)

    def through_torch(self, step: int, case: Case) -> Run:
        a, b = self.normal(case, case["n"], case["m"]).mT, self.normal(case, 1, case["m"]).mT
        parts = list(zip(a.split(step), b.split(step)))
        return Run(lambda: [TORCH_CALLS[case["op"]](*part) for part in parts])

    def ways_of(self, case: Case) -> list[Way]:
        op, batch, m, n = case["op"], case["batch"], case["m"], case["n"]

        def in_steps(name: str, prepare: Callable[[int, Case], Run]) -> list[Way]:
            whole = Way(name, lambda one: prepare(one["batch"], one))
            parted = Way(f"{name} in parts", lambda one: prepare(PART, one))
            return [whole, parted] if batch > PART else [whole]

        def batched(name: str) -> list[Way]:
            return in_steps(name, lambda step, one: self.direct(name, step, one))

        def looped(*names: str) -> list[Way]:
            loop = lambda name: lambda one: self.direct(name, 1, one)
            return [Way(f"looped {name}", loop(name), looped=True) for name in names]

        if op in TORCH_CALLS:
            return in_steps(f"PyTorch's {op}", self.through_torch)
        if op == "eigh":
            return batched("XsyevBatched") + batched("syevjBatched")
        if op == "svd":
            names = ["gesvdj", "Xgesvd"]
            names.insert(0 if n >= POLAR_FROM else 2, "Xgesvdp")
            return (batched("gesvdjBatched") if m <= LARGEST_JACOBI else []) + looped(*names)
        loop = looped("getrf" if op == "lu" else "Xgeqrf")
        together = batched("getrfBatched" if op == "lu" else "geqrfBatched") if batch > 1 else []
        # The loop is quick to time, and its time lets a hopeless batched routine be dropped.
        return loop + together

    def pass_of(self, run: Run) -> Pass:
        timed = event_pass(run.call, self.ballast, self.device)

        def restored() -> float:
            run.restore()
            return timed()

        return restored

    def settle(self) -> None:
        """Leaves the card's memory to batchlin."""
        torch.cuda.synchronize()
        self.routines.solver.spaces.clear()
        if torch.cuda.memory_reserved() > KEPT_BYTES:
            torch.cuda.empty_cache()
