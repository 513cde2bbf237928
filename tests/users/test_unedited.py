"""Models in the styles of Pyomo's examples. Each trains as it is written, and deploys by ``set_costs``."""

import numpy as np
import pyomo.environ as pyo
import pytest
from any_number import solve

import pyomo_spo as spo

NN = pyo.NonNegativeReals


def transport_with_dicts(tmp_path):
    supply, demand = {"north": 500, "south": 700}, {"a": 325, "b": 300, "c": 275}
    freight = dict(zip([(i, j) for i in supply for j in demand], (2.5, 1.7, 1.9, 2.6, 1.8, 1.4), strict=True))
    m = pyo.ConcreteModel()
    m.x = pyo.Var(list(freight), within=NN)
    m.supply = pyo.Constraint(list(supply), rule=lambda m, i: sum(m.x[i, j] for j in demand) <= supply[i])
    m.demand = pyo.Constraint(list(demand), rule=lambda m, j: sum(m.x[i, j] for i in supply) >= demand[j])
    m.cost = pyo.Objective(expr=sum(freight[arc] * m.x[arc] for arc in freight))
    return m, {"uncertain": m.demand, "commit": m.x}, list(demand.values())


def diet_from_a_dat_file(tmp_path):
    a = pyo.AbstractModel()
    a.F, a.N = pyo.Set(), pyo.Set()
    a.c, a.least, a.content = pyo.Param(a.F), pyo.Param(a.N), pyo.Param(a.F, a.N)
    a.x = pyo.Var(a.F, within=pyo.NonNegativeIntegers, bounds=(0, 30))
    a.cost = pyo.Objective(rule=lambda m: pyo.summation(m.c, m.x))
    a.enough = pyo.Constraint(a.N, rule=lambda m, n: m.least[n] <= sum(m.content[f, n] * m.x[f] for f in m.F))
    (tmp_path / "diet.dat").write_text(
        "param: F: c := oats 1.1 milk 1.73 beans 2.31; param: N: least := energy 200 protein 60;\n"
        "param content: energy protein := oats 30 3 milk 12 8 beans 20 14;"
    )
    m = a.create_instance(str(tmp_path / "diet.dat"))
    return m, {"uncertain": m.enough, "commit": m.x, "penalty": {"enough": {"energy": 0.3, "protein": 1}}}, [200, 60]


def plain_numbers(tmp_path):
    m = pyo.ConcreteModel()
    m.x = pyo.Var([1, 2], domain=NN)
    m.OBJ = pyo.Objective(expr=2 * m.x[1] + 3 * m.x[2])
    m.Constraint1 = pyo.Constraint(expr=3 * m.x[1] + 4 * m.x[2] >= 10)
    return m, {"uncertain": m.Constraint1, "commit": m.x[1]}, [10]


def stock_balances(tmp_path):
    wanted, m = [20, 35, 25], pyo.ConcreteModel()
    m.make, m.held, m.owed = (pyo.Var(range(3), bounds=(0, 90)) for _ in range(3))
    m.balance = pyo.ConstraintList()
    for t, amount in enumerate(wanted):
        before = m.held[t - 1] - m.owed[t - 1] if t else 0
        m.balance.add(before + m.make[t] - m.held[t] + m.owed[t] == amount)
    m.cost = pyo.Objective(expr=sum((2 + t / 9) * m.make[t] + m.held[t] + 9 * m.owed[t] for t in range(3)))
    return m, {"uncertain": m.balance, "commit": m.make}, wanted


def a_load_as_a_fixed_var(tmp_path):
    m = pyo.ConcreteModel()
    m.flow = pyo.Var(["plant", "grid", "spill", "load"], range(2), within=NN)
    for t, load in enumerate((40, 55)):
        m.flow["load", t].fix(load)
    m.bus = pyo.Constraint(
        range(2), rule=lambda m, t: m.flow["plant", t] + m.flow["grid", t] == m.flow["load", t] + m.flow["spill", t]
    )
    m.cost = pyo.Objective(expr=sum(20 * m.flow["plant", t] + 120 * m.flow["grid", t] for t in range(2)))
    return m, {"uncertain": list(m.flow["load", :]), "commit": list(m.flow["plant", :])}, [40, 55]


def warehouses_with_immutable_params(tmp_path):
    m = pyo.ConcreteModel()
    m.W, m.C = pyo.Set(initialize="PQ"), pyo.RangeSet(2)
    m.wanted, m.rent = pyo.Param(m.C, initialize={1: 30, 2: 22}), pyo.Param(m.W, initialize={"P": 50, "Q": 81})
    m.open, m.size = pyo.Var(m.W, within=pyo.Binary), pyo.Var(m.W, within=NN)
    m.ship = pyo.Var(m.W, m.C, within=NN)
    m.built = pyo.Constraint(m.W, rule=lambda m, w: m.size[w] <= 90 * m.open[w])
    m.room = pyo.Constraint(m.W, rule=lambda m, w: sum(m.ship[w, :]) <= m.size[w])
    m.served = pyo.Constraint(m.C, rule=lambda m, c: sum(m.ship[:, c]) == m.wanted[c])
    m.cost = pyo.Objective(expr=sum(m.rent[w] * m.open[w] + m.size[w] + m.ship[w, 1] * 0.3 for w in m.W))
    return m, {"uncertain": m.served, "commit": [m.open, m.size], "penalty": {"served": 12}}, [30, 22]


def a_product_mix_with_prices_on_vars(tmp_path):
    m = pyo.ConcreteModel()
    m.chairs, m.tables, m.overtime = pyo.Var(bounds=(0, 40)), pyo.Var(bounds=(0, 40)), pyo.Var(within=NN)
    m.hours = pyo.Constraint(expr=m.chairs + 2 * m.tables - m.overtime <= 80)
    m.profit = pyo.Objective(expr=30 * m.chairs + 40 * m.tables - 100 * m.overtime, sense=pyo.maximize)
    return m, {"cost": [m.chairs, m.tables], "uncertain": m.hours, "commit": [m.chairs, m.tables]}, [30, 40, 80]


def blocks_by_decorator(tmp_path):
    m = pyo.ConcreteModel()

    @m.Block(["x", "y"])
    def shop(b, name):
        b.order, b.sold = pyo.Var(bounds=(0, 99)), pyo.Var(within=NN)
        b.stock = pyo.Constraint(expr=b.sold <= b.order)
        b.market = pyo.Constraint(expr=b.sold <= {"x": 12, "y": 30}[name])

    @m.Objective(sense=pyo.maximize)
    def profit(m):
        return sum(9 * b.sold - b.order for b in m.shop.values())

    return m, {"uncertain": list(m.shop[:].market), "commit": list(m.shop[:].order)}, [12, 30]


def a_network_with_net_supplies(tmp_path):
    arcs, net, m = {("s", "a"): 1, ("s", "b"): 4, ("a", "b"): 2}, {"a": -10, "b": -15}, pyo.ConcreteModel()
    m.flow, m.booked, m.rushed = (pyo.Var(list(arcs), within=NN) for _ in range(3))
    m.limit = pyo.Constraint(list(arcs), rule=lambda m, *arc: m.flow[arc] <= m.booked[arc] + m.rushed[arc])
    m.node = pyo.Constraint(
        list(net), rule=lambda m, n: sum(m.flow[i, j] * ((i == n) - (j == n)) for i, j in arcs) == net[n]
    )
    m.cost = pyo.Objective(expr=sum(price * (m.booked[arc] + 6 * m.rushed[arc]) for arc, price in arcs.items()))
    return m, {"uncertain": m.node, "commit": m.booked}, [-10, -15]


def a_blend_with_uncertain_grades(tmp_path):
    m = pyo.ConcreteModel()
    m.grade = pyo.Param(
        ["ore", "scrap"], mutable=True, initialize={"ore": 0.6, "scrap": 0.3}, within=pyo.PercentFraction
    )
    m.buy = pyo.Var(["ore", "scrap"], bounds=(0, 500))
    m.metal = pyo.Constraint(expr=sum(m.grade[k] * m.buy[k] for k in m.buy) >= 100)
    m.cost = pyo.Objective(expr=10 * m.buy["ore"] + 8 * m.buy["scrap"])
    return m, {"uncertain": m.grade, "commit": m.buy, "penalty": {"metal": 150}}, [0.6, 0.3]


STYLES = [
    *(transport_with_dicts, diet_from_a_dat_file, plain_numbers, stock_balances, a_load_as_a_fixed_var),
    *(warehouses_with_immutable_params, a_product_mix_with_prices_on_vars, blocks_by_decorator),
    *(a_network_with_net_supplies, a_blend_with_uncertain_grades),
]


def text_of(m, path):
    m.write(str(path), io_options={"symbolic_solver_labels": True})
    return path.read_text()


@pytest.mark.usefixtures("steady_clock")
@pytest.mark.parametrize("style", STYLES, ids=lambda style: style.__name__)
def test_it_trains_unedited(style, tmp_path):
    (m, roles, usual), random = style(tmp_path), np.random.default_rng(0)
    features, before = random.uniform(-1, 1, (40, 1)), text_of(m, tmp_path / "m.lp")
    observed = usual * (1 + 0.1 * features + random.uniform(-0.15, 0.15, (40, len(usual))))
    problem = spo.Problem(m, **roles)
    assert problem.optimal_value(usual) == pytest.approx(solve(m.clone()))

    plain, trained = (
        spo.fit(problem, features, observed, method=name, time_limit=12) for name in ("two-stage", "exact")
    )
    assert trained.regret < plain.regret
    assert text_of(m, tmp_path / "m.lp") == before

    problem.set_costs(m, forecast := trained.predictor.predict(features[0]))
    assert solve(m) == pytest.approx(problem.optimal_value(forecast))
