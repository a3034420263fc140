"""The operands of the drawn cases, as arrays of either peer. Their values do not affect a time."""

from typing import Any

from peer_jobs import Array

Case = dict[str, Any]

PRODUCTS = ("matmul", "gram")
SOLVES = ("solveTriangular", "choleskySolve", "choleskyInverse")


def product_operands(case: Case, peer: Any) -> list[Array]:
    """As they are multiplied: a transposed one is a view."""
    batch, m, n, k = case["batch"], case["m"], case["n"], case["k"]

    def operand(name: str, rows: int, columns: int, transposed: bool) -> Array:
        lead = [batch] if batch > 1 and case.get("shared") != name else []
        x = peer.normal(lead + ([columns, rows] if transposed else [rows, columns]), case["dtype"])
        if case["dtype"] == "float16":
            x *= k**-0.25
        return x.swapaxes(-1, -2) if transposed else x

    a = operand("a", m, k, case["transposeA"])
    return [a, a.swapaxes(-1, -2) if case["op"] == "gram" else operand("b", k, n, case["transposeB"])]


def solve_operands(case: Case, peer: Any) -> list[Array]:
    """A factor and right-hand sides, column-major as the libraries under both peers need them."""
    lead, n = [case["batch"]] if case["batch"] > 1 else [], case["n"]
    noise = peer.normal([*lead, n, n], case["dtype"]) * (0.08 / n**0.5)
    stored = peer.module.tril(noise) if case["upper"] else peer.module.triu(noise)
    peer.add_diagonal(stored, 1)
    sides = peer.normal([*lead, case["k"], n], case["dtype"])
    return [stored.swapaxes(-1, -2), sides.swapaxes(-1, -2)]


def method_operands(case: Case, peer: Any) -> list[Any]:
    op, other = case["op"], case.get("other")
    x = peer.normal(case["shape"], case["dtype"])
    if not isinstance(other, list):
        return [peer.module.exp(x) if op == "log" else x, x if other is None else other]
    y = peer.normal(other, case["dtype"])
    return [x, y > 0 if op == "where" else peer.module.exp(y) if op == "div" else y]


def array_operands(case: Case, peer: Any) -> list[Any]:
    shape, dtype = case["shape"], case["dtype"]
    if case["op"] == "take":
        return [peer.normal(shape, dtype), peer.indices(shape[0], case["count"])]
    axis = case["axis"]
    return [[peer.normal([*shape[:axis], n, *shape[axis + 1 :]], dtype) for n in case["lengths"]], None]


def operands_of(case: Case, peer: Any) -> list[Any]:
    """Always two, though a call may not need the second."""
    if case["op"] in PRODUCTS:
        return product_operands(case, peer)
    if case["op"] in ("take", "concat"):
        return array_operands(case, peer)
    return solve_operands(case, peer) if case["op"] in SOLVES else method_operands(case, peer)
