"""Models of the kinds that users bring. The uncertain costs of each are its Param `cost`."""

import numpy as np
import pyomo.environ as pyo


def history(model, samples=200, seed=0):
    """Four features (N, 4), and positive costs (N, d) that follow their fourth power, with 25% noise."""
    rng = np.random.default_rng(seed)
    level = np.array([entry.value for entry in model.cost.values()])
    features = rng.normal(size=(samples, 4))
    hidden = features @ rng.binomial(1, 0.5, (4, len(level))) / 2
    return features, level * ((hidden + 3) ** 4 + 1) / 3.2**4 * rng.uniform(0.75, 1.25, hidden.shape)


def _with_costs(levels):
    m = pyo.ConcreteModel()
    m.I = pyo.RangeSet(0, len(levels) - 1)
    m.cost = pyo.Param(m.I, mutable=True, initialize=dict(enumerate(map(float, levels))))
    return m


def storage(slots=24, modes=False):
    """A battery. With `modes` it buys or sells in a slot, at 30% of its power or more, which makes it a MILP."""
    m = _with_costs([50] * slots)
    m.buy, m.sell, m.level = (pyo.Var(m.I, bounds=(0, most)) for most in (1, 1, 4))
    m.rows = pyo.ConstraintList()
    for t in m.I:
        m.rows.add(m.level[t] == (m.level[t - 1] if t else 0) + 0.9 * m.buy[t] - m.sell[t] / 0.9)
    if modes:
        m.buying, m.selling = pyo.Var(m.I, domain=pyo.Binary), pyo.Var(m.I, domain=pyo.Binary)
        for t in m.I:
            m.rows.add(m.buying[t] + m.selling[t] <= 1)
            for flow, on in ((m.buy[t], m.buying[t]), (m.sell[t], m.selling[t])):
                m.rows.add(flow <= on)
                m.rows.add(flow >= 0.3 * on)
    m.total = pyo.Objective(expr=sum(m.cost[t] * (m.buy[t] - m.sell[t]) for t in m.I))
    return m


def lot_sizing(periods=12):
    """Production with set-up costs, a capacity and a stock."""
    m, demand = _with_costs([5] * periods), np.random.default_rng(1).integers(20, 70, periods).tolist()
    m.make, m.stock = pyo.Var(m.I, bounds=(0, 130)), pyo.Var(m.I, bounds=(0, 200))
    m.setup = pyo.Var(m.I, domain=pyo.Binary)
    m.balance = pyo.Constraint(
        m.I, rule=lambda m, t: m.stock[t] - (m.stock[t - 1] if t else 0) == m.make[t] - demand[t]
    )
    m.link = pyo.Constraint(m.I, rule=lambda m, t: m.make[t] <= 130 * m.setup[t])
    m.total = pyo.Objective(expr=sum(m.cost[t] * m.make[t] + 0.4 * m.stock[t] + 90 * m.setup[t] for t in m.I))
    return m


def facilities(sites=5, customers=10):
    """Sites that cost 15 to open, and customers who must each be served from an open one."""
    rng = np.random.default_rng(2)
    m = _with_costs([rng.integers(5, 20) for _ in range(sites * customers)])
    m.open, m.serve = pyo.Var(range(sites), domain=pyo.Binary), pyo.Var(m.I, bounds=(0, 1))
    m.served = pyo.Constraint(
        range(customers), rule=lambda m, c: sum(m.serve[i] for i in m.I if i % customers == c) == 1
    )
    m.link = pyo.Constraint(m.I, rule=lambda m, i: m.serve[i] <= m.open[i // customers])
    m.total = pyo.Objective(expr=pyo.sum_product(m.cost, m.serve) + 15 * sum(m.open.values()))
    return m


def projects(items=30, budgets=5, domain=pyo.Binary):
    """Projects under several budgets. With the `domain` UnitInterval it is a dense LP."""
    use = np.random.default_rng(3).integers(1, 30, (budgets, items))
    m = _with_costs(use.mean(axis=0))
    m.take, m.budget = pyo.Var(m.I, domain=domain), pyo.ConstraintList()
    for row in use.tolist():
        m.budget.add(sum(amount * m.take[i] for i, amount in enumerate(row)) <= sum(row) // 2)
    m.total = pyo.Objective(expr=pyo.sum_product(m.cost, m.take), sense=pyo.maximize)
    return m


def top_k(places=1328, k=100):
    """The k most valuable places."""
    m = _with_costs([1] * places)
    m.pick = pyo.Var(m.I, domain=pyo.Binary)
    m.count = pyo.Constraint(expr=sum(m.pick.values()) == k)
    m.total = pyo.Objective(expr=pyo.sum_product(m.cost, m.pick), sense=pyo.maximize)
    return m
