"""PyEPO's SPO+ on Gurobi, for any problem of ours. It needs `pip install pyepo gurobipy packaging`.

It gets every advantage that costs nothing: standardised data, least squares as its start, a decaying step, and the
best of its checkpoints by training regret, chosen off the clock.
"""

import time

import gurobipy
import numpy as np
import torch
from pyepo.func import SPOPlus
from pyepo.model.opt import optModel

BATCH, STEP, CHECKPOINTS = 32, 0.05, 10


class GurobiModel(optModel):
    """The problem as a minimisation, whose solution is what each cost multiplies."""

    def __init__(self, matrices):
        self.matrices = matrices
        super().__init__()

    def _getModel(self):
        arrays, model = self.matrices, gurobipy.Model()
        model.Params.OutputFlag, model.Params.Threads = 0, 1
        self.plan = model.addMVar(len(arrays.known), *arrays.bounds, vtype=np.where(arrays.integer, "I", "C"))
        for sense, sides in zip("><", arrays.row_bounds, strict=True):
            rows = np.flatnonzero(np.isfinite(sides))
            model.addMConstr(arrays.rows[rows], self.plan, sense, sides[rows])
        return model, list(range(arrays.usage.shape[0]))

    def setObj(self, costs):
        self.costs = np.asarray(costs, dtype=float)
        self.plan.Obj = self.costs @ self.matrices.usage

    def solve(self):
        self._model.optimize()
        usage = self.matrices.usage @ self.plan.X
        return usage, float(self.costs @ usage)


def spo_plus(problems, features, observed, start, regret_of, seconds):
    """A function from features to costs. ``problems`` holds one problem for all samples, or one for each."""
    torch.set_num_threads(1)
    gurobipy.setParam("OutputFlag", 0)
    begun, rng = time.perf_counter(), np.random.default_rng(0)
    losses = [SPOPlus(GurobiModel(problem._deciders.matrices), processes=1, reduction="sum") for problem in problems]
    axes = tuple(range(features.ndim - 1))
    mean, spread, unit = features.mean(axis=axes), features.std(axis=axes) + 1e-12, observed.std()
    coef = torch.tensor(start.coef * spread / unit, requires_grad=True)
    intercept = torch.tensor((start.intercept + start.coef @ mean) / unit, requires_grad=True)
    best = []
    for sample, costs in enumerate(observed / unit):
        model = losses[sample % len(losses)].optmodel
        model.setObj(costs)
        best.append(model.solve())
    plans, values = (torch.tensor(np.array(column)).float() for column in zip(*best, strict=True))
    inputs, targets = torch.tensor((features - mean) / spread), torch.tensor(observed / unit).float()

    def snapshot():
        weights, offset = coef.detach().numpy().copy(), intercept.detach().numpy().copy()
        return lambda raw: unit * ((raw - mean) / spread @ weights.T + offset)

    optimiser, checkpoints = torch.optim.Adam([coef, intercept]), []
    while (share := (time.perf_counter() - begun) / seconds) < 1:
        optimiser.param_groups[0]["lr"] = STEP * (1 - share) ** 2
        batch = rng.choice(len(inputs), min(BATCH, len(inputs)), replace=False)
        optimiser.zero_grad()
        for rows in [batch] if len(losses) == 1 else batch[:, None]:
            predicted = (inputs[rows] @ (coef.T if coef.ndim == 2 else coef) + intercept).float()
            losses[rows[0] % len(losses)](predicted, targets[rows], plans[rows], values[rows, None]).backward()
        optimiser.step()
        if share * CHECKPOINTS >= len(checkpoints) + 1:
            checkpoints.append(snapshot())
    return min([*checkpoints, snapshot()], key=lambda predict: regret_of(predict(features)))
