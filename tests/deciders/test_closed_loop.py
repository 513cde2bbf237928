"""Samples that run in order, against a plain Pyomo loop and one large model."""

import pickle

import numpy as np
import pandas as pd
import pyomo.environ as pyo
import pytest
from any_number import solve, write
from helpers import state

import pyomo_spo as spo

DAYS = 6


def depot(seed, *, integers=False, amount=1.0, money=1.0):
    """Two goods over two periods, with a price, a demand and a given rent. What is left at a ``step`` is carried."""
    random, m = np.random.default_rng(seed), pyo.ConcreteModel()
    m.K, m.T = pyo.RangeSet(0, 1), pyo.RangeSet(0, 1)
    m.price, m.demand = (pyo.Param(m.T, mutable=True, initialize=1.0, within=pyo.NonNegativeReals) for _ in range(2))
    m.rent, m.stock = pyo.Param(mutable=True, initialize=1.0), pyo.Param(m.K, mutable=True, initialize=0.5 * amount)
    fill(m, m, random.uniform(0.5, 1.5, (5, 2)).tolist(), integers, amount, money, seed % 2)
    m.objective = pyo.Objective(expr=m.whole, sense=pyo.maximize if seed % 2 else pyo.minimize)
    return m


def fill(b, data, numbers, integers, amount, money, flip):
    (cost, size, lost, keep, fee), K, T = numbers, range(2), range(2)
    b.numbers = numbers, integers, amount, money, flip
    b.buy, b.level = pyo.Var(K, T, bounds=(0, 4 * amount)), pyo.Var(K, T, bounds=(0, 50 * amount))
    b.short, b.on = (
        pyo.Var(K, T, bounds=(0, 9 * amount)),
        pyo.Var(T, within=pyo.Binary if integers else pyo.UnitInterval),
    )
    b.flow, b.opened = pyo.Constraint(K, T), pyo.Constraint(T)
    for t in T:
        b.opened[t] = b.buy[0, t] + 0.9 * b.buy[1, t] <= 6 * amount * b.on[t]
        for k in K:
            before = b.level[k, 0] if t else data.stock[k]
            b.flow[k, t] = b.level[k, t] == before + b.buy[k, t] + b.short[k, t] - amount * size[k] * data.demand[t]
    by_period = [
        fee[t] * b.on[t]
        + sum(
            cost[k] * data.price[t] * b.buy[k, t] + (6 + lost[k] + t) * b.short[k, t] + 0.1 * data.rent * b.level[k, t]
            for k in K
        )
        / amount
        for t in T
    ]
    sign = money * (1 - 2 * flip)
    b.now, b.whole = pyo.Expression(expr=sign * by_period[0]), pyo.Expression(expr=sign * sum(by_period))
    b.kept = pyo.Expression(K, T, rule=lambda b, k, t: (1 - keep[k] / 9) * b.level[k, t])


def by_loop(m, forecast, observed, rent, step, problem=None, end_value=None):
    m, values, states = m.clone(), [], []
    for n in range(len(rent)):
        m.rent = rent[n]
        if end_value is not None:
            problem.set_end_value(m, end_value[n])
        write(m, {name: table[n] for name, table in forecast.items()})
        solve(m)
        for variable in (*m.buy.values(), *m.on.values()):
            variable.fix(round(variable.value) if variable.is_integer() else variable.value, skip_validation=True)
        write(m, {name: table[n] for name, table in observed.items()})
        solve(m)
        values.append(pyo.value(m.whole if step else m.now))
        states.append([pyo.value(m.kept[k, step]) for k in m.K])
        write(m, {"stock": states[-1]})
        m.buy.unfix(), m.on.unfix()
    return np.array(values), np.array(states)


def one_large_model(m, observed, rent, step):
    large, stock = pyo.ConcreteModel(), [pyo.value(x) for x in m.stock.values()]
    large.day = pyo.Block(range(len(rent)))
    for n, day in large.day.items():
        data = type(
            "Data", (), {"stock": stock, "rent": rent[n], **{name: table[n] for name, table in observed.items()}}
        )
        fill(day, data, *m.numbers)
        stock = [day.kept[k, step] for k in range(2)]
    large.total = pyo.Objective(
        expr=sum(day.whole if step else day.now for day in large.day.values()), sense=m.objective.sense
    )
    return solve(large) / len(rent)


def problem_of(m, step=1):
    carry = [(m.stock[k], m.kept[k, step]) for k in m.K]
    return spo.Problem(
        m,
        cost=m.price,
        uncertain=m.demand,
        commit=[m.buy, m.on],
        given=m.rent,
        carry=carry,
        counted=None if step else m.now,
    )


def days(seed):
    random = np.random.default_rng(seed)
    forecast, observed = ({name: random.uniform(0.3, 2, (DAYS, 2)) for name in ("price", "demand")} for _ in range(2))
    return forecast, observed, random.uniform(0.5, 2, DAYS)


def an_end_value(seed, m, amount=1.0, money=1.0):
    costs = np.sort(-np.random.default_rng(seed).uniform(0.1, 2, (DAYS, 2, 3)), axis=2)
    return spo.EndValue(
        ["stock[1]", "stock[0]"],
        amount * np.array([[0, 1, 2, 4], [0.3, 1, 1.5, 3]]),
        int(m.objective.sense) * costs * money / amount,
    )


@pytest.mark.parametrize("has_end_value", [False, True])
@pytest.mark.parametrize("seed", range(12))
def test_a_run_is_that_of_a_pyomo_loop_and_foresight_that_of_one_large_model(seed, has_end_value):
    integers, step, (amount, money) = seed % 4 > 1, int(seed % 3 > 0), [(1.0, 1.0), (1e6, 1e-3), (1e-4, 1e4)][seed // 4]
    plain, m = depot(seed, integers=integers), depot(seed, integers=integers, amount=amount, money=money)
    (forecast, observed, rent), problem = days(seed), pickle.loads(pickle.dumps(problem_of(m, step)))
    end_value = an_end_value(seed, m, amount, money) if has_end_value else None
    run = problem.simulate(forecast, observed, given={"rent": rent}, end_value=end_value)
    values, states = by_loop(
        plain, forecast, observed, rent, step, problem_of(plain, step), an_end_value(seed, m) if has_end_value else None
    )
    assert run.values / money == pytest.approx(values, abs=1e-6)
    assert run.states / amount == pytest.approx(states, abs=1e-6)
    assert run.regret / money == pytest.approx(
        abs(values.mean() - one_large_model(plain, observed, rent, step)), abs=1e-6
    )
    assert not run.note

    given = {"rent": rent, "stock": np.vstack([[0.5 * amount] * 2, run.states[:-1]])}
    options = {"given": given, "end_value": end_value}
    plans = problem.decide(forecast, **options)
    assert plans[:, :4] / amount == pytest.approx(run.plans[:, :4] / amount, abs=1e-7)
    assert problem.settle(plans, observed, **options)[:, :8] / amount == pytest.approx(
        run.settled[:, :8] / amount, abs=1e-7
    )
    assert problem.value(plans, observed, **options) == pytest.approx(run.values)


@pytest.mark.usefixtures("only_highs")
def test_a_run_that_the_kernel_cannot_take_is_the_same(monkeypatch):
    m, (forecast, observed, rent) = depot(0), days(0)
    monkeypatch.setattr("pyomo_spo.deciders.closed_loop.chain.are_plain", lambda *_: False)
    run = problem_of(m).simulate(forecast, observed, given=rent)
    assert run.values == pytest.approx(by_loop(m, forecast, observed, rent, 1)[0])


def test_a_bound_stands_in_for_foresight_that_is_not_proved():
    (forecast, observed, rent), problem = days(0), problem_of(depot(0, integers=True))
    hurried, proved = (problem.simulate(forecast, observed, given=rent, time_limit=limit) for limit in (0, 60))
    with pytest.warns(UserWarning, match="bound stands in"):
        assert hurried.regret > proved.regret
    assert "bound" in hurried.note and "bound" in repr(hurried)


def test_an_end_value_by_hand():
    m = spo.library.long_storage(capacity=3, efficiency=1.0)
    problem = spo.Problem(m, cost=m.price, carry=[(m.initial, m.charge[23])])
    prices = pd.DataFrame([[10.0] * 24, [30.0] * 24], index=pd.date_range("2024-01-01", periods=2))
    run = problem.simulate(prices, prices, end_value=spo.EndValue(["initial"], [[0, 2, 3]], [[20, 5]]))
    assert run.states["initial"].tolist() == [2, 0]
    assert run.values.tolist() == pytest.approx([-20, 60])
    assert run.regret == pytest.approx((60 - 40) / 2)
    assert problem.simulate(prices, prices, given={"initial": 3}).values.tolist() == pytest.approx([30, 0])


def test_writing_an_end_value_is_repeatable_and_all_or_nothing():
    m = depot(1)
    problem, end_value, plain = problem_of(m), an_end_value(0, m), solve(m.clone())
    problem.set_end_value(m, end_value[0])
    first, size = solve(m), len(str(m.objective.expr))
    for n in (1, 0):
        problem.set_end_value(m, end_value[n])
    assert solve(m) == pytest.approx(first) and first != pytest.approx(plain) and len(str(m.objective.expr)) <= size

    before = state(m)
    with pytest.raises(spo.SPOError, match="slopes must fall"):
        problem.set_end_value(m, spo.EndValue(end_value.states, end_value.breaks, -end_value.slopes[0]))
    with pytest.raises(spo.SPOError, match="rows"):
        problem.set_end_value(m, end_value)
    with pytest.raises(spo.SPOError, match=r"set_end_value\(model, None\)"):
        problem_of(m)
    assert state(m) == before
    problem.set_end_value(m, None)
    assert solve(m) == pytest.approx(plain)


def test_a_state_that_leaves_no_plan_is_named_with_its_sample_and_rows():
    m = pyo.ConcreteModel()
    m.price, m.waste = pyo.Param(mutable=True), pyo.Param(mutable=True, initialize=0)
    m.make = pyo.Var(bounds=(1, 2))
    m.tank = pyo.Constraint(expr=m.waste + m.make <= 4.5)
    m.profit = pyo.Objective(expr=m.price * m.make, sense=pyo.maximize)
    problem = spo.Problem(m, cost=m.price, carry=[(m.waste, m.waste + m.make)])
    with pytest.raises(spo.SPOError, match=r"sample 2 .*tank.*waste = 4"):
        problem.simulate(np.ones(3), np.ones(3))


def test_a_total_of_the_costs_is_not_committed():
    m = spo.library.long_storage()
    m.income, sold = pyo.Var(), m.profit.expr
    m.books, m.profit.expr = pyo.Constraint(expr=m.income == sold), m.income
    plain, (forecast, observed) = spo.library.long_storage(), np.random.default_rng(0).uniform(20, 60, (2, 3, 24))
    runs = [
        spo.Problem(x, cost=x.price, carry=[(x.initial, x.charge[23])]).simulate(forecast, observed) for x in (m, plain)
    ]
    assert runs[0].values == pytest.approx(runs[1].values)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (lambda m: {"carry": m.stock}, "not a list of pairs"),
        (lambda m: {"carry": [(m.stock, m.kept)]}, "index differs"),
        (lambda m: {"carry": [(m.stock[0], m.level[0, 1])] * 2}, "twice"),
        (lambda m: {"carry": [(m.level[0, 0], m.level[0, 1])]}, "mutable Param"),
        (lambda m: {"carry": [(m.stock[0], 3)]}, "has no Var"),
        (lambda m: {"carry": [(m.stock[0], m.level[0, 1] * m.on[0])]}, "not linear"),
        (lambda m: {"carry": [(m.stock[0], depot(0).level[0, 1])]}, "never uses"),
        (lambda m: {"carry": [(m.price[0], m.level[0, 1])]}, "both cost= and carry="),
        (lambda m: {"carry": [(m.rent, m.level[0, 1])]}, "carried rent multiplies a Var"),
        (lambda m: {"counted": m.now, "penalty": {"opened": 1}}, "which slacks"),
    ],
)
def test_bad_arguments_are_named(options, words):
    m = depot(0)
    with pytest.raises(spo.SPOError, match=words):
        spo.Problem(m, cost=m.price, **options(m))


def test_single_samples_need_their_state_and_a_run_carries_its_own():
    (forecast, observed, rent), problem = days(0), problem_of(depot(0), step=0)
    with pytest.raises(spo.SPOError, match="lacks 'stock'"):
        problem.decide(forecast, given={"rent": rent})
    with pytest.raises(spo.SPOError, match="carries its own"):
        problem.simulate(forecast, observed, given={"rent": rent, "stock": forecast["price"]})
    with pytest.raises(spo.SPOError, match=r"counted=.*simulate"):
        problem.regret(forecast, observed, given={"rent": rent, "stock": [0, 0]})
