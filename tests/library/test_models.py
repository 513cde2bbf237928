import itertools
import math
import pickle

import numpy as np
import pyomo.environ as pyo
import pytest

from pyomo_spo import library
from pyomo_spo.core.errors import InputError, SolutionError
from pyomo_spo.library import Task


def solve(model, param, costs):
    param.store_values(dict(zip(param, costs, strict=True)))
    pyo.SolverFactory("highs").solve(model)
    return model.total_cost()


def test_grid_edges_are_listed_row_by_row():
    assert list(library.grid_shortest_path().cost) == [
        *[(0, 1), (1, 2), (0, 3), (1, 4), (2, 5)],
        *[(3, 4), (4, 5), (3, 6), (4, 7), (5, 8)],
        *[(6, 7), (7, 8)],
    ]


def test_the_grid_finds_the_shortest_path():
    m = library.grid_shortest_path(4)
    costs = np.random.default_rng(0).normal(size=24)
    distance = {0: 0.0}
    for (tail, head), cost in sorted(zip(m.cost, costs, strict=True)):
        distance[head] = min(distance.get(head, math.inf), distance[tail] + cost)
    assert solve(m, m.cost, costs) == pytest.approx(distance[15])


def test_grid_data_follows_the_published_recipe_bit_for_bit():
    rng = np.random.default_rng(3)
    b, x = rng.binomial(1, 0.5, (12, 5)), rng.normal(size=(2050, 5))
    c = ((x @ b.T / math.sqrt(5) + 3) ** 5 + 1) * rng.uniform(0.75, 1.25, (2050, 12)) / 3.5**5
    data = library.grid_data(50, degree=5, noise=0.25, seed=3)
    assert all(map(np.array_equal, data, (x[:50], c[:50], x[50:], c[50:])))


def test_classification_picks_the_cheapest_class():
    m = library.classification(4)
    assert solve(m, m.cost, [3, -1, 2, 0]) == -1


@pytest.mark.parametrize("degree", [1, 2, 10])
def test_classes_cost_their_distance_and_rise_with_the_signal(degree):
    data = library.classification_data(500, features=1, degree=degree)
    labels = data.observed.argmin(axis=1)
    assert np.array_equal(data.observed, abs(np.arange(5) - labels[:, None]))
    assert set(labels) == set(range(5))
    assert (np.diff(labels[np.argsort(data.features[:, 0])]) >= 0).all()


def test_the_default_schedule():
    m = library.energy_scheduling()
    assert list(m.start) == [(0, 0, s) for s in range(1, 8)] + [(1, 0, s) for s in range(4, 12)]
    with pytest.raises(SolutionError, match="Task 0 starts 0 times"):
        library.energy_schedule(m)
    assert solve(m, m.price, range(24)) == pytest.approx(471.40 * 15 + 426.43 * 114)
    assert list(map(str, library.energy_schedule(m))) == [
        "task 0 on machine 0: slots 1 to 5",
        "task 1 on machine 0: slots 4 to 15",
    ]


def test_capacities_bind_as_enumeration_says():
    tasks = [
        Task(duration=duration, earliest_start=0, latest_start=9, power=duration, resource=resource)
        for duration, resource in [(2, 3), (3, 2), (2, 2), (1, 0)]
    ]
    capacities, prices = [3, 2], np.array([5, 1, -2, 4, 6])
    costs = []
    for plan in itertools.product(*(itertools.product(range(2), range(6 - t.duration)) for t in tasks)):
        load, cost = np.zeros((2, 5)), 0
        for task, (machine, first) in zip(tasks, plan, strict=True):
            load[machine, first : first + task.duration] += task.resource
            cost += task.power * prices[first : first + task.duration].sum()
        costs += [cost] if (load.max(axis=1) <= capacities).all() else []
    m = library.energy_scheduling(slots=5, tasks=tasks, capacities=capacities)
    assert solve(m, m.price, prices) == pytest.approx(min(costs))


def test_energy_data_is_seeded_and_plausible():
    data = library.energy_data(30, slots=12, test_samples=5)
    assert [part.shape for part in data] == [(30, 12, 4), (30, 12), (5, 12, 4), (5, 12)]
    assert all(map(np.array_equal, data, library.energy_data(30, slots=12, test_samples=5)))
    by_slot = data.observed.mean(axis=0)
    assert 20 < by_slot[2] < by_slot[9] < 200


@pytest.mark.parametrize("build", ["grid_shortest_path", "classification", "energy_scheduling"])
def test_models_pickle(build):
    m = getattr(library, build)()
    assert str(pickle.loads(pickle.dumps(m)).total_cost.expr) == str(m.total_cost.expr)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: library.grid_shortest_path(1), "size"),
        (lambda: library.grid_data(2.5), "samples"),
        (lambda: library.grid_data(5, noise=math.nan), "noise"),
        (lambda: library.classification("5"), "classes"),
        (lambda: library.classification_data(5, seed=-1), "seed"),
        (lambda: library.energy_data(0), "days"),
        (lambda: library.energy_scheduling(slots=12), "Task 1 .* overruns"),
        (lambda: library.energy_scheduling(capacities=[2500]), "Task 0 needs"),
        (lambda: library.energy_scheduling(capacities=5481), "capacities must be a list"),
        (lambda: library.energy_scheduling(tasks=[(5, 1, 7)]), r"tasks\[0\]"),
        (lambda: library.energy_schedule(library.classification()), "energy_scheduling"),
        (lambda: Task(duration=1, earliest_start=3, latest_start=2, power=1, resource=1), "latest_start"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(InputError, match=message):
        call()
