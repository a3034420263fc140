"""The everyday groups' jobs and calls in NumPy and SciPy, for time_peer.py."""

import math
from typing import Any, Callable

import numpy as np
import scipy
from numpy import ndarray
from scipy import linalg, special
from threadpoolctl import threadpool_limits

from passes import Call, Pass, clock_pass
from peer_jobs import NOISE, PENALTY
from peer_operands import Case, operands_of

Draw = Callable[[list[int]], ndarray]

# Up to this order, NumPy's batched LU beats a loop in Python over SciPy's triangular routines.
BATCHED_ORDER = 24


def add_diagonal(a: ndarray, amount: float) -> ndarray:
    np.einsum("...ii->...i", a)[...] += amount
    return a


def cholesky(a: ndarray) -> ndarray:
    """In place. The transpose of a symmetric matrix is the column-major one that LAPACK needs."""
    return linalg.cholesky(a.T, lower=True, overwrite_a=True, check_finite=False)


def forward(factor: ndarray, b: ndarray) -> ndarray:
    return linalg.solve_triangular(factor, b, lower=True, check_finite=False)


def squared_distances(x: ndarray, y: ndarray) -> ndarray:
    """By a product, as scikit-learn does: SciPy's cdist has one thread and one type."""
    result = (-2 * x) @ y.mT
    result += np.vecdot(x, x)[..., :, None]
    result += np.vecdot(y, y)[..., None, :]
    return np.maximum(result, 0, out=result)


def ridge(x: ndarray, y: ndarray, sizes: list[int], draw: Draw) -> ndarray:
    return np.linalg.solve(add_diagonal(x.mT @ x, PENALTY), x.mT @ y)


def gaussian_process(x: ndarray, y: ndarray, sizes: list[int], draw: Draw) -> ndarray:
    n, d = sizes
    factor = cholesky(add_diagonal(np.exp(squared_distances(x, x) * (-0.5 / d)), NOISE))
    z = forward(factor, y)
    return -0.5 * ((z * z).sum() + 2 * np.log(factor.diagonal()).sum() + n * math.log(2 * math.pi))


def mahalanobis(x: ndarray, sizes: list[int], draw: Draw) -> ndarray:
    centred = x - x.mean(0)
    factor = cholesky(centred.T @ centred / (len(x) - 1))
    z = centred @ forward(factor, np.eye(len(factor), dtype=x.dtype)).T
    return np.sqrt(np.einsum("ij,ij->i", z, z))


def draws(covariance: ndarray, mean: ndarray, sizes: list[int], draw: Draw) -> ndarray:
    return np.maximum(draw(sizes) @ np.linalg.cholesky(covariance).T + mean, 0).sum(1)


def kalman(p: ndarray, f: ndarray, h: ndarray, sizes: list[int], draw: Draw) -> ndarray:
    """NumPy has no batched triangular solve."""
    predicted = add_diagonal(f @ p @ f.mT, NOISE)
    hp = h @ predicted
    return predicted - hp.mT @ np.linalg.solve(add_diagonal(hp @ h.mT, NOISE), hp)


def solve_one(case: Case, t: ndarray, b: ndarray) -> ndarray:
    lower = not case["upper"]
    if case["op"] == "choleskyInverse":
        return linalg.get_lapack_funcs("potri", [t])(t, lower=lower)[0]
    if case["op"] == "choleskySolve":
        return linalg.cho_solve((t, lower), b, check_finite=False)
    return linalg.solve_triangular(t, b, int(case["transpose"]), lower, check_finite=False)


def solve(case: Case, t: ndarray, b: ndarray) -> Any:
    if t.ndim == 2:
        return solve_one(case, t, b)
    if case["n"] > BATCHED_ORDER:
        return [solve_one(case, *member) for member in zip(t, b)]
    if case["op"] == "solveTriangular":
        return np.linalg.solve(t.mT if case["transpose"] else t, b)
    a = t.mT @ t if case["upper"] else t @ t.mT
    return np.linalg.solve(a, b) if case["op"] == "choleskySolve" else np.linalg.inv(a)


generator = np.random.default_rng(0)

CALLS: dict[str, Callable[[Case, Any, Any], Any]] = {
    "matmul": lambda case, a, b: a @ b,
    "gram": lambda case, a, _: a @ a.mT,
    "add": lambda case, x, y: x + y,
    "sub": lambda case, x, y: x - y,
    "mul": lambda case, x, y: x * y,
    "div": lambda case, x, y: x / y,
    "maximum": lambda case, x, y: np.maximum(x, y),
    "where": lambda case, x, mask: np.where(mask, x, 0),
    "exp": lambda case, x, _: np.exp(x),
    "log": lambda case, x, _: np.log(x),
    "sin": lambda case, x, _: np.sin(x),
    "sum": lambda case, x, _: x.sum(case["axis"]),
    "max": lambda case, x, _: x.max(case["axis"]),
    "argmax": lambda case, x, _: x.argmax(case["axis"]),
    "logSumExp": lambda case, x, _: special.logsumexp(x, case["axis"]),
    "transpose": lambda case, x, _: np.ascontiguousarray(x.mT),
    "squaredDistances": lambda case, x, y: squared_distances(x, y),
    "randn": lambda case, x, _: generator.standard_normal(x.shape, x.dtype),
    "take": lambda case, x, indices: x.take(indices, 0),
    "concat": lambda case, pieces, _: np.concatenate(pieces, case["axis"]),
    "permute": lambda case, x, _: np.ascontiguousarray(x.transpose(case["axes"])),
    "softmax": lambda case, x, _: special.softmax(x, case["axis"]),
    "cumsum": lambda case, x, _: x.cumsum(case["axis"]),
    "solveTriangular": solve,
    "choleskySolve": solve,
    "choleskyInverse": solve,
}


class Peer:
    module = np
    title = f"NumPy {np.__version__} and SciPy {scipy.__version__}"
    add_diagonal = staticmethod(add_diagonal)
    # How many numbers of batchlin's stream to compute at a time.
    stretch = 2**13
    jobs = {
        "ridge": ridge,
        "groupedRidge": ridge,
        "gaussianProcess": gaussian_process,
        "mahalanobis": mahalanobis,
        "draws": draws,
        "kalman": kalman,
    }

    def __init__(self, device_id: str, setting: dict[str, Any]) -> None:
        threadpool_limits(setting["threads"])

    def arange(self, start: int, end: int) -> ndarray:
        return np.arange(start, end, dtype=np.int64)

    def convert(self, x: ndarray, dtype: str) -> ndarray:
        return x.astype(dtype, copy=False)

    def normal(self, shape: list[int], dtype: str) -> ndarray:
        """float16 has no BLAS and hardly any vector code here, so the peer is given float32."""
        return generator.standard_normal(shape, "float32" if dtype == "float16" else dtype)

    def indices(self, end: int, count: int) -> ndarray:
        return generator.integers(end, size=count)

    def synchronize(self) -> None:
        """NumPy's calls have ended when they return."""

    def call_of(self, case: Case) -> Call:
        call, operands = CALLS[case["op"]], operands_of(case, self)
        return lambda: call(case, *operands)

    def pass_of(self, call: Call) -> Pass:
        return clock_pass([call])
