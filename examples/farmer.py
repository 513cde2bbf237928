"""What to plant, when a forecast of the rain tells something about a harvest that multiplies the acres.

python examples/farmer.py [--seconds 5]

The model is the textbook's. The seasons are generated.
"""

import argparse

import numpy as np

import pyomo_spo as spo

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seconds", type=float, default=5, help="the time limit of training (default: 5)")
    m, random = spo.library.farmer(), np.random.default_rng(0)
    problem = spo.Problem(m, uncertain=m.harvest, commit=[m.acres])
    rain = random.uniform(-1, 1, (1200, 1))
    harvests = np.array([2.5, 3.0, 20.0]) * (1 + 0.1 * rain + random.uniform(-0.3, 0.3, (1200, 3)))

    for method in ("two-stage", "exact"):
        result = spo.fit(problem, rain[:200], harvests[:200], method=method, time_limit=parser.parse_args().seconds)
        plans = problem.decide(result.predictor.predict(rain[200:]))
        print(f"{method:<10} earns {problem.value(plans, harvests[200:]).mean():,.0f} in 1,000 other seasons")

    problem.set_decision(m, problem.settle(plans[-1], harvests[-1]))
    for crop in m.crops:
        print(f"In the last, {m.acres[crop].value:.0f} acres of {crop} left {m.sold[crop].value:.0f} tons to sell.")
