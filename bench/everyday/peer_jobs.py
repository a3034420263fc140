"""The inputs of the jobs of job-list.ts, number for number, as arrays of either peer."""

import math
from typing import Any, Callable

PENALTY = 0.5
NOISE = 0.1

Array = Any
Normal = Callable[[list[int], int], Array]

WORD = 0xFFFFFFFF


class Stream:
    """batchlin's randn in float64, from its definition in docs/tensors.md."""

    def __init__(self, peer: Any) -> None:
        self.peer = peer
        self.known: dict[int, Array] = {}

    def forget(self) -> None:
        self.known.clear()

    def normal(self, shape: list[int], seed: int) -> Array:
        """A view of numbers that are kept for later calls, so it must not be changed."""
        count, step = math.prod(shape), self.peer.stretch
        parts = [self.known[seed]] if seed in self.known else []
        for start in range(sum(map(len, parts)), count, step):
            parts.append(self.compute(self.peer.arange(start, start + step), seed))
        self.known[seed] = parts[0] if len(parts) == 1 else self.peer.module.concatenate(parts)
        return self.known[seed][:count].reshape(shape)

    def compute(self, index: Array, seed: int) -> Array:
        """The words are int64, whose products wrap with all 64 bits right."""
        x = [index & WORD, index >> 32, 0, 0]
        key = [seed & WORD, seed >> 32]
        for _ in range(10):
            p, q = x[0] * 0xD2511F53, x[2] * 0xCD9E8D57
            x = [(q >> 32 & WORD) ^ x[1] ^ key[0], q & WORD, (p >> 32 & WORD) ^ x[3] ^ key[1], p & WORD]
            key = [key[0] + 0x9E3779B9 & WORD, key[1] + 0xBB67AE85 & WORD]
        u, v = (self.peer.convert(x[i + 1] << 21 | x[i] >> 11, "float64") for i in (0, 2))
        lib = self.peer.module
        return lib.sqrt(-2 * lib.log((u + 1) * 2.0**-53)) * lib.cos(v * (2 * math.pi * 2.0**-53))


def covariances(lead: list[int], n: int, normal: Normal) -> Array:
    root = normal([*lead, n, 2 * n], 2)
    return root @ root.swapaxes(-1, -2) / (2 * n)


def ridge(sizes: list[int], normal: Normal) -> list[Array]:
    x = normal(sizes, 1)
    return [x, x @ normal([sizes[-1], 1], 2) + normal([*sizes[:-1], 1], 3)]


def gaussian_process(sizes: list[int], normal: Normal) -> list[Array]:
    return [normal(sizes, 1), normal([sizes[0], 1], 2)]


def mahalanobis(sizes: list[int], normal: Normal) -> list[Array]:
    n, d = sizes
    return [normal([n, d], 1) + 0.5 * normal([n, 1], 2) + normal([d], 3)]


def draws(sizes: list[int], normal: Normal) -> list[Array]:
    return [covariances([], sizes[1], normal), normal([sizes[1]], 3)]


def kalman(sizes: list[int], normal: Normal) -> list[Array]:
    count, n, m = sizes
    f, h = normal([count, n, n], 1), normal([count, m, n], 3)
    return [covariances([count], n, normal), f / math.sqrt(n), h / math.sqrt(n)]


INPUTS = {
    "ridge": ridge,
    "groupedRidge": ridge,
    "gaussianProcess": gaussian_process,
    "mahalanobis": mahalanobis,
    "draws": draws,
    "kalman": kalman,
}
