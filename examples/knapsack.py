"""Learn the values of 48 items for the knapsacks that they lead to.

python examples/knapsack.py [knapsack_energy.npz] [--capacity 60] [--seconds 10]

docs/reference/library.md describes the file. Without one, the values are generated.
"""

import argparse

import pyomo_spo as spo


def run(path, capacity, seconds):
    if path is None:
        print("No file was given, so the values are generated.")
        weights, data = [3, 5, 7] * 16, spo.library.knapsack_data(100, test_samples=200)
    else:
        weights, data = spo.library.read_knapsack(path)
    model = spo.library.knapsack(weights, capacity)
    problem = spo.Problem(model, cost=model.value)
    for method in ("two-stage", "exact"):
        result = spo.fit(problem, data.features, data.observed, method=method, time_limit=seconds)
        train = problem.normalized_regret(result.predictor.predict(data.features), data.observed)
        test = problem.normalized_regret(result.predictor.predict(data.test_features), data.test_observed)
        print(f"{method:>9}: regret {train:.2%} in training, {test:.2%} on test days")
    print(f"\n{result}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("path", nargs="?", help="a NumPy archive of weights, features and values")
    parser.add_argument("--capacity", type=float, default=60, help="(default: 60)")
    parser.add_argument("--seconds", type=float, default=10, help="the time limit of training (default: 10)")
    arguments = parser.parse_args()
    try:
        run(arguments.path, arguments.capacity, arguments.seconds)
    except spo.SPOError as error:
        raise SystemExit(error) from None


if __name__ == "__main__":
    main()
