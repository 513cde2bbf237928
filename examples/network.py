"""Train a small neural network on the decisions that it leads to, through the gradients of `problem.loss`.

python examples/network.py [--steps 600]

The network is plain NumPy. It learns the costs by squared error first, and then goes on under each loss in turn.
"""

import argparse
from functools import partial

import numpy as np

import pyomo_spo as spo

HIDDEN, BATCH = 16, 64


def squared_error(predicted, observed):
    return ((predicted - observed) ** 2).sum(axis=1) / 2, predicted - observed


def forward(weights, features):
    """The hidden units and the predicted costs."""
    first, first_bias, second, second_bias = weights
    hidden = np.maximum(features @ first + first_bias, 0)
    return hidden, hidden @ second + second_bias


def train(weights, loss, features, observed, steps, rate):
    """RMSprop on batches, with a rate that falls to 0."""
    weights, squares, random = [layer.copy() for layer in weights], [0.0] * len(weights), np.random.default_rng(0)
    for step in range(steps):
        rows = random.choice(len(features), BATCH, replace=False)
        hidden, predicted = forward(weights, features[rows])
        _, slopes = loss(predicted, observed[rows])  # the gradient in the predictions; the chain rule does the rest
        back = slopes @ weights[2].T * (hidden > 0)
        for k, gradient in enumerate([features[rows].T @ back, back.sum(0), hidden.T @ slopes, slopes.sum(0)]):
            squares[k] += max(0.01, 1 / (step + 1)) * (gradient**2 - squares[k])
            weights[k] -= rate * (1 - step / steps) * gradient / (np.sqrt(squares[k]) + 1e-8)
    return weights


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--steps", type=int, default=600)
    steps = parser.parse_args().steps
    model, data = spo.library.grid_shortest_path(5), spo.library.grid_data(1000, size=5, degree=8, noise=0.25)
    problem, random = spo.Problem(model, cost=model.cost), np.random.default_rng(0)
    shapes = [(data.features.shape[1], HIDDEN), HIDDEN, (HIDDEN, len(problem.costs)), len(problem.costs)]
    start = train([0.1 * random.normal(size=shape) for shape in shapes], squared_error, *data[:2], steps, 0.03)
    losses = {"squared error": squared_error, **{kind: partial(problem.loss, kind=kind) for kind in ("spo+", "smooth")}}
    print(f"{'regret':<16}{'training':>10}{'test':>10}")
    for name, loss in losses.items():
        weights = train(start, loss, *data[:2], steps, 0.005)
        regrets = [
            problem.normalized_regret(forward(weights, inputs)[1], costs) for inputs, costs in (data[:2], data[2:])
        ]
        print(f"{name:<16}{regrets[0]:>10.2%}{regrets[1]:>10.2%}")
