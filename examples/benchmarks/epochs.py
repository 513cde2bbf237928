"""An epoch of SPO+ in PyTorch, with ``SPOLoss`` and with PyEPO on Gurobi, in the same loop from the same weights.

    python examples/benchmarks/epochs.py

It needs `pip install pyepo gurobipy packaging`. PyEPO is given its true optima beforehand, off the clock.
"""

import time

import gurobipy
import numpy as np
import torch
from peer import GurobiModel
from pyepo.func import SPOPlus
from pyepo.model.grb import shortestPathModel

import pyomo_spo as spo
from pyomo_spo.torch import SPOLoss

SAMPLES, EPOCHS = 1000, 5


def epochs(loss_of, features, width, batch):
    """The median seconds of an epoch, and the mean loss in the last."""
    torch.manual_seed(0)
    network, seconds = torch.nn.Linear(features.shape[1], width), []
    optimiser = torch.optim.Adam(network.parameters(), lr=0.01)
    for _ in range(EPOCHS):
        begun, total = time.perf_counter(), 0.0
        for rows in torch.randperm(SAMPLES).split(batch):
            optimiser.zero_grad()
            (loss := loss_of(network(features[rows]), rows)).backward()
            optimiser.step()
            total += loss.item() * len(rows)
        seconds.append(time.perf_counter() - begun)
    return np.median(seconds), total / SAMPLES


def side_by_side(name, problem, peer, features, costs):
    best = []
    for row in costs:
        peer.setObj(row)
        best.append(peer.solve())
    plans, values, features, costs = (
        torch.tensor(np.array(each)).float() for each in (*zip(*best, strict=True), features, costs)
    )
    ours, theirs = SPOLoss(problem), SPOPlus(peer, processes=1)
    losses = {
        "SPOLoss": lambda predicted, rows: ours(predicted, costs[rows]),
        "PyEPO": lambda predicted, rows: theirs(predicted, costs[rows], plans[rows], values[rows, None]),
        "squared error": lambda predicted, rows: torch.nn.functional.mse_loss(predicted, costs[rows]),
    }
    for batch in (32, 256):
        found = {title: epochs(loss, features, costs.shape[1], batch) for title, loss in losses.items()}
        figures = ", ".join(
            f"{title} {1e3 * seconds:.1f} ms (loss {loss:.4f})" for title, (seconds, loss) in found.items()
        )
        print(f"{name}, batches of {batch}: {figures}; {found['PyEPO'][0] / found['SPOLoss'][0]:.1f} times as fast")


if __name__ == "__main__":
    torch.set_num_threads(1)
    gurobipy.setParam("OutputFlag", 0)
    gurobipy.setParam("Threads", 1)
    m, data = spo.library.grid_shortest_path(5), spo.library.grid_data(SAMPLES, size=5, degree=4, noise=0.25)
    side_by_side("5×5 grid", spo.Problem(m, cost=m.cost), shortestPathModel((5, 5)), *data[:2])
    m, data = spo.library.battery(), spo.library.energy_data(SAMPLES)
    problem, forecasts = spo.Problem(m, cost=m.price), data.features[..., 2] / data.features[..., 2].mean()
    side_by_side(
        "battery", problem, GurobiModel(problem._deciders.matrices), forecasts, data.observed / data.observed.mean()
    )
