"""Test regret of the default SPORegressor, beside least squares and SPO+.

    python examples/benchmarks/unseen.py PRICE_FILE [--seeds 5]

On real prices a seed picks the first training day; the days after the training window, up to 237, are the test.
"""

import argparse
import time

import numpy as np

import pyomo_spo as spo


def cells(path, seeds):
    grid, energy = spo.library.grid_shortest_path(), spo.library.energy_scheduling()
    problem = spo.Problem(grid, cost=grid.cost)
    for samples in (100, 200):
        for degree in (1, 5, 10):
            runs = [spo.library.grid_data(samples, degree=degree, noise=0.25, seed=seed) for seed in range(seeds)]
            yield f"3x3 grid, N = {samples}, degree {degree}", problem, runs
    problem, real = spo.Problem(energy, cost=energy.price), spo.library.read_prices(path)
    for days in (50, 200, 552):
        firsts = [np.random.default_rng(seed).integers(len(real.prices) - days - 100) for seed in range(seeds)]
        windows = [(slice(first, first + days), slice(first + days, first + days + 237)) for first in firsts]
        runs = [(real.features[a], real.prices[a], real.features[b], real.prices[b]) for a, b in windows]
        yield f"real prices, {days} days", problem, runs


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("path")
    parser.add_argument("--seeds", type=int, default=5)
    arguments = parser.parse_args()
    print(f"{'mean normalised test regret':32}{'least sq.':>10}{'SPO+':>10}{'estimator':>10}{'ratio':>7}{'slowest':>9}")
    for name, problem, runs in cells(arguments.path, arguments.seeds):
        regrets, slowest = [], 0.0
        for features, observed, test_features, test_observed in runs:
            fits = [spo.fit(problem, features, observed, method=method).predictor for method in ("two-stage", "spo+")]
            begun = time.perf_counter()
            fits.append(spo.SPORegressor(problem).fit(features, observed))
            slowest = max(slowest, time.perf_counter() - begun)
            regrets.append([problem.normalized_regret(fit.predict(test_features), test_observed) for fit in fits])
        plain, surrogate, ours = np.mean(regrets, axis=0)
        ratio = ours / min(plain, surrogate)
        print(f"{name:32}{plain:10.3%}{surrogate:10.3%}{ours:10.3%}{ratio:7.3f}{slowest:7.1f} s", flush=True)
