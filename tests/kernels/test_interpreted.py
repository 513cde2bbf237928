"""With NUMBA_DISABLE_JIT=1 the kernels run as plain Python, and give the answers that they give compiled."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import pyomo_spo as spo


def answers():
    """Decisions, regrets and smooth losses on every route, a proved optimum, and regrets of predicted demand."""
    random, found, library = np.random.default_rng(0), {}, spo.library
    grid, classes, battery = library.grid_shortest_path(3), library.classification(4), library.battery()
    packing = library.knapsack(weights=[3, 5, 7, 4, 6], capacity=12)
    for name, model, cost, route in [
        ("paths", grid, grid.cost, "diagram"),
        ("choice", classes, classes.cost, "selection"),
        ("LP", battery, battery.price, "oracle"),
        ("MILP", packing, packing.value, "oracle"),
    ]:
        problem = spo.Problem(model, cost=cost, route=route)
        predicted, observed = random.integers(1, 5, (2, 3, len(cost))).astype(float)
        found[f"{name}: regret"] = problem.regret(predicted, observed)
        found[f"{name}: decisions"] = problem.decide(predicted + random.uniform(size=predicted.shape))
        found[f"{name}: gradient"] = problem.loss(predicted + 0.1 * observed, observed, kind="smooth")[1]
    data = library.classification_data(20, classes=4, features=1, noise=0.8)
    result = spo.fit(spo.Problem(classes, cost=classes.cost), data.features, data.observed, gap=0)
    found["optimum"] = np.array([result.regret, result.lower_bound])
    kitchen = library.restaurant(capacity=30, prices={"soup": 5, "stew": 7}, costs={"soup": 1, "stew": 3})
    problem = spo.Problem(kitchen, uncertain=kitchen.demand, commit=[kitchen.prepare])
    found["demand"] = problem.regret(*random.uniform(5, 25, (2, 4, 2)))
    return {name: np.ravel(values).tolist() for name, values in found.items()}


def test_every_route_gives_the_same_answers():
    folder = Path(spo.__file__).parents[1]
    environment = os.environ | {"NUMBA_DISABLE_JIT": "1", "PYTHONPATH": str(folder)}
    ended = subprocess.run([sys.executable, __file__], env=environment, capture_output=True, text=True)
    assert (ended.returncode, ended.stderr) == (0, "")
    interpreted = json.loads(ended.stdout)
    for name, values in answers().items():
        assert interpreted[name] == pytest.approx(values, rel=1e-7, abs=1e-9), name


if __name__ == "__main__":
    print(json.dumps(answers()))
