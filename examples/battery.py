"""Learn electricity prices for the profit that a battery makes by trading on them.

python examples/battery.py [prices.csv] [--seconds 10]

docs/reference/library.md describes the price file. Without one, the prices are generated.
"""

import argparse

import pyomo_spo as spo


def history(path):
    if path is None:
        print("No price file was given, so the prices are generated.")
        return spo.library.energy_data(100, test_samples=200)
    days = spo.library.read_prices(path)
    cut = round(0.7 * len(days.prices))
    return spo.library.Dataset(days.features[:cut], days.prices[:cut], days.features[cut:], days.prices[cut:])


def run(path, seconds):
    data, model = history(path), spo.library.battery()
    problem = spo.Problem(model, cost=model.price)
    for method in ("two-stage", "exact"):
        result = spo.fit(problem, data.features, data.observed, method=method, time_limit=seconds)
        train = problem.normalized_regret(result.predictor.predict(data.features), data.observed)
        test = problem.normalized_regret(result.predictor.predict(data.test_features), data.test_observed)
        print(f"{method:>9}: misses {train:.2%} of the possible profit in training, {test:.2%} on test days")
    print(f"\n{result}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("prices", nargs="?", help="a CSV file of half-hourly prices")
    parser.add_argument("--seconds", type=float, default=10, help="the time limit of training (default: 10)")
    arguments = parser.parse_args()
    try:
        run(arguments.prices, arguments.seconds)
    except spo.SPOError as error:
        raise SystemExit(error) from None


if __name__ == "__main__":
    main()
