"""Freeze a trained neural network, and refit its last layer for the decisions that it leads to.

python examples/last_layer.py [--time-limit 30]

The last layer is linear in the hidden units, so those are the features of an ordinary exact fit.
"""

import argparse

import numpy as np
from sklearn.neural_network import MLPRegressor

import pyomo_spo as spo


def hidden_units(network, features):
    """What the last layer of a ReLU ``network`` sees."""
    for weights, biases in zip(network.coefs_[:-1], network.intercepts_[:-1], strict=True):
        features = np.maximum(features @ weights + biases, 0)
    return features


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--time-limit", type=float, default=30, help="seconds (default: 30)")
    time_limit = parser.parse_args().time_limit

    model = spo.library.grid_shortest_path()
    problem = spo.Problem(model, cost=model.cost)
    data = spo.library.grid_data(200, degree=6, noise=0.25)
    network = MLPRegressor(hidden_layer_sizes=(16, 6), learning_rate_init=0.01, max_iter=2000, random_state=0)
    network.fit(data.features, data.observed)

    result = spo.fit(problem, hidden_units(network, data.features), data.observed, time_limit=time_limit)
    print(f"{result}\n\n{'mean regret':<18}{'training':>10}{'test':>10}")

    def show(name):
        regrets = [problem.regret(network.predict(features), costs).mean() for features, costs in (data[:2], data[2:])]
        print(f"{name:<18}{regrets[0]:>10.4f}{regrets[1]:>10.4f}")

    show("network")
    # With the new weights written back, the network is deployed as before.
    network.coefs_[-1], network.intercepts_[-1] = result.predictor.coef.T, result.predictor.intercept
    show("exact last layer")


if __name__ == "__main__":
    main()
