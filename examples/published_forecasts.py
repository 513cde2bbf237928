"""Does training on a battery's decisions beat the best published forecast of day-ahead prices?

python examples/published_forecasts.py epf_five_markets.npz [DE]

price_data.py makes the file from the public data of Lago, Marcjasz, De Schutter and Weron (2021).
"""

import sys

import numpy as np

import pyomo_spo as spo

if __name__ == "__main__":
    data, m = np.load(sys.argv[1]), spo.library.battery()
    market = list(data["markets"]).index(sys.argv[2] if len(sys.argv) > 2 else "DE")
    prices, forecasts = data["price_cents"][market] / 100, data["forecast_cents"][market] / 100
    problem, first_year, second_year = spo.Problem(m, cost=m.price), np.arange(364), np.arange(364, 728)

    # The best forecast is the one whose plans did best in the first year, and all of them are the features.
    best = np.argmin([problem.regret(each[first_year], prices[first_year]).mean() for each in forecasts])
    models = {
        str(data["models"][best]): forecasts[best],
        "mean of all": forecasts.mean(axis=0),
        "trained": spo.SPORegressor(problem),
    }
    table = spo.backtest(problem, models, np.moveaxis(forecasts, 0, 2), prices, cv=[(first_year, second_year)])
    print(table, table.changes("trained"), sep="\n\n")
