"""What a battery would have earned on each of three forecasts, retrained as the days pass. The prices are generated.

python examples/backtest.py [--seconds 5]

docs/backtest.md does the same on real prices.
"""

import argparse

from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import LinearRegression

import pyomo_spo as spo

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seconds", type=float, default=5, help="the time limit of each fit (default: 5)")
    battery, data = spo.library.battery(), spo.library.energy_data(300, test_samples=0)
    problem = spo.Problem(battery, cost=battery.price)
    models = {
        "boosting": HistGradientBoostingRegressor(random_state=0),
        "least squares": LinearRegression(),
        "decision-focused": spo.SPORegressor(problem, time_limit=parser.parse_args().seconds),
    }
    print(spo.backtest(problem, models, data.features, data.observed, cv=2))
