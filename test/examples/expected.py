"""Writes expected.json: the tables of the examples, by scikit-learn and NumPy in float64.

Run it from the project's root, after `npm install`: python3 test/examples/expected.py
"""

import csv
import itertools
import json
import warnings
from pathlib import Path

import numpy as np
from scipy.special import softmax
from sklearn.decomposition import PCA
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ExpSineSquared, Matern, WhiteKernel
from sklearn.mixture import GaussianMixture
from sklearn.preprocessing import StandardScaler

DATA = Path("node_modules/vega-datasets/data")


def philox(shape, key):
    """The top 53 bits of each half of Philox4x32-10's output, for counters below 2^32."""
    low = np.uint64(0xFFFFFFFF)
    x0 = np.arange(np.prod(shape), dtype=np.uint64)
    x1 = x2 = x3 = np.zeros_like(x0)
    for turn in range(10):
        k0, k1 = (np.uint64(k % 2**32) for k in (key + turn * 0x9E3779B9, (key >> 32) + turn * 0xBB67AE85))
        p0, p1 = x0 * np.uint64(0xD2511F53), x2 * np.uint64(0xCD9E8D57)
        x0, x1, x2, x3 = (p1 >> 32) ^ x1 ^ k0, p1 & low, (p0 >> 32) ^ x3 ^ k1, p0 & low
    return ((x1 << 32 | x0) >> 11).reshape(shape), ((x3 << 32 | x2) >> 11).reshape(shape)


def randn(shape, seed):
    """The stream of device.randn, as docs/tensors.md defines it."""
    u, v = philox(shape, seed)
    return np.sqrt(-2 * np.log((u + 1) / 2.0**53)) * np.cos(2 * np.pi * (v / 2.0**53))


def rand(shape, seed):
    """That of device.rand."""
    return philox(shape, seed + 2**63)[0] / 2.0**53


def co2():
    rows = list(csv.DictReader((DATA / "co2-concentration.csv").read_text().splitlines()))
    t = np.array([[1970 + np.datetime64(row["Date"]).astype(int) / 365.25] for row in rows])
    ppm = np.array([float(row["CO2"]) for row in rows])

    def fit(trend, memory, noise):
        seasons = 2.5**2 * ExpSineSquared(1.3, 1) * RBF(100)
        kernel = 200**2 * RBF(trend) + seasons + Matern(memory, nu=0.5) + WhiteKernel(noise**2)
        return GaussianProcessRegressor(kernel, alpha=0, optimizer=None).fit(t, ppm - ppm.mean())

    grid = itertools.product([50, 100, 200], [4, 8, 16], [0.15, 0.2, 0.3])
    scores = [[*row, fit(*row).log_marginal_likelihood_value_] for row in grid]
    scores.sort(key=lambda row: -row[3])
    years = np.arange(2025, 2041, 5)
    mean, deviation = fit(*scores[0][:3]).predict(years[:, None], return_std=True)
    return [scores[:8], np.column_stack([years, mean + ppm.mean(), deviation])]


def penguins():
    features = ["Beak Length (mm)", "Beak Depth (mm)", "Flipper Length (mm)", "Body Mass (g)"]
    rows = [row for row in json.loads((DATA / "penguins.json").read_text()) if row[features[0]]]
    x = np.array([[row[name] for name in features] for row in rows])
    return x, np.array([row["Species"] for row in rows])


def pca():
    x = StandardScaler().fit_transform(penguins()[0])
    model = PCA(svd_solver="full").fit(x)
    variances = [model.explained_variance_, model.explained_variance_ratio_]
    scores = np.column_stack([range(len(x)), model.transform(x)[:, :2]])
    return [np.column_stack([range(1, 5), *variances, model.components_]), scores[::50]]


def mixture():
    x, species = penguins()

    def fit(shares):
        # The example begins with a maximisation, and scikit-learn with an expectation.
        covariances = [np.cov(x.T, aweights=share, bias=True) + 1e-6 * np.eye(4) for share in shares]
        return GaussianMixture(
            3,
            tol=0,
            max_iter=99,
            weights_init=shares.mean(1),
            means_init=shares @ x / shares.sum(1, keepdims=True),
            precisions_init=np.linalg.inv(covariances),
        ).fit(x)

    warnings.simplefilter("ignore", ConvergenceWarning)
    fits = [fit(shares) for shares in softmax(randn((8, 3, len(x)), 1), axis=1)]
    scores = [model.score(x) * len(x) for model in fits]
    best = fits[np.argmax(scores)]
    labels = best.predict(x)
    counts = [[np.sum(species[labels == k] == name) for name in np.unique(species)] for k in range(3)]
    components = np.column_stack([best.weights_, best.means_, counts])
    return [list(enumerate(scores)), components[np.argsort(-best.weights_)]]


def kalman(filters=100_000, steps=30, dt=0.5):
    F = np.eye(6) + dt * np.eye(6, k=3)
    G = np.vstack([dt**2 / 2 * np.eye(3), dt * np.eye(3)])
    H = np.eye(3, 6)
    seeds = itertools.count()

    def draw(size):
        return randn((filters, size, 1), next(seeds))

    noise = np.exp(draw(3) / 2)
    truth, x, P = draw(6), np.zeros((filters, 6, 1)), np.eye(6)
    for _ in range(steps):
        truth = F @ truth + G @ draw(3)
        z = H @ truth + noise * draw(3)
        x, P = F @ x, F @ P @ F.T + G @ G.T
        gain = P @ H.T @ np.linalg.inv(H @ P @ H.T + noise**2 * np.eye(3))
        x, P = x + gain @ (z - H @ x), (np.eye(6) - gain @ H) @ P
    spreads = np.sqrt([((x - truth) ** 2).mean(0)[:, 0], P.mean(0).diagonal()])
    return [np.column_stack([range(6), *spreads, x[-1], truth[-1]])]


def als(users=5000, items=1000, rank=8):
    def predict(p, q, u, i):
        return np.einsum("nk,nk->n", p[u], q[i])

    def ratings(count, seed):
        u, i = ((rand(count, seed + k) ** 2 * end).astype(int) for k, end in enumerate((users, items)))
        hidden = randn((users, rank), 1), randn((items, rank), 2)
        return u, i, predict(*hidden, u, i) + 0.5 * randn(count, seed)

    def fit(fixed, ids, count, others, values):
        # The penalty is further rows of each regression, so that no Gram matrix is formed.
        def regress(own):
            x, y = np.vstack([fixed[others[own]], np.eye(rank)]), np.append(values[own], np.zeros(rank))
            return np.linalg.lstsq(x, y)[0]

        ends = np.bincount(ids, minlength=count).cumsum()
        return np.array([regress(own) for own in np.split(ids.argsort(), ends[:-1])])

    sets = ratings(300_000, 3), ratings(20_000, 5)
    (u, i, values), q, rows = sets[0], randn((items, rank), 7), []
    for sweep in range(10):
        p = fit(q, u, users, i, values)
        q = fit(p, i, items, u, values)
        rows.append([sweep + 1, *(np.sqrt(np.mean((predict(p, q, *s[:2]) - s[2]) ** 2)) for s in sets)])
    return [rows]


def written(example):
    tables = [",\n      ".join(map(json.dumps, np.round(table, 7).tolist())) for table in example()]
    body = ",\n".join(f"    [\n      {table}\n    ]" for table in tables)
    return f'  "{example.__name__}": [\n{body}\n  ]'


text = ",\n".join(written(example) for example in (als, co2, mixture, kalman, pca))
Path(__file__).with_suffix(".json").write_text(f"{{\n{text}\n}}\n")
