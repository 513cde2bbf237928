"""Bid for a wind farm a day ahead, when neither the prices nor the wind are known.

python examples/wind_farm.py dk2_wind_bidding.csv [--seconds 50]

The file has the hours of 2019 and 2020 in eastern Denmark, from ENTSO-E and Energinet, as prepared by Helgren et al.
and Heiser et al. (2024). It does not ship with this package.
"""

import argparse

import numpy as np
import pandas as pd
from sklearn.linear_model import LinearRegression

import pyomo_spo as spo

WEEK, TEST_DAYS = 7, 365


def history(path):
    """The features (days, 24, p) and the observed values (days, 24), each by the name of its Param."""
    table = pd.read_csv(path, index_col="time_utc")
    spot, up, down, wind = (
        table[name].to_numpy().reshape(-1, 24) for name in ("spot_eur", "up_eur", "down_eur", "production")
    )
    areas = table.filter(like="fc_").to_numpy().reshape(len(spot), 24, -1)[WEEK:]
    earlier = np.stack([spot[WEEK - 1 : -1], spot[:-WEEK]], axis=2)
    nearby = [areas[:, (np.arange(24) + hours).clip(0, 23)] for hours in (-2, 0, 2)]
    features = {"spot": np.dstack([earlier, areas]), "short_fee": areas, "over_fee": areas, "wind": np.dstack(nearby)}
    observed = {"spot": spot, "short_fee": up - spot, "over_fee": spot - down, "wind": wind}
    return features, {name: days[WEEK:] for name, days in observed.items()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("path")
    parser.add_argument("--seconds", type=float, default=50, help="the time limit of training (default: 50)")
    options = parser.parse_args()
    m, (features, observed) = spo.library.wind_farm(), history(options.path)
    problem = spo.Problem(m, cost=[m.spot, m.short_fee, m.over_fee], uncertain=m.wind, commit=[m.bid])

    days = np.arange(len(observed["wind"]))
    models = {
        "least squares": LinearRegression(),
        "decision-focused": spo.SPORegressor(problem, time_limit=options.seconds),
    }
    print(spo.backtest(problem, models, features, observed, cv=[(days[:-TEST_DAYS], days[-TEST_DAYS:])]))
