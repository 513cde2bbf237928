"""Your own objective: regret plus an L1 penalty, and the sparsest predictor within a given regret."""

import numpy as np
import pyomo.environ as pyo

import pyomo_spo as spo

rng = np.random.default_rng(2)
features = rng.normal(size=(12, 3, 3))  # samples, suppliers, features; the last feature is noise
prices = [5, 6, 7] + features @ [2, -1.5, 0]
m = spo.library.classification(3)
t = pyo.TransformationFactory("spo.exact").create_using(
    m, cost=m.cost, features=features, observed=prices, intercept="per_cost", objective=False
)
for supplier, usual_price in enumerate([5, 6, 7]):
    t.spo.intercept[supplier].fix(usual_price)  # this fixes the scale, which a penalty needs
t.size = pyo.Var(range(3), within=pyo.NonNegativeReals)
t.sizes = pyo.Constraint(range(3), [-1, 1], rule=lambda t, j, sign: sign * t.spo.theta[j] <= t.size[j])

t.penalised = pyo.Objective(expr=t.spo.regret + 0.1 * sum(t.size.values()))
trained = spo.solve(t).blocks["spo"]
print(f"with an L1 penalty: regret {trained.regret:.3f}, weights {trained.predictor.coef.round(2)}")

t.penalised.deactivate()
t.used = pyo.Var(range(3), within=pyo.Binary)
t.off = pyo.Constraint(range(3), rule=lambda t, j: t.size[j] <= 10 * t.used[j])
t.good = pyo.Constraint(expr=t.spo.regret <= 0.01)
t.sparsest = pyo.Objective(expr=sum(t.used.values()))
print(f"a regret of at most 0.01 takes {spo.solve(t).objective:.0f} features")
