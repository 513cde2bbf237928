"""The speed of ``problem.regret``, of the first ``decide``, and of the import.

    python examples/benchmarks/deciding.py [--only regret import ...]

Every run has a fresh process.
"""

import argparse
import subprocess
import sys
import time
from functools import partial
from timeit import timeit

import numpy as np
import ordinary_models as models
import pyomo.environ as pyo
from measuring import in_fresh_process

import pyomo_spo as spo

PASSES = {
    "storage": models.storage,
    "dense-lp": partial(models.projects, 20, 8, pyo.UnitInterval),
    "storage-168": partial(models.storage, 168),
    "facilities": models.facilities,
    "lot-sizing": models.lot_sizing,
    "top-k": models.top_k,
}


def time_regret(name, samples):
    """The seconds of the first call, and the least of three later ones. No call repeats a cost vector."""
    model, times = PASSES[name](), []
    problem = spo.Problem(model, cost=model.cost)
    for seed in range(4):
        predicted, observed = np.split(models.history(model, 2 * samples, seed)[1], 2)
        begun = time.perf_counter()
        problem.regret(predicted, observed)
        times.append(time.perf_counter() - begun)
    return times[0], min(times[1:])


def time_first_decision():
    """The seconds of a Pyomo solve and of the first ``decide``, on one model and then on another."""
    lines = []
    for seed in range(2):
        model = spo.library.transport(plants=50, markets=100, seed=seed)
        problem = spo.Problem(model, cost=model.cost)
        costs = np.random.default_rng(seed).integers(1, 20, len(model.cost))
        problem.set_costs(model, costs)
        solve = timeit(partial(pyo.SolverFactory("highs").solve, model), number=1)
        lines.append(f"Pyomo {solve:.2f} s, decide {timeit(partial(problem.decide, costs), number=1):.2f} s")
    return "; then ".join(lines)


def time_import(statement):
    code = f"import time; begun = time.perf_counter(); {statement}; print(time.perf_counter() - begun)"
    return min(float(subprocess.check_output([sys.executable, "-c", code])) for _ in range(5))


def report(part):
    if part == "import":
        for statement in ("import pyomo_spo", "from pyomo_spo import Problem, fit"):
            yield f"{statement}: {time_import(statement):.2f} s"
    elif part == "decide":
        yield in_fresh_process(time_first_decision)[0]
    else:
        for name in PASSES:
            ((first, few), _), ((_, many), memory) = (in_fresh_process(time_regret, name, n) for n in (500, 5000))
            yield (
                f"{name}: {many:.3f} s for 5,000 samples, {many / few:.1f} times as long as for 500, {memory:.0f} MB; "
                f"the first call {first:.2f} s"
            )


if __name__ == "__main__":
    parts = ["import", "decide", "regret"]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    for each in parser.parse_args().only:
        for text in report(each):
            print(f"{each:8}{text}", flush=True)
