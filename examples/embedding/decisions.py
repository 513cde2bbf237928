"""Constrain the decisions that the predictor leads to: the first supplier may get at most one order."""

import numpy as np
import pyomo.environ as pyo

import pyomo_spo as spo

demand = np.arange(5.0)
prices = np.column_stack([1 + demand, np.full(5, 3.5)])
m = spo.library.classification(2)
t = pyo.TransformationFactory("spo.exact").create_using(
    m, cost=m.cost, features=demand, observed=prices, formulation="tree"
)
t.quota = pyo.Constraint(expr=sum(t.spo.decision[:, "x[0]"]) <= 1)

regret = spo.solve(t).blocks["spo"].regret
print(f"orders {[round(x.value) for x in t.spo.decision[:, 'x[0]']]}, regret {regret:.3f}")
