"""What a day-ahead dispatch would have cost on three forecasts of load and wind, retrained as the days pass.

python examples/dispatch.py semo_prices.csv [--slots 24] [--days 789] [--seconds 30]

The file is the data set electricity_prices_ICON, and does not ship with this package. Costs are in thousands of euros.
"""

import argparse

from sklearn.base import BaseEstimator
from sklearn.linear_model import LinearRegression

import pyomo_spo as spo


class Published(BaseEstimator):
    """The operator's own day-ahead forecast, which is each hour's only feature."""

    def fit(self, features, observed):
        return self

    def predict(self, features):
        return features[:, 0]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("path")
    parser.add_argument("--slots", type=int, default=24, help="in a day (default: 24)")
    parser.add_argument("--days", type=int, help="use only the first so many")
    parser.add_argument("--seconds", type=float, default=30, help="the time limit of each fit (default: 30)")
    options = parser.parse_args()
    m, days = spo.library.dispatch(slots=options.slots), spo.library.read_load(options.path, slots=options.slots)
    problem = spo.Problem(m, uncertain=[m.system_load, m.wind], commit=[m.on, m.output, m.reserve])
    features = {name: table[: options.days] for name, table in days.features.items()}
    models = {
        "least squares": LinearRegression(),
        "as published": Published(),
        "decision-focused": spo.SPORegressor(problem, time_limit=options.seconds),
    }
    print(spo.backtest(problem, models, features, days.observed[: options.days]))
