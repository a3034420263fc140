"""Writes expected.json: calls of the tensor methods, and what NumPy and SciPy give in float64.

Run it from the project's root: python3 test/tensor/expected.py

An argument such as "$x" names an input. Every input is exact in float16.
"""

import json
import math
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import expit, softmax

np.seterr(all="ignore")
rng = np.random.default_rng(16)


def eighths(*shape):
    return rng.integers(-20, 21, shape) / 8


INPUTS = {
    "x": eighths(2, 3, 4),
    "y": eighths(2, 2, 4),
    "row": eighths(4),
    "edges": np.array([np.nan, -np.inf, np.inf, 0, -1, 1, 2**-14, -(2**-10), 0.6875, -0.75, 5, -4]),
    "holes": np.array([[1, np.nan, -2], [-np.inf, 3, 3], [np.inf, 0, 0], [-np.inf] * 3]),
    "empty": np.zeros((2, 0)),
    "counts": rng.integers(-9, 10, (3, 4)).astype(np.int32),
    "picks": np.array([[1, -2], [0, 1]], np.int32),
    "one": np.array(-1, np.int32),
    "along": rng.integers(-3, 3, (2, 1, 4)).astype(np.int32),
    "lone": np.array([[[2], [0], [1]]], np.int32),
}
x, y, row, edges, holes, empty, counts, picks, one, along, lone = INPUTS.values()
CASES = []


def case(subject, method, args, result, exact=True):
    CASES.append(dict(on=subject, method=method, args=args, exact=exact, **plain(result)))


def plain(array):
    array = np.asarray(array)
    whole = array.dtype.kind in "biu"
    values = [int(v) if whole else v if math.isfinite(v) else str(v) for v in array.ravel().tolist()]
    return {"int32": whole, "shape": array.shape, "values": values}


def uniform(count, seed):
    """The stream of device.rand, as docs/tensors.md defines it, to 11 bits."""
    tops = []
    for index in range(count):
        w, key = [index, 0, 0, 0], [seed % 2**32, seed >> 32 | 2**31]
        for _ in range(10):
            p, q = w[0] * 0xD2511F53, w[2] * 0xCD9E8D57
            w = [q >> 32 ^ w[1] ^ key[0], q % 2**32, p >> 32 ^ w[3] ^ key[1], p % 2**32]
            key = [(key[0] + 0x9E3779B9) % 2**32, (key[1] + 0xBB67AE85) % 2**32]
        tops.append(w[1] >> 21)
    return np.array(tops) / 2**11


# Picking.
case("x", "take", ["$picks"], x.take(picks, 0))
case("x", "take", ["$picks", {"axis": -1}], x.take(picks, -1))
case("x", "take", ["$one", {"axis": 1}], x.take(one, 1))
case("counts", "take", ["$picks", {"axis": 1}], counts.take(picks, 1))
case("x", "takeAlong", ["$along"], np.take_along_axis(x, along, -1))
case("x", "takeAlong", ["$along", {"axis": 1}], np.take_along_axis(x, along, 1))
case("x", "takeAlong", ["$lone"], np.take_along_axis(x, lone, -1))
case("x", "slice", [1, -1, {"axis": 2}], x[:, :, 1:-1])
for name in ("tril", "triu"):
    case("x", name, [], getattr(np, name)(x))
    for k in (-1, 2, -9, 9):
        case("counts", name, [k], getattr(np, name)(counts, k))
    case("holes", name, [-1], getattr(np, name)(holes, -1))

# Arranging.
for axes in ([2, 1, 0], [1, 0, 2], [-1, 0, 1]):
    case("x", "permute", [axes], x.transpose(axes))
case("counts", "windows", [2], sliding_window_view(counts, 2, 0))
case("y", "windows", [2, {"axis": -1, "step": 2}], sliding_window_view(y, 2, -1)[:, :, ::2])
case("x", "windows", [2, {"axis": 1, "step": 5}], sliding_window_view(x, 2, 1)[:, ::5])
case(None, "concat", [["$x", "$y"], {"axis": 1}], np.concatenate([x, y], 1))
case(None, "concat", [["$counts", "$counts"]], np.concatenate([counts, counts]))
case(None, "concat", [["$empty", "$empty"], {"axis": -1}], np.concatenate([empty, empty], -1))
case(None, "stack", [["$row", "$row", "$row"]], np.stack([row] * 3))
case(None, "stack", [["$y", "$y"], {"axis": -1}], np.stack([y, y], -1))
case(None, "stack", [["$one", "$one"]], np.stack([one, one]))

# Element-wise. 1 + tanh(u) is 2 expit(2u), which does not cancel.
gelu = edges * expit(2 * math.sqrt(2 / math.pi) * (edges + 0.044715 * edges**3))
for name, result in dict(
    tanh=np.tanh(edges),
    sigmoid=expit(edges),
    silu=edges * expit(edges),
    gelu=gelu,
    log1p=np.log1p(edges),
    expm1=np.expm1(edges),
).items():
    case("edges", name, [], result, exact=False)
for name in ("edges", "counts"):
    case(name, "abs", [], abs(INPUTS[name]))
    case(name, "neg", [], -INPUTS[name])
    case(name, "isFinite", [], np.isfinite(INPUTS[name]))
for power in (2, 0, -0.5, 3):
    case("edges", "pow", [power], np.power(edges, power), exact=False)
case("y", "pow", ["$row"], y**row, exact=False)
for name, compare in dict(
    gt=np.greater, ge=np.greater_equal, lt=np.less, le=np.less_equal, eq=np.equal, ne=np.not_equal
).items():
    case("edges", name, [1], compare(edges, 1))
    case("x", name, ["$row"], compare(x, row))
    case("counts", name, ["$row"], compare(counts, row))
    case("counts", name, [2.5], compare(counts, 2.5))

# Along axes.
norm = lambda a, axis, keepdims=False: np.sqrt(np.sum(a * a, axis, keepdims=keepdims))
for name, fold in dict(sum=np.sum, mean=np.mean, max=np.max, min=np.min, norm=norm).items():
    exact = name not in ("mean", "norm")
    case("x", name, [], fold(x, None), exact)
    for axis in (0, -1, (0, 2), (-1, 1), (0, 1, 2)):
        case("x", name, [axis], fold(x, axis), exact)
    case("x", name, [[2, 0], {"keepDims": True}], fold(x, (2, 0), keepdims=True), exact)
    case("row", name, [[]], fold(row, ()), exact)
    case("holes", name, [1], fold(holes, 1), exact)
    case("counts", name, [0], fold(counts, 0), exact)
case("empty", "mean", [1], np.full(2, np.nan))
case("empty", "norm", [1], norm(empty, 1))
for name in ("x", "holes", "counts"):
    case(name, "argmin", [], INPUTS[name].argmin())
    case(name, "cumsum", [], INPUTS[name].cumsum())
    case(name, "trace", [], np.linalg.trace(INPUTS[name]))
    for axis in (0, 1):
        case(name, "argmin", [axis], INPUTS[name].argmin(axis))
        case(name, "cumsum", [axis], INPUTS[name].cumsum(axis))
case("empty", "cumsum", [0], empty.cumsum(0))
case("empty", "trace", [], np.linalg.trace(empty))
case("y", "softmax", [], softmax(y), exact=False)
for name, axis in (("x", 1), ("x", -1), ("holes", 1), ("holes", 0)):
    case(name, "softmax", [axis], softmax(INPUTS[name], axis), exact=False)

# Creators.
case(None, "ones", [[2, 3], {}], np.ones((2, 3)))
case(None, "full", [[3], -2.5, {}], np.full(3, -2.5))
case(None, "full", [[], 2**31 - 1, {"dtype": "int32"}], np.full((), 2**31 - 1))
case(None, "arange", [2, 7, {}], np.arange(2.0, 7))
case(None, "arange", [7, 2, {}], np.arange(7.0, 2))
case(None, "arange", [0, 1, {"step": 0.1}], np.arange(0, 1, 0.1), exact=False)
case(None, "arange", [9, -4, {"step": -3, "dtype": "int32"}], np.arange(9, -4, -3))
case(None, "rand", [[3, 4], {"seed": 2**40 + 7, "dtype": "float16"}], uniform(12, 2**40 + 7).reshape(3, 4))

lines = lambda items: ",\n".join(json.dumps(item, separators=(",", ":")) for item in items)
inputs = lines({"name": name, **plain(array)} for name, array in INPUTS.items())
text = f'{{"inputs":[\n{inputs}\n],"cases":[\n{lines(CASES)}\n]}}\n'
Path(__file__).with_name("expected.json").write_text(text)
