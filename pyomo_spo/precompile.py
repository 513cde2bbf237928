"""``python -m pyomo_spo.precompile``: compile every kernel into the cache, as when building an image."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from pyomo_spo import library
from pyomo_spo.core.budget import Budget
from pyomo_spo.kernels.running import patience
from pyomo_spo.predictors.reading import read_history
from pyomo_spo.predictors.region import Region
from pyomo_spo.problem import Problem
from pyomo_spo.training.exact import exact_methods
from pyomo_spo.training.method import Settings
from pyomo_spo.training.scheduler import train
from pyomo_spo.training.task import Task

# Each job has used its kernels within so many work units.
_WORK = 1.5


def small_jobs() -> Iterator[tuple[str, Problem, Any, Any]]:
    """Names, problems, features and observed values. Between them, their trainings use every kernel."""
    grid, paths = library.grid_shortest_path(), library.grid_data(30, degree=1, noise=0.25)
    yield "proofs on a table", Problem(grid, cost=grid.cost), paths.features, paths.observed
    energy, days = library.energy_scheduling(), library.energy_data(80)
    yield "proofs with few weights", Problem(energy, cost=energy.price), days.features, days.observed
    yield "diagrams", Problem(grid, cost=grid.cost, route="diagram"), paths.features, paths.observed
    classes, labels = library.classification(3), library.classification_data(20, classes=3, noise=0.8)
    yield "selection", Problem(classes, cost=classes.cost, route="selection"), labels.features, labels.observed
    battery = library.battery()
    yield "LPs", Problem(battery, cost=battery.price), days.features[..., :1], days.observed
    yield "MILPs", Problem(energy, cost=energy.price, route="oracle"), days.features, days.observed
    kitchen, random = library.restaurant(), np.random.default_rng(0)
    planning = Problem(kitchen, uncertain=kitchen.demand, commit=[kitchen.prepare])
    yield "demand", planning, random.normal(size=(40, 1)), random.uniform(5, 25, (40, len(planning.costs)))


def run(problem: Problem, features: Any, observed: Any) -> None:
    """Train for a counted amount of work, so that the same kernels are used on every machine."""
    layout, samples = read_history(problem._level.costs, features, observed, True)
    task = Task(problem._bind(None, samples), samples, layout, Region.free(layout.size))
    train(task, exact_methods(), Budget(work=_WORK), settings=Settings())


def main() -> None:
    """Run each small job, with no plain Python in place of a kernel."""
    with patience(0.0):
        for name, problem, features, observed in small_jobs():
            print(f"Compiling the kernels for {name}.", flush=True)
            run(problem, features, observed)


if __name__ == "__main__":
    main()
