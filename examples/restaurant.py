"""How much of each dish to prepare, when the kitchen cannot make all that may be wanted.

python examples/restaurant.py yaz_demand.csv [--capacity 170] [--seconds 10]

The file is the data set YAZ of the package ddop, and does not ship with this one.
"""

import argparse

import pyomo_spo as spo

TRAINING_DAYS = 600

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("path")
    parser.add_argument("--capacity", type=float, default=170, help="portions a day (default: 170)")
    parser.add_argument("--seconds", type=float, default=10, help="the time limit of each fit (default: 10)")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    m, days = spo.library.restaurant(capacity=options.capacity), spo.library.read_restaurant(options.path)
    problem = spo.Problem(m, uncertain=m.demand, commit=[m.prepare])
    train = days.features[:TRAINING_DAYS], days.demand[:TRAINING_DAYS]
    test = days.features[TRAINING_DAYS:], days.demand[TRAINING_DAYS:]

    limits = {"time_limit": options.seconds, "seed": options.seed}
    models = {
        name: spo.fit(problem, *train, method=name, **limits).predictor for name in ("two-stage", "quantile", "exact")
    }
    models["estimator"] = spo.SPORegressor(problem, **limits).fit(*train)
    print("mean regret a day   train     test")
    for name, model in models.items():
        regrets = (problem.regret(model.predict(features), demand).mean() for features, demand in (train, test))
        print(f"{name:<16}", *(f"{regret:8.2f}" for regret in regrets))

    plan = problem.decide(models["estimator"].predict(days.features[-1]))
    problem.set_decision(m, plan)
    print(f"\nOn {days.dates[-1]}, prepare", ", ".join(f"{m.prepare[dish].value:.0f} {dish}" for dish in m.dishes))
    print(f"That earns {problem.value(plan, days.demand[-1]):.0f} of {problem.optimal_value(days.demand[-1]):.0f}.")
