"""Speed on ordinary models, beside an earlier version of the package.

    python examples/benchmarks/ordinary.py DATA_FOLDER [--beside CHECKOUT] [--only regret storage ...]

DATA_FOLDER holds knapsack_energy.npz, semo_prices.csv, icon_10_tasks.txt and top_k_cook_county.npz. CHECKOUT is a clone
at the earlier commit, which gets 60 s for each training. Every run has a fresh process, which imports the package.
"""

import argparse
import subprocess
import sys
import time
from functools import partial
from pathlib import Path
from timeit import timeit

import numpy as np
import ordinary_models as models
import pyomo.environ as pyo
from measuring import in_fresh_process

HERE = Path(__file__).resolve().parents[2]
EARLIER_SECONDS = 60


def generated(build, spo, folder):
    model = build()
    return model, model.cost, *models.history(model)


def knapsack(capacity, spo, folder):
    weights, data = spo.library.read_knapsack(folder / "knapsack_energy.npz")
    model = spo.library.knapsack(weights, capacity)
    return model, model.value, data.features, data.observed


def scheduling(spo, folder):
    model = spo.library.read_scheduling(folder / "icon_10_tasks.txt")
    days = spo.library.read_prices(folder / "semo_prices.csv", slots=48)
    return model, model.price, days.features[:500], days.prices[:500]


def top_k(spo, folder):
    model, data = models.top_k(), np.load(folder / "top_k_cook_county.npz")
    return model, model.cost, data["X_train"], data["y_train"]


# Each with the seconds that this version gets.
TRAININGS = {
    "storage": (partial(generated, models.storage), 6),
    "storage-168": (partial(generated, partial(models.storage, 168)), 6),
    "facilities": (partial(generated, models.facilities), 6),
    "knapsack-60": (partial(knapsack, 60), 6),
    "knapsack-120": (partial(knapsack, 120), 6),
    "lot-sizing": (partial(generated, models.lot_sizing), 15),
    "storage-modes": (partial(generated, partial(models.storage, modes=True)), 15),
    "projects": (partial(generated, models.projects), 60),
    "scheduling": (scheduling, 60),
    "top-k": (top_k, 10),
}
PASSES = {
    "storage": models.storage,
    "dense-lp": partial(models.projects, 20, 8, pyo.UnitInterval),
    "storage-168": partial(models.storage, 168),
    "facilities": models.facilities,
    "lot-sizing": models.lot_sizing,
    "top-k": models.top_k,
}


def package(checkout):
    sys.path.insert(0, str(checkout))
    import pyomo_spo

    assert Path(pyomo_spo.__file__).is_relative_to(checkout)
    return pyomo_spo


def train(checkout, name, folder, seconds, seed):
    spo = package(checkout)
    model, cost, features, observed = TRAININGS[name][0](spo, folder)
    # The imports that the first use brings are timed apart.
    fit, problem_of = spo.fit, spo.Problem
    begun, problem = time.perf_counter(), problem_of(model, cost=cost)
    result = fit(problem, features, observed, time_limit=seconds, seed=seed, progress=False)
    seconds, scale = time.perf_counter() - begun, abs(problem.optimal_value(observed)).mean()
    plain = spo.fit(problem, features, observed, method="two-stage", time_limit=1e4).regret
    regret = result.regret
    return f"{regret:.5g} ({regret / scale:.3%}; {regret / plain:.3f} of {plain:.5g}), {seconds:.1f} s"


def time_regret(checkout, name, samples):
    """The seconds of the first call, and the least of three later ones. No call repeats a cost vector."""
    spo, model, times = package(checkout), PASSES[name](), []
    problem = spo.Problem(model, cost=model.cost)
    for seed in range(4):
        predicted, observed = np.split(models.history(model, 2 * samples, seed)[1], 2)
        begun = time.perf_counter()
        problem.regret(predicted, observed)
        times.append(time.perf_counter() - begun)
    return times[0], min(times[1:])


def time_first_decision(checkout):
    """The seconds of a Pyomo solve and of the first ``decide``, on one model and then on another."""
    spo, lines = package(checkout), []
    for seed in range(2):
        model = spo.library.transport(plants=50, markets=100, seed=seed)
        problem = spo.Problem(model, cost=model.cost)
        costs = np.random.default_rng(seed).integers(1, 20, len(model.cost))
        problem.set_costs(model, costs)
        solve = timeit(partial(pyo.SolverFactory("highs").solve, model), number=1)
        lines.append(f"Pyomo {solve:.2f} s, decide {timeit(partial(problem.decide, costs), number=1):.2f} s")
    return "; then ".join(lines)


def time_import(checkout, statement):
    code = f"import time; begun = time.perf_counter(); {statement}; print(time.perf_counter() - begun)"
    return min(float(subprocess.check_output([sys.executable, "-c", code], cwd=checkout)) for _ in range(5))


def report(part, version, checkout, options):
    if part == "import":
        for statement in ("import pyomo_spo", "from pyomo_spo import Problem, fit"):
            yield f"{statement}: {time_import(checkout, statement):.2f} s"
    elif part == "regret":
        for name in list(PASSES)[:2]:
            (first, later), _ = in_fresh_process(time_regret, checkout, name, 2000)
            yield f"{name}: {later / 2000 * 1e6:.1f} µs a sample; the first call {first:.2f} s"
    elif part == "decide":
        yield in_fresh_process(time_first_decision, checkout)[0]
    elif part == "tenfold":
        for name in PASSES if version == "now" else ():
            ((_, few), _), ((_, many), memory) = (in_fresh_process(time_regret, checkout, name, n) for n in (500, 5000))
            yield f"{name}: 5,000 samples take {many / few:.1f} times as long as 500, {many:.3f} s, {memory:.0f} MB"
    else:
        seconds = TRAININGS[part][1] if version == "now" else EARLIER_SECONDS
        for seed in range(options.seeds if version == "now" else 1):
            line, memory = in_fresh_process(train, checkout, part, options.folder, seconds, seed)
            yield f"regret {line}, {memory:.0f} MB"


if __name__ == "__main__":
    parts = ["import", "regret", "decide", "tenfold", *TRAININGS]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--beside", type=Path)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--seeds", type=int, default=1)
    arguments = parser.parse_args()
    versions = {"now": HERE} | ({"earlier": arguments.beside.resolve()} if arguments.beside else {})
    for each in arguments.only:
        for label, path in versions.items():
            for text in report(each, label, path, arguments):
                print(f"{each:14}{label:8}{text}", flush=True)
