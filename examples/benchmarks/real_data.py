"""Test regret of the default SPORegressor on real data, beside least squares and boosting.

    python examples/benchmarks/real_data.py DATA_FOLDER [--only battery top-k ...] [--seeds 1] [--boosting plain]

DATA_FOLDER holds semo_prices.csv, knapsack_energy.npz and top_k_cook_county.npz. A seed is the estimator's and the
boosting's. The data stay the same.
"""

import argparse
from pathlib import Path

import numpy as np
import ordinary_models
from sklearn.ensemble import GradientBoostingRegressor, HistGradientBoostingRegressor
from sklearn.linear_model import LinearRegression

import pyomo_spo as spo

DAYS = 552


def with_neighbours(features):
    """The forecasts of load and price at one and two hours before and after, as further features."""
    hours = np.arange(features.shape[1])
    shifted = [features[:, np.clip(hours + shift, 0, hours[-1])][..., 1:3] for shift in (-2, -1, 1, 2)]
    return np.concatenate([features, *shifted], axis=2)


def battery(folder):
    model, real = spo.library.battery(), spo.library.read_prices(folder / "semo_prices.csv")
    return spo.Problem(model, cost=model.price), with_neighbours(real.features), real.prices, DAYS, "per_cost"


def knapsack(folder):
    weights, data = spo.library.read_knapsack(folder / "knapsack_energy.npz")
    model, real = spo.library.knapsack(weights, 30), spo.library.read_prices(folder / "semo_prices.csv", slots=48)
    return spo.Problem(model, cost=model.value), np.r_[data.features, data.test_features], real.prices, DAYS, True


def top_k(folder):
    model, data = ordinary_models.top_k(), np.load(folder / "top_k_cook_county.npz")
    features, observed = (np.r_[data[f"{name}_train"], data[f"{name}_test"]] for name in "Xy")
    return spo.Problem(model, cost=model.cost), features, observed, len(data["y_train"]), True


def grid(folder):
    model, data = spo.library.grid_shortest_path(10), spo.library.grid_data(500, size=10, degree=6, noise=0.25)
    features, observed = np.r_[data.features, data.test_features], np.r_[data.observed, data.test_observed]
    return spo.Problem(model, cost=model.cost), features, observed, 500, True


CASES = {"battery": battery, "knapsack": knapsack, "top-k": top_k, "grid": grid}
BOOSTING = {"histogram": HistGradientBoostingRegressor, "plain": GradientBoostingRegressor}


def report(name, folder, seed, kind):
    problem, features, observed, count, intercept = CASES[name](folder)
    boosting = BOOSTING[kind](random_state=seed)
    models = {
        "least squares": LinearRegression(),
        "boosting": boosting,
        "estimator": spo.SPORegressor(problem, intercept=intercept, seed=seed),
        "estimator on boosting": spo.SPORegressor(problem, base=boosting, intercept=intercept, seed=seed),
    }
    split = [(np.arange(count), np.arange(count, len(observed)))]
    table = spo.backtest(problem, models, features, observed, cv=split)
    percent = 100 / abs(problem.optimal_value(observed[count:])).mean()
    cells = [f"{label} {percent * row.regret:.2f} ({row.seconds:.0f} s)" for label, row in table.items()]
    print(f"{name:9}seed {seed}: {', '.join(cells)}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--boosting", choices=BOOSTING, default="histogram")
    options = parser.parse_args()
    for case in options.only:
        for number in range(options.seeds):
            report(case, options.folder, number, options.boosting)
