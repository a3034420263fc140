"""Writes expected.json: the tables of the three examples, by scikit-learn and NumPy in float64.

Run it from the project's root, after `npm install`: python3 test/examples/expected.py
"""

import csv
import itertools
import json
import warnings
from pathlib import Path

import numpy as np
from scipy.special import softmax
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ExpSineSquared, Matern, WhiteKernel
from sklearn.mixture import GaussianMixture

DATA = Path("node_modules/vega-datasets/data")


def randn(shape, seed):
    """The stream of device.randn, as docs/tensors.md defines it, for counters and seeds below 2^32."""
    low = np.uint64(0xFFFFFFFF)
    x0 = np.arange(np.prod(shape), dtype=np.uint64)
    x1 = x2 = x3 = np.zeros_like(x0)
    for turn in range(10):
        k0, k1 = (np.uint64(key % 2**32) for key in (seed + turn * 0x9E3779B9, turn * 0xBB67AE85))
        p0, p1 = x0 * np.uint64(0xD2511F53), x2 * np.uint64(0xCD9E8D57)
        x0, x1, x2, x3 = (p1 >> 32) ^ x1 ^ k0, p1 & low, (p0 >> 32) ^ x3 ^ k1, p0 & low
    u, v = (((x1 << 32 | x0) >> 11) + 1) / 2.0**53, ((x3 << 32 | x2) >> 11) / 2.0**53
    return (np.sqrt(-2 * np.log(u)) * np.cos(2 * np.pi * v)).reshape(shape)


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


def mixture():
    features = ["Beak Length (mm)", "Beak Depth (mm)", "Flipper Length (mm)", "Body Mass (g)"]
    rows = [row for row in json.loads((DATA / "penguins.json").read_text()) if row[features[0]]]
    x = np.array([[row[name] for name in features] for row in rows])
    species = np.array([row["Species"] for row in rows])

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


def written(example):
    tables = [",\n      ".join(map(json.dumps, np.round(table, 7).tolist())) for table in example()]
    body = ",\n".join(f"    [\n      {table}\n    ]" for table in tables)
    return f'  "{example.__name__}": [\n{body}\n  ]'


text = ",\n".join(written(example) for example in (co2, mixture, kalman))
Path(__file__).with_suffix(".json").write_text(f"{{\n{text}\n}}\n")
