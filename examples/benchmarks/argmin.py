"""Time the symbolic argmin, from the Pyomo model to every case's conditions.

python examples/benchmarks/argmin.py

Each problem runs in a fresh process, so nothing is cached and the peak memory, imports included, is its own.
"""

import multiprocessing
import random
import resource
import sys
import time
from functools import partial

import pyomo.environ as pyo

import pyomo_spo as spo
from pyomo_spo import Problem


def knapsack(items):
    """It holds half the total weight."""
    rng = random.Random(0)
    weights = [rng.randint(10, 99) for _ in range(items)]
    m = pyo.ConcreteModel()
    m.cost = pyo.Param(range(items), mutable=True)
    m.x = pyo.Var(range(items), within=pyo.Binary)
    m.capacity = pyo.Constraint(expr=sum(w * m.x[i] for i, w in enumerate(weights)) <= sum(weights) // 2)
    m.worth = pyo.Objective(expr=pyo.sum_product(m.cost, m.x), sense=pyo.maximize)
    return m


def assignment(size):
    m = pyo.ConcreteModel()
    m.side = pyo.RangeSet(size)
    m.cost = pyo.Param(m.side, m.side, mutable=True)
    m.x = pyo.Var(m.side, m.side, within=pyo.Binary)
    m.worker = pyo.Constraint(m.side, rule=lambda m, i: sum(m.x[i, :]) == 1)
    m.job = pyo.Constraint(m.side, rule=lambda m, j: sum(m.x[:, j]) == 1)
    m.total = pyo.Objective(expr=sum(m.cost[pair] * m.x[pair] for pair in m.x))
    return m


PROBLEMS = {
    "5 classes": partial(spo.library.classification, 5),
    "3x3 grid": partial(spo.library.grid_shortest_path, 3),
    "energy": spo.library.energy_scheduling,
    "4x4 grid": partial(spo.library.grid_shortest_path, 4),
    "5x5 grid": partial(spo.library.grid_shortest_path, 5),
    "10-item knapsack": partial(knapsack, 10),
    "6x6 grid": partial(spo.library.grid_shortest_path, 6),
    "5x5 assignment": partial(assignment, 5),
    "10x10 grid": partial(spo.library.grid_shortest_path, 10),
    "40-item knapsack": partial(knapsack, 40),
}


def problem_of(model):
    return Problem(model, cost=model.price if hasattr(model, "price") else model.cost)


def measure(name):
    """One row of the table."""
    model = PROBLEMS[name]()
    start = time.perf_counter()
    try:
        counts = [len(case.conditions) for case in problem_of(model).argmin().cases]
        cases, conditions = len(counts), sum(counts)
    except spo.SPOError:
        cases, conditions = "refused", ""
    seconds = time.perf_counter() - start
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2 ** (20 if sys.platform == "darwin" else 10)
    return f"{name:<18}{cases:>8}{conditions:>12}{seconds:>10.3f}{megabytes:>10.0f}"


def main():
    print(f"{'problem':<18}{'cases':>8}{'conditions':>12}{'seconds':>10}{'peak MB':>10}")
    for name in PROBLEMS:
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            print(pool.apply(measure, [name]), flush=True)
    (part,) = problem_of(PROBLEMS["3x3 grid"]()).argmin()._solution.parts
    nodes = len(part.diagram.nodes) + len(part.decisions)
    print(f"\nThe 3x3 grid's diagram has {nodes} nodes, leaves included, and {len(part.diagram.tests)} hyperplanes.")


if __name__ == "__main__":
    main()
