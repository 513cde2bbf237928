"""Models with uncertain right-hand sides, and their regret by means that share nothing with the package."""

import itertools
from dataclasses import dataclass

import numpy as np
import pyomo.environ as pyo
from scipy.optimize import Bounds, LinearConstraint, milp

import pyomo_spo as spo


def newsvendor(prices=(5.0, 4.0), costs=(2.0, 3.0), capacity=None, domain=pyo.NonNegativeReals, whole=False):
    m = pyo.ConcreteModel()
    m.items_ = pyo.RangeSet(0, len(prices) - 1)
    m.demand = pyo.Param(m.items_, mutable=True, within=domain)
    m.order = pyo.Var(m.items_, within=pyo.NonNegativeIntegers if whole else pyo.NonNegativeReals)
    m.sell = pyo.Var(m.items_, within=pyo.NonNegativeReals)
    m.stock = pyo.Constraint(m.items_, rule=lambda m, i: m.sell[i] <= m.order[i])
    m.wanted = pyo.Constraint(m.items_, rule=lambda m, i: m.sell[i] <= m.demand[i])
    if capacity is not None:
        m.room = pyo.Constraint(expr=sum(m.order.values()) <= capacity)
    profit = sum(prices[i] * m.sell[i] - costs[i] * m.order[i] for i in m.items_)
    m.profit = pyo.Objective(expr=profit, sense=pyo.maximize)
    return m


def problem_of(m, **options):
    return spo.Problem(m, uncertain=m.demand, commit=[m.order], **options)


def must_serve(capacity=10.0, slack=None):
    """Two demands that must be met from the orders, unless a shortfall has the price ``slack``."""
    m = pyo.ConcreteModel()
    m.demand = pyo.Param([0, 1], mutable=True, within=pyo.NonNegativeReals)
    m.order = pyo.Var([0, 1], within=pyo.NonNegativeReals)
    m.short = pyo.Var([0, 1], bounds=(0, 0 if slack is None else None))
    m.serve = pyo.Constraint([0, 1], rule=lambda m, i: m.order[i] + m.short[i] >= m.demand[i])
    m.room = pyo.Constraint(expr=m.order[0] + m.order[1] <= capacity)
    m.cost = pyo.Objective(expr=m.order[0] + 2 * m.order[1] + (slack or 0) * sum(m.short.values()))
    return m


def roster(periods, length):
    """Whole shifts of ``length`` periods around the clock, and whole overtime. Many rosters cost the same."""
    m, every = pyo.ConcreteModel(), range(periods)
    m.demand = pyo.Param(every, mutable=True, within=pyo.NonNegativeReals)
    m.order, m.overtime = (pyo.Var(every, within=pyo.NonNegativeIntegers) for _ in range(2))
    present = [sum(m.order[(t - k) % periods] for k in range(length)) for t in every]
    m.cover = pyo.Constraint(every, rule=lambda m, t: present[t] + m.overtime[t] >= m.demand[t])
    m.cost = pyo.Objective(expr=length * sum(m.order.values()) + (2 * length + 1) * sum(m.overtime.values()))
    return m


def by_pyomo(m, forecast, observed, given=None):
    """Solve, fix and solve again: the value of the plan, and that with perfect information."""
    m, objective = (clone := m.clone()), next(clone.component_data_objects(pyo.Objective, active=True))
    for name, values in (given or {}).items():
        for index, value in zip(m.component(name).index_set(), np.atleast_1d(values), strict=True):
            m.component(name)[index] = float(value)

    def solve(values):
        for index, value in zip(m.demand.index_set(), values, strict=True):
            m.demand[index] = float(value)
        pyo.assert_optimal_termination(pyo.SolverFactory("highs").solve(m, options={"mip_rel_gap": 0.0}))
        return pyo.value(objective)

    optimal = solve(observed)
    solve(np.maximum(forecast, 0.0))
    for order in m.order.values():
        order.fix(round(order.value) if order.is_integer() else order.value, skip_validation=True)
    return solve(observed), optimal


@dataclass
class Random:
    """Minimise ``costs · z + penalty · Σ short``, with ``rows @ z + short ≥ loads @ demand`` and ``Σ order ≤ room``.

    z holds the orders and then the recourse, each from 0 to ``upper``. The first recourse is at most the last demand.
    """

    rows: np.ndarray
    loads: np.ndarray
    costs: np.ndarray
    upper: np.ndarray
    integer: np.ndarray
    orders: int
    room: float
    penalty: float = 7.0

    @classmethod
    def draw(cls, seed, *, ties=False, integers="none"):
        random = np.random.default_rng(seed)
        orders, later, count, demands = random.integers([1, 1, 2, 1], [4, 3, 4, 4])
        rows, width = random.integers(-1, 3, (count, orders + later)).astype(float), orders + later
        rows[:, 0] += ~rows.any(axis=1)
        loads = random.integers(0, 3, (count, demands)) + np.eye(count, demands)
        costs = random.integers(0, 3, width) + (not ties) * random.uniform(0.1, 0.9, width)
        committed = np.arange(width) < orders
        integer = {"none": committed & False, "orders": committed, "later": ~committed, "all": committed | True}
        return cls(rows, loads, costs, random.integers(2, 6, width), integer[integers], orders, random.integers(3, 9))

    def model(self, sense=pyo.minimize, unit=1.0):
        m, demands, width = pyo.ConcreteModel(), range(self.loads.shape[1]), len(self.costs)
        m.demand = pyo.Param(demands, mutable=True, within=pyo.NonNegativeReals)
        m.order, m.later = pyo.Var(range(self.orders)), pyo.Var(range(self.orders, width))
        m.short = pyo.Var(range(len(self.rows)), within=pyo.NonNegativeReals)
        z = [*m.order.values(), *m.later.values()]
        for variable, upper, integer in zip(z, self.upper.tolist(), self.integer, strict=True):
            variable.bounds, variable.domain = (0, upper * unit), pyo.Integers if integer else pyo.Reals
        m.cover = pyo.ConstraintList()
        for short, row, load in zip(m.short.values(), self.rows.tolist(), self.loads.tolist(), strict=True):
            supply = sum(a * v for a, v in zip(row, z, strict=True))
            m.cover.add(supply + short >= sum(load[i] * m.demand[i] for i in demands))
        m.limit = pyo.Constraint(expr=z[self.orders] <= m.demand[demands[-1]])
        m.room = pyo.Constraint(expr=sum(m.order.values()) <= self.room * unit)
        cost = sum(c * v for c, v in zip(self.costs.tolist(), z, strict=True)) + self.penalty * sum(m.short.values())
        m.objective = pyo.Objective(expr=int(sense) * (cost + 3 * m.demand[0] + 1), sense=sense)
        return m

    def _system(self, demand):
        """``matrix @ (z, short) ≥ sides``, with the bounds among the rows; and the costs."""
        (count, width), eye = self.rows.shape, np.eye(sum(self.rows.shape))
        ordered = 1.0 * (np.arange(width + count) < self.orders)
        matrix = np.vstack([np.hstack([self.rows, np.eye(count)]), -ordered, -eye[self.orders], eye, -eye[:width]])
        sides = np.r_[self.loads @ demand, -self.room, -demand[-1], np.zeros(len(eye)), -self.upper]
        return matrix, sides, np.r_[self.costs, np.full(count, self.penalty)]

    def optimum(self, demand, order=()):
        matrix, sides, costs = self._system(demand)
        lower, upper = np.full((2, len(costs)), [[-np.inf], [np.inf]])
        lower[: len(order)] = upper[: len(order)] = order
        integer = np.r_[self.integer, np.zeros(len(self.rows))]
        rows = LinearConstraint(matrix, sides - 1e-12, np.inf)
        found = milp(
            costs, constraints=rows, integrality=integer, bounds=Bounds(lower, upper), options={"mip_rel_gap": 0}
        )
        return found.fun if found.success else np.inf

    def _candidates(self, demand):
        """Every whole order, or else the orders of every vertex."""
        if self.integer[0]:
            return itertools.product(*(range(upper + 1) for upper in self.upper[: self.orders]))
        matrix, sides, costs = self._system(demand)
        active = np.array(list(itertools.combinations(range(len(matrix)), len(costs))))
        active = active[abs(np.linalg.det(matrix[active])) > 1e-9]
        points = np.linalg.solve(matrix[active], sides[active][..., None])[..., 0]
        return np.unique(points[(points @ matrix.T >= sides - 1e-9).all(axis=1), : self.orders].round(12), axis=0)

    def regrets(self, forecast, observed):
        """Those of all tied plans."""
        forecast = np.maximum(forecast, 0.0)
        least, optimal = self.optimum(forecast), self.optimum(observed)
        tied = [order for order in self._candidates(forecast) if self.optimum(forecast, order) <= least + 1e-5]
        return [self.optimum(observed, order) - optimal for order in tied]

    def samples(self, count, seed=0):
        """Forecasts, some of which are negative, and observed demands."""
        random = np.random.default_rng(seed)
        observed = random.uniform(0, 4, (count, self.loads.shape[1])).round(2)
        return (observed + random.normal(0, 1.5, observed.shape)).round(2), observed
