"""When to order a perishable ingredient, and how much, beside a tuned reorder point and order-up-to level.

python examples/stockroom.py yaz_demand.csv [--item chicken]

The file is the data set YAZ of the package ddop, and does not ship with this one.
"""

import argparse

import numpy as np

import pyomo_spo as spo

TRAINING_DAYS = 600


class ReorderPoint:
    """Below ``point``, order up to ``level``. Both are the whole numbers that cost least in training."""

    def __init__(self, price=3.0, delivery=20.0, shortage=12.0, spoilage=0.2):
        self.costs = price, delivery, shortage, spoilage

    def fit(self, features, demand):
        price, delivery, shortage, spoilage = self.costs
        points, levels = (grid.ravel() for grid in np.meshgrid(np.arange(100.0), np.arange(200.0)))
        stock, paid = np.zeros((2, len(points)))
        for wanted in np.ravel(demand):
            order = (stock < points) * (levels - stock).clip(0)
            paid += delivery * (order > 0) + price * order + shortage * (wanted - stock - order).clip(0)
            stock = (1 - spoilage) * (stock + order - wanted).clip(0)
        self.point, self.level = points[paid.argmin()], levels[paid.argmin()]

    def decide(self, features, given):
        order = (given["stock"] < self.point) * (self.level - given["stock"]).clip(0)
        return np.c_[order, order > 0, 0 * order, 0 * order]


def backtest(path, item, **options):
    m, days = spo.library.stockroom([item]), spo.library.read_restaurant(path)
    problem = spo.Problem(m, uncertain=m.demand, commit=[m.order, m.delivered], carry=[(m.stock, m.kept)])
    demand = days.demand[:, [days.dishes.index(item)]]
    split = [(range(TRAINING_DAYS), range(TRAINING_DAYS, len(days.dates)))]
    models = {"reorder point": ReorderPoint(), "learned": spo.SPORegressor(problem, **options)}
    return spo.backtest(problem, models, days.features, demand, cv=split)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("path")
    parser.add_argument("--item", default="chicken")
    parser.add_argument("--seconds", type=float, default=50, help="the time limit of training (default: 50)")
    options = parser.parse_args()
    table = backtest(options.path, options.item, time_limit=options.seconds)
    print(table, table.changes("learned"), sep="\n\n")
