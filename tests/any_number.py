"""Random models with a Param in every position, and a plain Pyomo loop that solves, fixes and solves again."""

import numpy as np
import pyomo.environ as pyo

PLACES = ("price", "later_price", "side", "bound", "coefficient", "later_coefficient", "constant")


def random_model(seed, *, integers=False, money=1.0, amount=1.0):
    """Orders x, then a recourse y and a priced shortfall. Each of PLACES is a Param, whose usual value is near 1."""
    random, m = np.random.default_rng(seed), pyo.ConcreteModel()
    first, second, rows = (range(count) for count in random.integers([1, 1, 2], [4, 3, 4]))
    sizes = dict(zip(PLACES, (first, second, rows, second, first, second, range(1)), strict=True))
    for name, index in sizes.items():
        m.add_component(name, pyo.Param(index, mutable=True, initialize=1.0, within=pyo.NonNegativeReals))
    whole, unit = (pyo.Integers, 1.0) if integers else (pyo.Reals, amount)
    m.x = pyo.Var(first, within=whole, bounds=(0, 5 * unit))
    m.y = pyo.Var(second, bounds=lambda m, j: (0, 3 * amount * m.bound[j]))
    m.short = pyo.Var(rows, within=pyo.NonNegativeReals)

    def draw(low, high):
        return float(random.uniform(low, high))

    m.cover = pyo.ConstraintList()
    for i in rows:
        early = sum(draw(0.1, 2) * amount / unit * m.coefficient[j] ** (1 + i % 2) * m.x[j] for j in first)
        late = sum(draw(-0.5, 2) * m.later_coefficient[j] * m.y[j] for j in second)
        m.cover.add(early + late + m.short[i] >= amount * (draw(2, 9) * m.side[i] + draw(0, 1) * m.price[0]))
    m.room = pyo.Constraint(expr=sum(m.x.values()) <= 6 * unit)
    cost = sum(draw(0.3, 3) * m.price[j] * m.x[j] / unit for j in first) + 4 * m.constant[0]
    cost += sum((draw(1, 4) * m.later_price[j] + draw(-1, 1)) * m.y[j] / amount for j in second)
    cost += sum(draw(5, 9) * short / amount for short in m.short.values())
    sense = random.choice([pyo.minimize, pyo.maximize])
    m.objective = pyo.Objective(expr=int(sense) * money * cost, sense=sense)
    return m


def write(m, values):
    for name, row in values.items():
        m.component(name).store_values(dict(zip(m.component(name).index_set(), map(float, row), strict=True)))


def solve(m):
    options = {"mip_rel_gap": 0.0, "mip_abs_gap": 0.0, "mip_feasibility_tolerance": 1e-9}
    pyo.assert_optimal_termination(pyo.SolverFactory("highs").solve(m, options=options))
    return pyo.value(next(m.component_data_objects(pyo.Objective, active=True)))


def by_loop(m, forecast, observed, commit="x"):
    """The plan, what it is worth once settled, and the value of perfect information. Values come by Param."""
    m = m.clone()
    write(m, observed)
    best = solve(m)
    write(m, forecast)
    solve(m)
    for variable in m.component(commit).values():
        variable.fix(round(variable.value) if variable.is_integer() else variable.value, skip_validation=True)
    write(m, observed)
    return [variable.value for variable in m.component(commit).values()], solve(m), best
