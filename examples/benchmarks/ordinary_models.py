"""Models of the kinds that users bring. Unless one says otherwise, its uncertain costs are the Param `cost`."""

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


def dense():
    """An LP of 20 variables under 8 full rows."""
    return projects(20, 8, pyo.UnitInterval)


def transport(sources, sinks):
    """Meet each sink's need from sources that have a fifth to spare."""
    rng = np.random.default_rng(4)
    need = rng.integers(5, 35, sinks).tolist()
    m = pyo.ConcreteModel()
    m.cost = pyo.Param(range(sources), range(sinks), mutable=True, initialize=1.0)
    m.send = pyo.Var(range(sources), range(sinks), within=pyo.NonNegativeReals)
    m.met = pyo.Constraint(range(sinks), rule=lambda m, j: sum(m.send[i, j] for i in range(sources)) == need[j])
    supply = int(1.2 * sum(need) / sources)
    m.held = pyo.Constraint(range(sources), rule=lambda m, i: sum(m.send[i, j] for j in range(sinks)) <= supply)
    m.total = pyo.Objective(expr=pyo.sum_product(m.cost, m.send))
    return m


def depots(sites=22, towns=50):
    """Open depots and supply towns, in a fraction of a second a solve. With features, and values of `price`."""
    rng = np.random.default_rng(0)
    need, haul = rng.integers(5, 35, towns).tolist(), rng.uniform(1, 6, (sites, towns))
    size, rent = rng.integers(60, 140, sites).tolist(), rng.uniform(200, 400, sites)
    m = pyo.ConcreteModel()
    m.price = pyo.Param(range(sites), mutable=True, initialize=10)
    m.open = pyo.Var(range(sites), within=pyo.Binary)
    m.send = pyo.Var(range(sites), range(towns), within=pyo.NonNegativeReals)
    m.spare = pyo.Var(range(sites), bounds=(0, 1000))
    m.serve = pyo.Constraint(range(towns), rule=lambda m, j: sum(m.send[:, j]) == need[j])
    m.fits = pyo.Constraint(range(sites), rule=lambda m, i: sum(m.send[i, :]) <= size[i] * m.open[i])
    m.stocked = pyo.Constraint(range(sites), rule=lambda m, i: m.spare[i] >= 0.01 * m.open[i])
    fixed = sum(rent[i] * m.open[i] + m.price[i] * m.spare[i] for i in range(sites))
    m.total = pyo.Objective(expr=fixed + sum(haul[i, j] * m.send[i, j] for i, j in m.send))
    features = rng.normal(size=(40, 3))
    return m, features, 10 * np.exp(0.4 * features @ rng.normal(size=(3, sites)))


def newsvendor(items):
    """Order before `demand` is known, and sell the lesser of the two."""
    m = pyo.ConcreteModel()
    m.demand = pyo.Param(range(items), mutable=True, within=pyo.NonNegativeReals, initialize=10.0)
    m.order, m.sell = (pyo.Var(range(items), within=pyo.NonNegativeReals) for _ in range(2))
    m.stocked = pyo.Constraint(range(items), rule=lambda m, i: m.sell[i] <= m.order[i])
    m.wanted = pyo.Constraint(range(items), rule=lambda m, i: m.sell[i] <= m.demand[i])
    m.profit = pyo.Objective(expr=sum(5 * m.sell[i] - 2 * m.order[i] for i in range(items)), sense=pyo.maximize)
    return m


def inventory(hours=8760, samples=4):
    """Order each hour in advance, hold stock, and pay for lost sales. With shared features, and values of `demand`."""
    m = pyo.ConcreteModel()
    m.T = pyo.RangeSet(0, hours - 1)
    m.demand = pyo.Param(m.T, mutable=True, within=pyo.NonNegativeReals, initialize=10.0)
    m.order = pyo.Var(m.T, bounds=(0, 30))
    m.stock, m.lost = (pyo.Var(m.T, within=pyo.NonNegativeReals) for _ in range(2))
    m.balance = pyo.Constraint(
        m.T, rule=lambda m, t: m.stock[t] == (m.stock[t - 1] if t else 0) + m.order[t] + m.lost[t] - m.demand[t]
    )
    m.total = pyo.Objective(expr=sum(2 * m.order[t] + 0.3 * m.stock[t] + 9 * m.lost[t] for t in m.T))
    rng = np.random.default_rng(5)
    features = rng.normal(size=(samples, hours, 2))
    return m, features, np.maximum(12 + features @ [2.0, -1.0] + rng.normal(0, 2, (samples, hours)), 0)


def staffing(starts=(0, 4, 7, 10, 12, 15, 18, 22)):
    """Whole doctors on shifts of eight hours see two patients an hour. Wages and the price of a miss are invented."""
    wage = {s: sum(60 if 6 <= (s + k) % 24 < 22 else 75 for k in range(8)) for s in starts}
    m = pyo.ConcreteModel()
    m.arrivals = pyo.Param(range(24), mutable=True, within=pyo.NonNegativeReals)
    m.staff = pyo.Var(starts, within=pyo.NonNegativeIntegers, bounds=(0, 10))
    m.missed = pyo.Var(range(24), within=pyo.NonNegativeReals)
    m.seen = pyo.Constraint(
        range(24),
        rule=lambda m, t: 2 * sum(m.staff[s] for s in starts if (t - s) % 24 < 8) + m.missed[t] >= m.arrivals[t],
    )
    m.spend = pyo.Objective(expr=sum(wage[s] * m.staff[s] for s in starts) + 150 * sum(m.missed.values()))
    return m


def bakery(products, oven=None):
    """Each loaf that is lacking costs 9, and each that is left over 1. Commit ``bake``."""
    m, kinds = pyo.ConcreteModel(), range(products)
    m.demand = pyo.Param(kinds, mutable=True, within=pyo.NonNegativeReals)
    m.bake, m.lacking, m.spare = (pyo.Var(kinds, within=pyo.NonNegativeReals) for _ in range(3))
    m.sold = pyo.Constraint(kinds, rule=lambda m, k: m.bake[k] - m.spare[k] == m.demand[k] - m.lacking[k])
    m.fits = pyo.Constraint(expr=pyo.Constraint.Skip if oven is None else pyo.quicksum(m.bake.values()) <= oven)
    m.cost = pyo.Objective(expr=9 * pyo.quicksum(m.lacking.values()) + pyo.quicksum(m.spare.values()))
    return m
