"""How far the proofs reach, beside an earlier version of the package.

    python examples/benchmarks/proofs.py DATA_FOLDER [--beside CHECKOUT] [--only proved seeds ...] [--n-jobs 1]

DATA_FOLDER holds semo_prices.csv and knapsack_energy.npz. CHECKOUT is a clone at the earlier commit. Each version has a
process of its own, and the two take each row at the same time, so they need a core each. Imports and compiling are left
out: a process first trains on small problems.
"""

import argparse
import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from ordinary import HERE, package

SECONDS, EARLY = 60, 15
# (samples, degree, noise, seed)
PROVED = [
    (30, 1, 0.25),
    (50, 2, 0),
    (50, 5, 0.25),
    (100, 10, 0),
    (200, 2, 0),
    (50, 1, 0.25),
    (100, 5, 0.25),
    (200, 10, 0),
]
SIZES = [(samples, degree) for samples in (100, 150, 200) for degree in (1, 5, 10)] + [(200, 5)]
ROWS = {
    "proved": [(*row, 0) for row in PROVED],
    "open": [(200, 5, 0.25, 0), (1000, 5, 0.25, 0)],
    "seeds": [(*size, 0.25, seed) for seed, size in enumerate(SIZES, 11)],
    "unlisted": ["battery", "knapsack"],
}


def instance(library, row, folder, days):
    if row == "battery":
        model, prices = library.battery(), library.read_prices(folder / "semo_prices.csv")
        return model, model.price, prices.features[:days], prices.prices[:days]
    if row == "knapsack":
        model = library.knapsack(library.read_knapsack(folder / "knapsack_energy.npz")[0], 30)
        prices = library.read_prices(folder / "semo_prices.csv", slots=48)
        return model, model.value, prices.features[:days], prices.prices[:days]
    model, data = library.grid_shortest_path(), library.grid_data(row[0], degree=row[1], noise=row[2], seed=row[3])
    return model, model.cost, data.features, data.observed


def train(checkout, row, folder, seconds, n_jobs, days=552):
    """The seconds from the Pyomo model to the result, and a line about it."""
    spo = package(checkout)
    model, cost, features, observed = instance(spo.library, row, folder, days)
    begun, problem = time.perf_counter(), spo.Problem(model, cost=cost)
    result = spo.fit(problem, features, observed, time_limit=seconds, n_jobs=n_jobs, progress=False)
    seconds, percent = time.perf_counter() - begun, 100 / abs(problem.optimal_value(observed)).mean()
    _, regret, bound = [entry for entry in result.history if entry.seconds <= EARLY][-1]
    gaps = f"gap {result.gap:.1%}, at {EARLY} s {1 - bound / regret if regret else 0:.1%}"
    return seconds, f"{seconds:5.1f} s, {result.status}, regret {result.regret * percent:.4f}%, {gaps}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--beside", type=Path)
    parser.add_argument("--only", nargs="+", choices=ROWS, default=list(ROWS))
    parser.add_argument("--n-jobs", type=int, default=1)
    options = parser.parse_args()
    versions = {"now": HERE} | ({"earlier": options.beside.resolve()} if options.beside else {})
    pools = {label: ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) for label in versions}

    def by_all(row, *arguments):
        calls = {label: pools[label].submit(train, versions[label], row, options.folder, *arguments) for label in pools}
        return {label: call.result() for label, call in calls.items()}

    for part in options.only:
        for row in ROWS[part] if part == "unlisted" else ROWS["proved"][:1]:
            by_all(row, 6, 1, 10)
        totals = dict.fromkeys(versions, 0.0)
        for row in ROWS[part]:
            for label, (seconds, line) in by_all(row, SECONDS, options.n_jobs).items():
                totals[label] += seconds
                print(f"{row!s:20}{label:8}{line}", flush=True)
        print(f"{part} in all:", ", ".join(f"{label} {total:.1f} s" for label, total in totals.items()), flush=True)
