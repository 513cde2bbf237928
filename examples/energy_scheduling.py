"""Learn electricity prices for the schedules that they lead to, then schedule the next day.

python examples/energy_scheduling.py [prices.csv] [--days 20]

docs/reference/library.md describes the price file. Without one, the prices are generated.
"""

import argparse

import pyomo_spo as spo


def history(path, days):
    """Features and prices for ``days`` days, and for the day after."""
    if path is None:
        print("No price file was given, so the prices are generated.")
        data = spo.library.energy_data(days + 1, test_samples=0)
        return data.features, data.observed
    data = spo.library.read_prices(path)
    if days >= len(data.prices):
        raise SystemExit(f"{path} has {len(data.prices)} complete days. Pass a --days that leaves one to schedule.")
    print(f"Training on {data.dates[0]} to {data.dates[days - 1]}; the next day is {data.dates[days]}.")
    return data.features[: days + 1], data.prices[: days + 1]


def run(path, days, solver, time_limit):
    features, prices = history(path, days)
    model = spo.library.energy_scheduling()
    problem = spo.Problem(model, cost=model.price)

    result = spo.fit(problem, features[:-1], prices[:-1], solver=solver, time_limit=time_limit)
    least_squares = spo.fit(problem, features[:-1], prices[:-1], method="two-stage")
    print(
        f"\n{result}\n\nMean regret over {days} days: {result.regret:.4f} (least squares: {least_squares.regret:.2f})"
    )

    forecast = result.predictor.predict(features[-1])
    problem.set_decision(model, problem.decide(forecast))
    print("\nThe next day's schedule:")
    for task in spo.library.energy_schedule(model):
        print(f"  {task}")
    print(f"At that day's actual prices, its regret is {problem.regret(forecast, prices[-1]):.2f}.")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("prices", nargs="?", help="a CSV file of half-hourly prices")
    parser.add_argument("--days", type=int, default=20, help="how many days to train on (default: 20)")
    parser.add_argument("--solver", default="highs")
    parser.add_argument("--time-limit", type=float, default=60, help="seconds (default: 60)")
    arguments = parser.parse_args()
    if arguments.days < 1:
        parser.error("--days must be at least 1")
    try:
        run(arguments.prices, arguments.days, arguments.solver, arguments.time_limit)
    except spo.SPOError as error:
        raise SystemExit(error) from None


if __name__ == "__main__":
    main()
