"""Programs on which the routes and their kernels are tested, and brute force over the small ones."""

import itertools

import numpy as np
import pyomo.environ as pyo

import pyomo_spo as spo
from pyomo_spo.data.tables import Table


def route_of(problem):
    return problem._bind(None, Table(np.empty((1, 0)))).route


def model(rows, sides, upper, *, integer=True, usage=None, known=None, sense=pyo.minimize):
    """Optimise ``c · usage @ x + known · x`` over ``rows @ x ≤ sides`` and ``0 ≤ x ≤ upper``."""
    width = len(upper)
    usage = np.eye(width) if usage is None else usage
    whole = np.broadcast_to(integer, width)
    m = pyo.ConcreteModel()
    m.c = pyo.Param(range(len(usage)), mutable=True, initialize=1.0)
    m.x = pyo.Var(
        range(width),
        bounds=lambda _, j: (0, float(upper[j])),
        within=lambda _, j: pyo.Integers if whole[j] else pyo.Reals,
    )

    def form(coefficients):
        return sum(float(a) * m.x[j] for j, a in enumerate(coefficients))

    m.rows = pyo.Constraint(range(len(rows)), rule=lambda _, r: form(rows[r]) <= float(sides[r]))
    total = sum(m.c[i] * form(g) for i, g in enumerate(usage))
    m.total = pyo.Objective(expr=total if known is None else total + form(known), sense=sense)
    return m


def corners(rows, sides, upper, integer):
    """Every feasible integer point, completed by every corner of the continuous variables."""
    free, identity = np.flatnonzero(~integer), np.eye(len(upper))
    walls, limits = np.vstack([rows, identity, -identity]), np.r_[sides, upper, 0 * upper]
    points = []
    for values in itertools.product(*(range(top + 1) for top in upper[integer])):
        for tight in map(list, itertools.combinations(range(len(walls)), len(free))):
            square = walls[tight][:, free]
            if abs(np.linalg.det(square)) > 1e-9:
                x = np.zeros(len(upper))
                x[integer] = values
                x[free] = np.linalg.solve(square, (limits - walls @ x)[tight])
                if (walls @ x <= limits + 1e-9).all():
                    points.append(x)
    return np.array(points)


class Instance:
    """A small random program, with its objective on all of its corners, in minimisation form."""

    def __init__(self, seed, kind, unit=1.0):
        rng = np.random.default_rng(seed)
        integer = np.array({"integer": [1] * 5, "mixed": [1, 1, 0, 0], "linear": [0] * 4}[kind], dtype=bool)
        width = len(integer)
        rows, sides = rng.choice([-2, -1, 1, 2, 3], (3, width)), rng.integers(1, 6, 3)
        upper = rng.integers(1, 4, width)
        usage = rng.choice([-1, 1, 2], (3, width)) if seed % 3 else np.eye(width)
        known = unit * rng.integers(-2, 3, width) if seed % 2 else None
        self.sense = -1 if seed % 4 > 1 else 1
        self.model = model(rows, sides, upper, integer=integer, usage=usage, known=known, sense=self.sense)
        self.points = corners(rows, sides, upper, integer)
        self.usage = self.sense * self.points @ usage.T
        self.known = self.sense * (self.points @ known) if seed % 2 else np.zeros(len(self.points))
        shape = 5, len(usage)
        # Small whole costs tie often.
        self.predicted = unit * np.vstack([np.zeros(len(usage)), rng.integers(-1, 2, shape), rng.normal(size=shape)])
        self.observed = unit * rng.normal(size=self.predicted.shape)

    def problem(self, route):
        return spo.Problem(self.model, cost=self.model.c, route=route)

    def values(self, costs):
        return costs @ self.usage.T + self.known


def grid(size, seed=None):
    """A shortest path with no upper bounds, whose edges and nodes are shuffled if there is a seed."""
    edges, nodes = list(spo.library.grid_shortest_path(size).cost), list(range(size * size))
    if seed is not None:
        rng = np.random.default_rng(seed)
        edges, nodes = [edges[k] for k in rng.permutation(len(edges))], rng.permutation(nodes).tolist()
    m = pyo.ConcreteModel()
    m.c = pyo.Param(edges, mutable=True, initialize=1.0)
    m.x = pyo.Var(edges, within=pyo.NonNegativeReals)
    m.balance = pyo.ConstraintList()
    for node in nodes:
        out, into = (sum(m.x[edge] for edge in edges if edge[end] == node) for end in (0, 1))
        m.balance.add(into == 1 if node == size * size - 1 else out - into == int(node == 0))
    m.total = pyo.Objective(expr=sum(m.c[edge] * m.x[edge] for edge in edges))
    return m


def knapsack(items=48, capacity=120):
    weights = np.random.default_rng(0).choice([3, 5, 7], items)
    return model([weights], [capacity], np.ones(items), sense=pyo.maximize), weights


def battery(slots=24):
    m = pyo.ConcreteModel()
    m.c = pyo.Param(range(slots), mutable=True, initialize=1.0)
    m.buy, m.sell = pyo.Var(range(slots), bounds=(0, 1)), pyo.Var(range(slots), bounds=(0, 1))
    m.level = pyo.Var(range(slots), bounds=(0, 4))
    m.balance = pyo.ConstraintList()
    for t in range(slots):
        m.balance.add(m.level[t] == (m.level[t - 1] if t else 0) + 0.9 * m.buy[t] - m.sell[t] / 0.9)
    m.total = pyo.Objective(expr=sum(m.c[t] * (m.buy[t] - m.sell[t]) for t in range(slots)))
    return m
