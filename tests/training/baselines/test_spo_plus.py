from functools import partial

import numpy as np
import pyomo.environ as pyo
import pytest
from helpers import choice
from scipy.optimize import linprog

import pyomo_spo as spo
from pyomo_spo.training.baselines import spo_plus
from pyomo_spo.training.baselines.methods import BASELINES, SurrogateTraining


def test_the_loss_of_a_choice():
    m = choice()
    observed = np.tile([1.0, 2.0, 4.0], (4, 1))
    predicted = np.array([[1.0, 2.0, 4.0], [0.0, 0.0, 0.0], [3.0, 1.0, 5.0], [1.0, 1.25, 4.0]])
    # 2 × predicted − observed is (1, 2, 4), (−1, −2, −4), (5, 0, 6) and (1, 0.5, 4), and the first option is best.
    assert spo.Problem(m, cost=m.price).loss(predicted, observed)[0] == pytest.approx([0, 3, 5, 0.5])


def test_the_loss_of_a_maximisation_with_a_known_term():
    m = pyo.ConcreteModel()
    m.price = pyo.Param(mutable=True)
    m.sell = pyo.Var(within=pyo.Binary)
    m.profit = pyo.Objective(expr=(m.price - 3) * m.sell, sense=pyo.maximize)
    # The margins under 2 × predicted − observed are −4, 2 and 4; selling is right only in the first two.
    predicted, observed = np.array([[2.0], [5.0], [4.0]]), np.array([[5.0], [5.0], [1.0]])
    assert spo.Problem(m, cost=m.price).loss(predicted, observed)[0] == pytest.approx([4, 0, 4])


def test_the_loss_agrees_with_pyepo(make):
    pyepo, torch = pytest.importorskip("pyepo"), pytest.importorskip("torch")
    pytest.importorskip("gurobipy")
    case = make()
    observed = case.samples.observed
    predicted = observed + np.random.default_rng(0).normal(size=observed.shape)
    model = pyepo.model.grb.shortestPathModel((3, 3))
    solved = []
    for costs in observed:
        model.setObj(costs)
        solved.append(model.solve())
    paths, values = (np.array(column) for column in zip(*solved, strict=True))
    tensors = (torch.tensor(array).float() for array in (predicted, observed, paths, values[:, None]))
    theirs = pyepo.func.SPOPlus(model, processes=1, reduction="none")(*tensors).numpy().ravel()
    assert case.decider.spo_plus(predicted, observed)[0] == pytest.approx(theirs, rel=1e-4, abs=1e-4)


def least_loss(case, limits=None):
    """The optimum of the whole LP, with a row for every decision of every sample."""
    samples, count = case.samples, len(case.samples)
    size = case.layout.size
    design = np.stack([case.layout.predict(unit) for unit in np.eye(size)], axis=2)
    rows, sides = [], []
    for n, observed in enumerate(samples.observed):
        (part,) = (part for part in case.decider.argmin(n)._table.parts if len(part) > 1)
        best = part.values(observed[None]).argmin()
        for usage, known in zip(part.usage[best] - part.usage, part.known[best] - part.known, strict=True):
            rows.append(np.r_[2 * usage @ design[n, part.costs], -np.eye(count)[n]])
            sides.append(usage @ observed[part.costs] - known)
    bounds = [(None, None)] * (size + count)
    if limits is not None:
        bounds[: case.layout.coef_size] = zip(*limits, strict=True)
    return linprog(np.r_[np.zeros(size), samples.shares], rows, sides, bounds=bounds).fun


@pytest.mark.parametrize("intercept", [True, False, "per_cost"])
@pytest.mark.parametrize("shared", [False, True])
@pytest.mark.parametrize("kind", ["grid", "mixed", "given"])
def test_it_reaches_the_optimum(make, kind, shared, intercept):
    case = make(kind, count=12, shared=shared, intercept=intercept).changed(importance=np.arange(12.0) % 4)
    assert case.loss(case.train("spo+")) == pytest.approx(least_loss(case), rel=1e-6, abs=1e-8)


@pytest.mark.parametrize("route", ["table", "diagram", "oracle"])
def test_it_reaches_the_optimum_within_limits_on_every_route(make, route):
    case, limits = make(route=route), (np.full(24, -0.2), np.r_[np.full(12, 0.3), np.full(12, np.inf)])
    assert case.loss(case.train("spo+", limits=limits)) == pytest.approx(least_loss(case, limits), rel=1e-6)


def test_a_ridge_trades_loss_for_smaller_weights(make):
    case = make(shared=True)
    weights = [case.train("spo+", ridge=ridge) for ridge in (0.0, 1.0, 1000.0)]
    assert (np.diff([case.loss(each) for each in weights]) > 0).all()
    assert (np.diff([np.linalg.norm(each[:2]) for each in weights]) < 0).all()


def test_subgradients_alone_come_close(make, monkeypatch):
    case = make(count=600)
    least = case.loss(case.train("spo+"))

    def descend(surrogate, starts, best, budget, seed):
        best.offer(starts[0], np.inf)
        spo_plus.descend(surrogate, best, 100, budget, seed)

    monkeypatch.setitem(BASELINES, "spo+", partial(SurrogateTraining, descend))
    assert least <= case.loss(case.train("spo+")) <= 1.002 * least


def test_what_changes_no_decision_stays_at_least_squares(make):
    case = make()
    # Every path takes one of the two edges that leave the first node.
    ours, fitted = (case.layout.predict(case.train(method))[:, [0, 2]] for method in ("spo+", "two-stage"))
    scale = case.samples.observed[:, [0, 2]].var(axis=0)
    assert (ours / scale).sum(axis=1) == pytest.approx((fitted / scale).sum(axis=1))
