"""Our SPO+ beside PyEPO's on grid shortest paths: the training loss that each reaches, and its CPU time.

    python examples/benchmarks/spo_plus.py [--size 3] [--samples 200]

It needs `pip install pyepo gurobipy`. PyEPO trains for 100 epochs on Gurobi, with standardised data, least squares as
its start and a decaying step. It is credited with its best epoch at its best learning rate, both chosen off the
clock, and is charged for that one run. Our time includes reading the model and listing its decisions.
"""

import argparse
import time

import gurobipy
import numpy as np
import torch
from pyepo.func import SPOPlus
from pyepo.model.grb import shortestPathModel

import pyomo_spo as spo

EPOCHS, BATCH, RATES = 100, 32, (0.01, 0.1)


def pyepo_epochs(size, features, observed, rate):
    """The predicted costs after each epoch."""
    model, unit = shortestPathModel((size, size)), observed.std()
    loss, rng = SPOPlus(model, processes=1), np.random.default_rng(0)
    inputs = np.column_stack([(features - features.mean(axis=0)) / features.std(axis=0), np.ones(len(features))])
    weights = torch.tensor(np.linalg.lstsq(inputs, observed / unit, rcond=None)[0]).float().requires_grad_()
    solved = []
    for costs in observed / unit:
        model.setObj(costs)
        solved.append(model.solve())
    paths, values = (np.array(column) for column in zip(*solved, strict=True))
    inputs, *truth = (torch.tensor(array).float() for array in (inputs, observed / unit, paths, values[:, None]))
    optimiser, predictions = torch.optim.Adam([weights]), []
    for epoch in range(EPOCHS):
        optimiser.param_groups[0]["lr"] = rate * (1 - epoch / EPOCHS) ** 2
        for rows in np.array_split(rng.permutation(len(inputs)), -(-len(inputs) // BATCH)):
            optimiser.zero_grad()
            loss(inputs[rows] @ weights, *(tensor[rows] for tensor in truth)).backward()
            optimiser.step()
        predictions.append(unit * (inputs @ weights).detach().double().numpy())
    return predictions


def timed(function, *arguments):
    begun = time.process_time()
    return function(*arguments), time.process_time() - begun


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--size", type=int, default=3)
    parser.add_argument("--samples", type=int, default=200)
    options = parser.parse_args()
    torch.set_num_threads(1)
    gurobipy.setParam("OutputFlag", 0)
    gurobipy.setParam("Threads", 1)
    # PyTorch imports much of itself with the first optimiser, which is no part of training.
    torch.optim.Adam([torch.zeros(1, requires_grad=True)])
    model = spo.library.grid_shortest_path(options.size)
    data = spo.library.grid_data(options.samples, size=options.size, degree=5, noise=0.25)
    problem = spo.Problem(model, cost=model.cost)

    def loss_of(predicted):
        return problem.loss(predicted, data.observed)[0].mean()

    result, our_seconds = timed(
        lambda: spo.fit(spo.Problem(model, cost=model.cost), data.features, data.observed, method="spo+")
    )
    ours = loss_of(result.predictor.predict(data.features))
    runs = [timed(pyepo_epochs, options.size, data.features, data.observed, rate) for rate in RATES]
    theirs, their_seconds = min((min(map(loss_of, predictions)), seconds) for predictions, seconds in runs)
    print(f"{'':10}{'SPO+ loss':>12}{'CPU seconds':>14}")
    print(f"{'pyomo_spo':10}{ours:12.6f}{our_seconds:14.3f}")
    print(f"{'PyEPO':10}{theirs:12.6f}{their_seconds:14.3f}")
    verdict = "no higher" if ours <= theirs else "higher"
    print(f"Our loss is {verdict}, and comes {their_seconds / our_seconds:.0f} times sooner.")


if __name__ == "__main__":
    main()
