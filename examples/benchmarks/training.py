"""Exact training on enumerated decisions, beside the plain big-M formulations on HiGHS and SCIP.

    python examples/benchmarks/training.py DATA_FOLDER [--only proved open ...] [--seed 0]

DATA_FOLDER holds semo_prices.csv. The comparison with PyEPO needs `pip install pyepo gurobipy`.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import pyomo.environ as pyo
from measuring import in_fresh_process

import pyomo_spo as spo
from pyomo_spo.lp.solvers import find_solver

# (samples, degree, noise): the best normalised regret published for seed 0, in percent.
PROVED = {(30, 1, 0.25): 0.4867, (50, 2, 0): 0.0045, (50, 5, 0.25): 0.0093, (100, 10, 0): 0.1347, (200, 2, 0): 0.0285}
OPEN = {(50, 1, 0.25): 0.7868, (100, 5, 0.25): 0.7458, (200, 10, 0): 1.0995, (200, 5, 0.25): 0.6103}


def grid(size, samples, degree, noise, seed):
    model = spo.library.grid_shortest_path(size)
    data = spo.library.grid_data(samples, size=size, degree=degree, noise=noise, seed=seed)
    return model, model.cost, data.features, data.observed


def energy(folder, days):
    model, prices = spo.library.energy_scheduling(), spo.library.read_prices(folder / "semo_prices.csv")
    return model, model.price, prices.features[:days], prices.prices[:days]


def tuned(instance, seconds):
    """Times run from the Pyomo model to the result."""
    model, cost, features, observed = instance[0](*instance[1:])
    begun = time.perf_counter()
    problem = spo.Problem(model, cost=cost)
    result = spo.fit(problem, features, observed, time_limit=seconds, progress=False)
    elapsed = time.perf_counter() - begun
    plain = spo.fit(problem, features, observed, method="two-stage")
    percent = 100 / np.abs(problem.optimal_value(observed)).mean()
    figures = {"status": result.status, "seconds": elapsed, "mean": result.regret, "gap": result.gap}
    return {**figures, "regret": result.regret * percent, "least squares": plain.regret * percent}


def big_m(instance, formulation, solver, seconds):
    """The transformation, gdp.bigm and a solver, with no start and no cuts."""
    model, cost, features, observed = instance[0](*instance[1:])
    begun = time.perf_counter()
    problem = spo.Problem(model, cost=cost)
    exact = pyo.TransformationFactory("spo.exact")
    options = {"formulation": formulation, "strengthen": False}
    exact.apply_to(model, problem=problem, features=features, observed=observed, **options)
    pyo.TransformationFactory("gdp.bigm").apply_to(model)
    outcome = find_solver(solver).solve(model, time_limit=max(seconds - (time.perf_counter() - begun), 0), gap=1e-4)
    elapsed = time.perf_counter() - begun
    if outcome.objective is None:
        return elapsed, f"{elapsed:5.1f} s, no solution"
    regret = 100 * problem.normalized_regret(model.spo.predictor().predict(features), observed)
    gap = 1 - max(outcome.bound, 0) / outcome.objective if outcome.objective else 0
    return elapsed, f"{elapsed:5.1f} s, regret {regret:.4f}%, restricted gap {gap:.0%}"


def report(label, instance, seconds, note=""):
    run, memory = in_fresh_process(tuned, instance, seconds)
    print(
        f"{label!s:44} {run['status']:10} {run['seconds']:5.1f} s, regret {run['regret']:.4f}% (mean {run['mean']:.8g},"
        f" least squares {run['least squares']:.4f}%{note}), gap {run['gap']:.1%}, {memory:.0f} MB",
        flush=True,
    )
    return run


def baselines(instance, limits):
    """The seconds that dominance on HiGHS took."""
    times = []
    variants = [(formulation, solver) for formulation in ("dominance", "tree") for solver in ("highs", "scip")]
    for (formulation, solver), limit in zip(variants, limits, strict=True):
        (elapsed, text), _ = in_fresh_process(big_m, instance, formulation, solver, limit)
        print(f"    {formulation} big-M on {solver}: {text}", flush=True)
        times.append(elapsed)
    return times[0]


def grid_rows(rows, seconds, limits, seed):
    ours = theirs = 0.0
    for row, known in rows.items():
        instance = (grid, 3, *row, seed)
        ours += report(row, instance, seconds, f", best known {known}%" * (seed == 0))["seconds"]
        theirs += baselines(instance, limits)
    return ours, theirs


def proved(options):
    ours, theirs = grid_rows(PROVED, 15, [120, *[options.baseline_seconds] * 3], options.seed)
    print(f"In all {ours:.1f} s, against {theirs:.1f} s for dominance big-M on HiGHS: {theirs / ours:.1f} times sooner")


def open_rows(options):
    grid_rows(OPEN, 60, [options.baseline_seconds] * 4, options.seed)


def constrained_rows(options):
    """The time of spo.solve leaves out the transformation's."""
    exact = pyo.TransformationFactory("spo.exact")
    model, cost, features, observed = energy(options.folder, 552)
    print(spo.fit(spo.Problem(model, cost=cost), features, observed, coef_bounds={0: (0, None)}), end="\n\n")
    t = exact.create_using(model, cost=cost, features=features, observed=observed)
    t.row = pyo.Constraint(expr=t.spo.theta[2] >= 100 * t.spo.theta[1])
    print(spo.solve(t, time_limit=30), end="\n\n")
    model, cost, features, observed = grid(4, 200, 4, 0.25, options.seed)
    t = exact.create_using(model, cost=cost, features=features, observed=observed)
    theta = list(t.spo.theta.values())
    t.ordered = pyo.ConstraintList(rule=[theta[j] >= theta[j + 5] for j in range(0, 60, 12)])
    print(spo.solve(t, time_limit=15))
    print(
        "Least squares, without the rows:",
        spo.fit(spo.Problem(model, cost=cost), features, observed, method="two-stage").regret,
    )


def regret_speed(options):
    in_fresh_process(time_regret, options)


def time_regret(options):
    import pyepo
    import torch
    from pyepo.model.grb import shortestPathModel

    model, cost, features, observed = grid(5, 1000, 4, 0.25, options.seed)
    problem, peer = spo.Problem(model, cost=cost), shortestPathModel((5, 5))
    predicted = spo.fit(problem, features, observed, method="two-stage").predictor.predict(features)
    loader = torch.utils.data.DataLoader(pyepo.data.dataset.optDataset(peer, predicted, observed), batch_size=1000)

    def timed(function):
        times = []
        for _ in range(5):
            begun = time.perf_counter()
            value = function()
            times.append(time.perf_counter() - begun)
        return min(times), value

    ours, mine = timed(lambda: problem.regret(predicted, observed).mean())
    theirs, other = timed(lambda: pyepo.metric.regret(torch.nn.Identity(), peer, loader, reduction="mean"))
    print(f"{1e3 * ours:.2f} ms (mean {mine:.5f}); PyEPO on Gurobi {1e3 * theirs:.0f} ms (mean {other:.5f})")
    print(f"{theirs / ours:.0f} times faster", flush=True)


SECTIONS = {
    "constrained": constrained_rows,
    "regret": regret_speed,
    "open": open_rows,
    "proved": proved,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="+", choices=SECTIONS, default=list(SECTIONS))
    parser.add_argument("--seed", type=int, default=0, help="of the generated data")
    parser.add_argument("--baseline-seconds", type=float, default=60, help="for each plain big-M run")
    arguments = parser.parse_args()
    for name in arguments.only:
        print(f"\n== {name}", flush=True)
        try:
            SECTIONS[name](arguments)
        except ImportError as error:
            print(f"Skipped: {error}")
