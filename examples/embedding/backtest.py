"""Each day: retrain on a rolling window, plan with your own model and solver, and price the plan."""

import numpy as np
import pyomo.environ as pyo

import pyomo_spo as spo

WINDOW, DAYS = 10, 5
rng = np.random.default_rng(0)
weather = rng.normal(size=(WINDOW + DAYS, 1))
prices = np.exp(weather * [1, 0, -1] + rng.normal(0, 0.3, (WINDOW + DAYS, 3)))

m = spo.library.classification(3)
(spend,) = m.component_data_objects(pyo.Objective)
problem = spo.Problem(m, cost=m.cost)
predictor = None
for day in range(WINDOW, WINDOW + DAYS):
    past = slice(day - WINDOW, day)
    predictor = spo.fit(problem, weather[past], prices[past], start=predictor).predictor

    problem.set_costs(m, predictor.predict(weather[day]))
    pyo.SolverFactory("highs").solve(m)

    problem.set_costs(m, prices[day])  # the prices arrive, and the plan stays
    print(f"day {day}: paid {pyo.value(spend):.3f}, best {problem.optimal_value(prices[day]):.3f}")
