"""Small problems of every kind, bound to seeded data."""

from dataclasses import dataclass, replace

import numpy as np
import pyomo.environ as pyo
import pytest
from helpers import task_of

import pyomo_spo as spo
from pyomo_spo.core.budget import Budget
from pyomo_spo.predictors.region import Region
from pyomo_spo.training.baselines.methods import BASELINES, LeastSquares
from pyomo_spo.training.method import Settings
from pyomo_spo.training.scheduler import train
from pyomo_spo.training.task import Task


@dataclass(frozen=True, eq=False)
class Case(Task):
    def train(self, method, budget=None, seed=0, limits=None, start=None, ridge=0.0):
        methods = [
            LeastSquares(ridge),
            *([] if method == "two-stage" else [replace(BASELINES[method](ridge), epochs=27)]),
        ]
        budget, starts = budget or Budget.catching_ctrl_c(np.inf), [] if start is None or len(methods) == 1 else [start]
        return train(self.within(limits), methods, budget, settings=Settings(seed=seed), starts=starts).weights

    def within(self, limits):
        """With (lower, upper) on the flattened coef."""
        region = Region.free(self.layout.size)
        if limits is not None:
            region.bounds[:, : self.layout.coef_size] = limits
        return replace(self, region=region)

    def loss(self, weights):
        return self.samples.shares @ self.decider.spo_plus(self.layout.predict(weights), self.samples.observed)[0]

    def changed(self, features=None, **fields):
        layout = self.layout if features is None else replace(self.layout, features=features)
        return Case(self.decider, replace(self.samples, **fields), layout, Region.free(layout.size))


def mixed():
    """Maximised, with known terms, a repeated equation, a range, and variables with every kind of bounds."""
    m = pyo.ConcreteModel()
    m.cost = pyo.Param(range(3), mutable=True)
    m.room = pyo.Param(initialize=4.0, mutable=True)
    m.count = pyo.Var(within=pyo.Integers, bounds=(0, 3))
    m.free = pyo.Var()
    m.capped = pyo.Var(bounds=(None, 2))
    m.shifted = pyo.Var(bounds=(-1, 5))
    m.pinned = pyo.Var(bounds=(2, 2))
    m.link = pyo.Constraint(expr=m.free == m.count - m.shifted)
    m.again = pyo.Constraint(expr=2 * m.free + 2 * m.shifted == 2 * m.count)
    m.band = pyo.Constraint(expr=(-1, m.capped + m.free, 2))
    m.fits = pyo.Constraint(expr=2 * m.count + m.capped + m.shifted + m.pinned <= m.room + 2)
    usage = m.count, m.capped, m.free + 1
    m.gain = pyo.Objective(expr=sum(m.cost[i] * usage[i] for i in range(3)) + 0.7 * m.shifted, sense=pyo.maximize)
    return m


def build(kind="grid", *, count=24, shared=False, intercept=True, route=None):
    rng = np.random.default_rng(1)
    m = spo.library.grid_shortest_path() if kind == "grid" else mixed()
    given = {"room": rng.choice([3.0, 4.5, 40.0], count)} if kind == "given" else None
    problem = spo.Problem(m, cost=m.cost, route=route, **({"given": m.room} if given else {}))
    costs = len(m.cost)
    features = rng.normal(1.0, 1.0, (count, costs, 2) if shared else (count, 2))
    signal = features @ [1.0, -0.6] if shared else features @ rng.normal(0, 0.6, (2, costs))
    observed = signal**3 / 3 + rng.normal(size=(count, costs))
    return Case(**vars(task_of(problem, features, observed, intercept, given=given)))


@pytest.fixture
def make():
    return build
