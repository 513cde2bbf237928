"""Real operating jobs, each beside the rule that an engineer would write. All settings are the defaults.

    python examples/benchmarks/real_jobs.py DATA_FOLDER [--only storage ...]

It needs LightGBM. Every figure is on test samples, unless it says otherwise.
"""

import argparse
import sys
import time
import warnings
from pathlib import Path

import instances
import numpy as np
import ordinary_models as models
import pandas as pd
import pyomo.environ as pyo
from lightgbm import LGBMRegressor
from scipy.optimize import linprog
from sklearn.linear_model import LinearRegression

import pyomo_spo as spo

sys.path.append(str(Path(__file__).resolve().parents[1]))
import long_storage
import stockroom as stock
import wind_farm

BAKING_DAYS, OVEN_SHOPS = 891, (0, 1, 4, 6, 7, 9, 10, 11)


def timed(call, *arguments, **options):
    begun = time.perf_counter()
    return call(*arguments, **options), time.perf_counter() - begun


def later(problem, rivals, features, observed, count):
    """The backtest on the samples after the first ``count``."""
    size = len(problem.optimal_value(observed))
    return spo.backtest(problem, rivals, features, observed, cv=[(range(count), range(count, size))])


def cells(table, figure="value"):
    return ", ".join(f"{name} {row[figure]:.2f} ({row.seconds:.1f} s)" for name, row in table.items())


def wind(folder):
    m, (features, observed) = spo.library.wind_farm(), wind_farm.history(folder / "dk2_wind_bidding.csv")
    problem = spo.Problem(m, cost=[m.spot, m.short_fee, m.over_fee], uncertain=m.wind, commit=[m.bid])
    train = [{name: table[:358] for name, table in each.items()} for each in (features, observed)]
    plain, exact = (spo.fit(problem, *train, method=method, time_limit=15) for method in ("two-stage", "exact"))
    yield f"in training: least squares {plain.regret:.2f}, fit {exact.regret:.2f}"
    rivals = {"least squares": plain.predictor, "fit": exact.predictor, "estimator": spo.SPORegressor(problem)}
    rivals |= {"boosting": spo.SPOBoostingRegressor(problem), "scenarios": spo.ScenarioPlanner(problem)}
    yield cells(later(problem, rivals, features, observed, 358), "regret")


def covering(folder):
    m, random = pyo.ConcreteModel(), np.random.default_rng(0)
    m.demand, m.order = pyo.Param(mutable=True), pyo.Var(within=pyo.NonNegativeReals)
    m.need, m.cost = pyo.Constraint(expr=m.order >= m.demand), pyo.Objective(expr=m.order)
    features = random.uniform(size=(200, 1))
    demand, design = 20 + 10 * features + random.normal(size=(200, 1)), np.c_[features, np.ones(200)]
    result = spo.fit(spo.Problem(m, uncertain=m.demand, commit=m.order), features, demand, time_limit=1)
    least = linprog(design.mean(axis=0), -design, -demand, bounds=(None, None)).fun - demand.mean()
    yield f"in training: fit {result.regret:.6f} ({result.seconds:.1f} s), the covering LP {least:.6f}"


def storage(folder):
    for market in ("BE", "DE", "FR", "NP", "PJM"):
        table = long_storage.backtest(folder / "epf_five_markets.npz", market)
        row = table["learned"]
        yield f"{market}: {cells(table)}, foresight {row.value + row.regret:.1f}, interval {np.round(row.interval, 1)}"
    m, (features, prices) = spo.library.long_storage(), long_storage.history(folder / "epf_five_markets.npz", "DE")
    problem = spo.Problem(m, cost=m.price, carry=[(m.initial, m.charge[23])])
    worth = spo.EndValue(["initial"], [[0, 24, 48]], [[35, 30]])
    for years in (1, 10):
        tables = [np.tile(table.to_numpy()[:364], (years, 1)) for table in (features["price"], prices)]
        seconds = min(timed(problem.simulate, *tables, end_value=worth)[1] for _ in range(5))
        yield f"{years} years simulate in {1e3 * seconds:.0f} ms"


def stockroom(folder):
    for item in spo.library.read_restaurant(folder / "yaz_demand.csv").dishes:
        table = stock.backtest(folder / "yaz_demand.csv", item)
        yield f"{item}: {cells(table)}, interval {np.round(table['learned'].interval, 1)}"


def baking(folder):
    """The calendar, the demand (days, shops, products), and flags on the series that have a published figure."""
    data = np.load(folder / "bakery.npz")
    days, costs = pd.DatetimeIndex(data["dates"][27:]), data["published_cost_calendar"]
    published = costs[
        :, :, list(data["published_service_levels"]).index(0.9), list(data["published_models"]).index("RFW")
    ]
    return np.c_[days.day_of_week, days.month, days.year], data["demand"][27:].astype(float), np.isfinite(published)


def bakery(products, oven=None):
    m = models.bakery(products, oven)
    return spo.Problem(m, uncertain=m.demand, commit=[m.bake])


def quantile_trees():
    return LGBMRegressor(objective="quantile", alpha=0.9, verbose=-1, n_jobs=1)


def means(tables):
    def mean(name, figure):
        return np.mean([table[name][figure] for table in tables])

    return ", ".join(f"{name} {mean(name, 'value'):.2f} ({mean(name, 'seconds'):.1f} s)" for name in tables[0])


def bakeries(folder):
    (calendar, demand, is_published), problem = baking(folder), bakery(1)
    rivals = {"the rule": quantile_trees(), "boosting": spo.SPOBoostingRegressor(problem)}
    yield means(
        [
            later(problem, rivals, calendar, demand[:, shop, [k]], BAKING_DAYS)
            for shop, k in np.argwhere(is_published[:12])
        ]
    )


def ovens(folder):
    (calendar, demand, _), tables = baking(folder), []
    for shop in OVEN_SHOPS:
        oven = float(np.quantile(demand[:BAKING_DAYS, shop].sum(axis=1), 0.75))
        problem = bakery(3, oven)
        fits = (quantile_trees().fit(calendar[:BAKING_DAYS], each) for each in demand[:BAKING_DAYS, shop].T)
        wanted = np.column_stack([fit.predict(calendar) for fit in fits]).clip(0)
        rivals = {
            "the rule": wanted * np.minimum(oven / wanted.sum(axis=1, keepdims=True), 1),
            "its base alone": wanted,
            "SPORegressor on it": spo.SPORegressor(problem, base=quantile_trees()),
            "boosting": spo.SPOBoostingRegressor(problem),
            "scenarios": spo.ScenarioPlanner(problem),
        }
        tables.append(later(problem, rivals, calendar, demand[:, shop], BAKING_DAYS))
    yield means(tables)


def whole(job):
    return *(np.concatenate(pair) for pair in zip(job.train, job.test, strict=True)), len(job.train[1])


def staffing(folder):
    job = instances.staffing(spo=spo, folder=folder)
    (features, arrivals, count), problem = whole(job), job.problem
    weekdays = features[:, :6] @ np.arange(1, 7)
    last_year = np.arange(count - 364, count)
    rosters = np.array([problem.decide_on(arrivals[last_year[weekdays[last_year] == day]]) for day in range(7)])
    rivals = {
        "the rule": spo.Plans(rosters[weekdays.astype(int)]),
        "SPORegressor": spo.SPORegressor(problem),
        "boosting": spo.SPOBoostingRegressor(problem),
        "scenarios": spo.ScenarioPlanner(problem),
    }
    yield cells(later(problem, rivals, features, arrivals, count))


def in_percent(problem, rivals, features, observed, count):
    scale = 100 / abs(problem.optimal_value(observed[count:])).mean()
    table = later(problem, rivals, features, observed, count)
    return ", ".join(f"{name} {scale * row.regret:.2f}% ({row.seconds:.0f} s)" for name, row in table.items())


def knapsack(folder):
    job = instances.knapsack_on_all_features(spo=spo, folder=folder)
    rivals = {f"boosting, seed {seed}": spo.SPOBoostingRegressor(job.problem, seed=seed) for seed in range(3)}
    yield in_percent(job.problem, {"least squares": LinearRegression()} | rivals, *whole(job))


def top_k(folder):
    m, data = models.top_k(2107, 107), np.load(folder / "top_k_speed_humps.npz")
    problem = spo.Problem(m, cost=m.cost)
    features, observed = (np.r_[data[f"{k}_train"], data[f"{k}_test"]] for k in "Xy")
    rivals = {
        "least squares": LinearRegression(),
        "SPORegressor": spo.SPORegressor(problem),
        "boosting": spo.SPOBoostingRegressor(problem),
    }
    yield in_percent(problem, rivals, features, observed, len(data["y_train"]))


JOBS = {job.__name__: job for job in (wind, covering, storage, stockroom, bakeries, ovens, staffing, knapsack, top_k)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="+", choices=JOBS, default=list(JOBS))
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    for name in options.only:
        for line in JOBS[name](options.folder):
            print(f"{name:12}{line}", flush=True)
