"""Train on real electricity prices under a row of your own, through spo.solve and through SolverFactory("spo").

python examples/constrained_prices.py prices.csv [--days 552]

docs/reference/library.md describes the price file.
"""

import argparse

import pyomo.environ as pyo

import pyomo_spo as spo

LOAD, DAY_AHEAD_PRICE = 1, 2  # positions among the features


def run(path, days, solver, time_limit):
    data, model = spo.library.read_prices(path), spo.library.energy_scheduling()
    t = pyo.TransformationFactory("spo.exact").create_using(
        model, cost=model.price, features=data.features[:days], observed=data.prices[:days]
    )
    t.row = pyo.Constraint(expr=t.spo.theta[DAY_AHEAD_PRICE] >= 100 * t.spo.theta[LOAD])

    print(spo.solve(t, solver=solver, time_limit=time_limit), end="\n\n")

    results = pyo.SolverFactory("spo").solve(t, timelimit=time_limit, options={"solver": solver})
    print(f"As a Pyomo solver: {results.solver.termination_condition} in {results.solver.wallclock_time:.1f} s")
    print(f"Mean regret {pyo.value(t.spo.regret):.2f}, with the weights {t.spo.predictor().coef.round(4)}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("prices", help="a CSV file of half-hourly prices")
    parser.add_argument("--days", type=int, default=552, help="how many days to train on (default: 552)")
    parser.add_argument("--solver", default="highs")
    parser.add_argument("--time-limit", type=float, default=30, help="seconds (default: 30)")
    arguments = parser.parse_args()
    if arguments.days < 1:
        parser.error("--days must be at least 1")
    try:
        run(arguments.prices, arguments.days, arguments.solver, arguments.time_limit)
    except spo.SPOError as error:
        raise SystemExit(error) from None


if __name__ == "__main__":
    main()
