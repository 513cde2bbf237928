"""Two regions share one predictor, and the host decides whether its feature is worth a subscription."""

import numpy as np
import pyomo.environ as pyo
from pyomo.gdp import Disjunction

import pyomo_spo as spo

host = pyo.ConcreteModel()
host.region = pyo.Block(["north", "south"])
for region, wind in zip(host.region.values(), (np.array([0.0, 1, 3]), np.array([0.5, 3.5, 4])), strict=True):
    region.shop = spo.library.classification(2)
    prices = np.column_stack([1 + wind, 5 - wind])
    pyo.TransformationFactory("spo.exact").apply_to(
        region.shop, cost=region.shop.cost, features=wind, observed=prices, objective=False
    )

north, south = host.region[:].shop.spo
host.same_theta = pyo.ConstraintList(rule=[north.theta[key] == south.theta[key] for key in north.theta])
host.same_intercept = pyo.ConstraintList(rule=[north.intercept[key] == south.intercept[key] for key in north.intercept])

host.fee = pyo.Var(bounds=(0, 1))
host.subscribe = Disjunction(expr=[[host.fee == 0.25], [weight == 0 for weight in north.theta.values()]])
host.total = pyo.Objective(expr=north.regret + south.regret + host.fee)

print(spo.solve(host))
print("subscribe:", host.subscribe.disjuncts[0].indicator_var.value)
