"""Constrain the weights: signs, a budget, cardinality, and the paper's two normalisations."""

import numpy as np
import pyomo.environ as pyo
from pyomo.gdp import Disjunction

import pyomo_spo as spo

rng = np.random.default_rng(2)
features = rng.normal(size=(12, 3, 3))  # samples, suppliers, features: the suppliers share the weights
prices = [5, 6, 7] + features @ [2, -1.5, 0] + rng.normal(0, 0.3, (12, 3))
m = spo.library.classification(3)
base = pyo.TransformationFactory("spo.exact").create_using(
    m, cost=m.cost, features=features, observed=prices, intercept="per_cost"
)


def free(t):
    pass


def signs(t):
    t.spo.theta.setlb(0)


def normalised_sum(t):
    total = sum(t.spo.theta.values())
    t.normalised = Disjunction(expr=[[total == 1], [total == -1]])


def fixed_intercepts(t):
    for supplier, usual_price in enumerate([5, 6, 7]):
        t.spo.intercept[supplier].fix(usual_price)


def budget(t):
    fixed_intercepts(t)  # without a fixed scale, any predictor can be shrunk to fit a budget
    t.size = pyo.Var(range(3))
    t.sizes = pyo.Constraint(range(3), [-1, 1], rule=lambda t, j, sign: sign * t.spo.theta[j] <= t.size[j])
    t.budget = pyo.Constraint(expr=sum(t.size.values()) <= 0.5)


def cardinality(t):
    t.used = pyo.Var(range(3), within=pyo.Binary)
    t.off = pyo.Constraint(range(3), [-1, 1], rule=lambda t, j, sign: sign * t.spo.theta[j] <= 10 * t.used[j])
    t.few = pyo.Constraint(expr=sum(t.used.values()) <= 1)


for constrain in (free, signs, normalised_sum, fixed_intercepts, budget, cardinality):
    t = base.clone()
    constrain(t)
    result = spo.solve(t)
    trained = result.blocks["spo"]
    print(f"{constrain.__name__:<17}regret {trained.regret:.3f}  {result.status:<22}{trained.predictor.coef.round(2)}")
