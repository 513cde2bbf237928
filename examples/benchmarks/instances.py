"""The jobs of the benchmarks. Each takes the package as ``spo``, so that any version of it can build them."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
import ordinary_models as models
import pandas as pd

# (samples, degree, noise)
PUBLISHED_GRIDS = [
    (30, 1, 0.25),
    (50, 2, 0),
    (50, 5, 0.25),
    (100, 10, 0),
    (200, 2, 0),
    (50, 1, 0.25),
    (100, 5, 0.25),
    (200, 10, 0),
    (200, 5, 0.25),
]
# Of the 789 days of real prices, so many are for training and the rest for the test.
DAYS = 552


class Job(NamedTuple):
    """``train`` and ``test`` each hold features and observed values."""

    problem: Any
    train: tuple
    test: tuple = ()
    intercept: Any = True
    model: Any = None
    cost: Any = None


def with_costs(spo, model, cost, train, test=(), intercept=True):
    return Job(spo.Problem(model, cost=cost), train, test, intercept, model, cost)


def split(features, observed, count):
    def rows(part):
        if isinstance(features, dict):
            return {name: table[part] for name, table in features.items()}, observed[part]
        return features[part], observed[part]

    return rows(slice(count)), rows(slice(count, None))


def grid(samples, degree, noise, *, spo, folder, seed=0, size=3):
    model = spo.library.grid_shortest_path(size)
    data = spo.library.grid_data(samples, size=size, degree=degree, noise=noise, seed=seed)
    return with_costs(spo, model, model.cost, data[:2], data[2:])


def published_5x5(samples, degree, noise, *, spo, folder):
    name = f"db_sp_N{samples}_4_5x5_deg_{degree}_noise_{str(noise).replace('.', '')}"
    model, rows = spo.library.grid_shortest_path(5), pd.read_csv(folder / "grid5" / f"{name}_train.csv.gz")
    observed = rows.pivot(index="data", columns=["node_init", "node_term"], values="c")
    features = rows.groupby("data")[["at2", "at3", "at4", "at5"]].first()
    return with_costs(spo, model, model.cost, (features, observed))


def energy(days, *, spo, folder):
    model, real = spo.library.energy_scheduling(), spo.library.read_prices(folder / "semo_prices.csv")
    return with_costs(spo, model, model.price, *split(real.features, real.prices, days))


def energy_window(days, *, spo, folder, seed=0):
    """The seed picks the first day. Up to 237 days after the training window are the test."""
    model, real = spo.library.energy_scheduling(), spo.library.read_prices(folder / "semo_prices.csv")
    first = np.random.default_rng(seed).integers(len(real.prices) - days - 100)
    window = slice(first, first + days + 237)
    return with_costs(spo, model, model.price, *split(real.features[window], real.prices[window], days))


def battery(*, spo, folder):
    model, real = spo.library.battery(), spo.library.read_prices(folder / "semo_prices.csv")
    return with_costs(spo, model, model.price, *split(real.features, real.prices, DAYS))


def battery_with_neighbours(*, spo, folder):
    """The forecasts of load and price at one and two hours before and after are further features."""
    model, real, hours = spo.library.battery(), spo.library.read_prices(folder / "semo_prices.csv"), np.arange(24)
    shifted = [real.features[:, np.clip(hours + shift, 0, 23), 1:3] for shift in (-2, -1, 1, 2)]
    features = np.concatenate([real.features, *shifted], axis=2)
    return with_costs(spo, model, model.price, *split(features, real.prices, DAYS), "per_cost")


def knapsack(capacity, *, spo, folder):
    weights, data = spo.library.read_knapsack(folder / "knapsack_energy.npz")
    model = spo.library.knapsack(weights, capacity)
    return with_costs(spo, model, model.value, data[:2], data[2:])


def knapsack_on_prices(*, spo, folder):
    real = spo.library.read_prices(folder / "semo_prices.csv", slots=48)
    return Job(knapsack(30, spo=spo, folder=folder).problem, *split(real.features, real.prices, DAYS))


def knapsack_on_all_features(*, spo, folder):
    job, real = knapsack(30, spo=spo, folder=folder), spo.library.read_prices(folder / "semo_prices.csv", slots=48)
    return Job(job.problem, *split(np.r_[job.train[0], job.test[0]], real.prices, DAYS))


def generated(build, *, spo, folder):
    model = build()
    return with_costs(spo, model, model.cost, models.history(model))


def scheduling(*, spo, folder):
    model = spo.library.read_scheduling(folder / "icon_10_tasks.txt")
    real = spo.library.read_prices(folder / "semo_prices.csv", slots=48)
    return with_costs(spo, model, model.price, *split(real.features, real.prices, 500))


def top_k(*, spo, folder):
    model, data = models.top_k(), np.load(folder / "top_k_cook_county.npz")
    train, test = ((data[f"X_{part}"], data[f"y_{part}"]) for part in ("train", "test"))
    return with_costs(spo, model, model.cost, train, test)


def restaurant(capacity, *, spo, folder):
    model, days = spo.library.restaurant(capacity=capacity), spo.library.read_restaurant(folder / "yaz_demand.csv")
    problem = spo.Problem(model, uncertain=model.demand, commit=[model.prepare])
    return Job(problem, *split(days.features, days.demand, 600))


def dispatch(*, spo, folder):
    m, days = spo.library.dispatch(), spo.library.read_load(folder / "semo_prices.csv")
    problem = spo.Problem(m, uncertain=[m.system_load, m.wind], commit=[m.on, m.output, m.reserve])
    return Job(problem, *split(days.features, days.observed, DAYS))


def staffing(*, spo, folder):
    """The features are the weekday, the recent level and a flag on holidays. The last year is the test."""
    model, table = models.staffing(), pd.read_csv(folder / "ed_arrivals.csv", parse_dates=["date"])
    counts = table.pivot(index="date", columns="hour", values="arrivals")
    weekdays = counts.index.day_of_week.to_numpy()[:, None] == np.arange(1, 7)
    holidays = table.groupby("date")[["xmas", "thx", "nyd", "ind"]].max().max(axis=1)
    features = np.c_[weekdays, counts.sum(axis=1).shift(2).rolling(28).mean(), holidays][30:].astype(float)
    problem = spo.Problem(model, uncertain=model.arrivals, commit=[model.staff])
    return Job(problem, *split(features, counts.to_numpy(float)[30:], len(features) - 365))


# By name: the job, and the seconds that training gets.
ORDINARY = {
    "storage": (partial(generated, models.storage), 6),
    "storage-168": (partial(generated, partial(models.storage, 168)), 6),
    "facilities": (partial(generated, models.facilities), 6),
    "knapsack-60": (partial(knapsack, 60), 6),
    "knapsack-120": (partial(knapsack, 120), 6),
    "top-k": (top_k, 10),
    "lot-sizing": (partial(generated, models.lot_sizing), 15),
    "storage-modes": (partial(generated, partial(models.storage, modes=True)), 15),
    "projects": (partial(generated, models.projects), 30),
    "scheduling": (scheduling, 30),
}
