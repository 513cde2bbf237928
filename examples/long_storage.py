"""A store of two days' output trades day after day. What is its last charge worth?

python examples/long_storage.py epf_five_markets.npz [--market DE] [--picture states.png]

price_data.py makes the file from the public data of Lago, Marcjasz, De Schutter and Weron (2021).
"""

import argparse
from functools import partial

import numpy as np
import pandas as pd

import pyomo_spo as spo

YEAR = 364


def history(path, market):
    """The features by Param, which are a published forecast and an outlook on the days to come; and the prices."""
    data = np.load(path)
    place, model = list(data["markets"]).index(market), list(data["models"]).index("DNN Ensemble")
    days = pd.DatetimeIndex(data["dates"][place])
    prices, forecast = (
        pd.DataFrame(cents / 100, days) for cents in (data["price_cents"][place], data["forecast_cents"][place, model])
    )
    last_week = prices.mean(axis=1).rolling(7, min_periods=1).mean().shift().fillna(forecast.iloc[0].mean())
    outlook = pd.DataFrame(
        {"day": forecast.mean(axis=1), "evening": forecast.iloc[:, -4:].mean(axis=1), "last week": last_week}
    )
    for weekday in ("Thursday", "Friday", "Saturday", "Sunday"):
        outlook[weekday] = last_week * (days.day_name() == weekday)
    return {"price": forecast, "initial": outlook}, prices


def by_rule(problem, features, prices, days, evening, first, last):
    """The engineer's rule: what is left is worth a share of a price, and that share falls as the store fills.

    The price is a blend of last week's and, with the weight ``evening``, of the forecast for this evening.
    """
    price = evening * features["initial"]["evening"] + (1 - evening) * features["initial"]["last week"]
    slopes = price.to_numpy()[days, None, None] * np.linspace(first, last, 8)
    worth = spo.EndValue(["initial"], [np.linspace(0, 48, 9)], slopes)
    return problem.simulate(features["price"][days], prices[days], end_value=worth)


def backtest(path, market, **options):
    m, (features, prices) = spo.library.long_storage(), history(path, market)
    problem = spo.Problem(m, cost=m.price, carry=[(m.initial, m.charge[23])])
    run, later = partial(by_rule, problem, features, prices), slice(YEAR, None)
    shares = [(first / 10, last / 10) for first in range(8, 14) for last in range(4, first + 1)]
    settings = [(evening, *pair) for evening in (0, 0.2, 0.4, 0.6, 0.8, 1) for pair in shares]
    tuned = max(settings, key=lambda setting: run(slice(YEAR), *setting).values.mean())
    models = {
        "tuned rule": spo.Plans(run(later, *tuned).plans),
        "last week's price": spo.Plans(run(later, 0, 1, 1).plans),
        "as written": features["price"],
        "learned": spo.SPORegressor(problem, **options),
    }
    return spo.backtest(problem, models, features, prices, cv=[(range(YEAR), range(YEAR, len(prices)))])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("path")
    parser.add_argument("--market", default="DE")
    parser.add_argument("--seconds", type=float, default=50, help="the time limit of training (default: 50)")
    parser.add_argument("--picture")
    options = parser.parse_args()
    print(table := backtest(options.path, options.market, time_limit=options.seconds))
    if options.picture:
        import matplotlib.pyplot as plt

        figure, (upper, lower) = plt.subplots(2, figsize=(8.5, 6), layout="constrained")
        spo.plot.backtest(table, ax=upper)
        spo.plot.states(table, ax=lower)
        lower.set(ylabel="charge at midnight", xlim=table.index[[-60, -1]])
        lower.set_title("The last 60 days, with perfect foresight in black", fontsize="medium")
        lower.get_legend().remove()
        figure.savefig(options.picture, dpi=80)
