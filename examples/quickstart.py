"""Train a predictor of travel costs on the routes that it leads to, and compare it with least squares."""

import pyomo_spo as spo

model = spo.library.grid_shortest_path(3)
data = spo.library.grid_data(50, degree=5, noise=0.25)
problem = spo.Problem(model, cost=model.cost)
print(problem, end="\n\n")

exact = spo.fit(problem, data.features, data.observed, time_limit=20)
least_squares = spo.fit(problem, data.features, data.observed, method="two-stage")
print(exact, end="\n\n")

print(f"{'normalised regret':<20}{'training':>10}{'test':>10}")
for name, result in [("least squares", least_squares), ("exact", exact)]:
    training = problem.normalized_regret(result.predictor.predict(data.features), data.observed)
    test = problem.normalized_regret(result.predictor.predict(data.test_features), data.test_observed)
    print(f"{name:<20}{training:>10.3%}{test:>10.3%}")
print("\nThe proof is about the training samples. With so few, it says little about new ones.")
