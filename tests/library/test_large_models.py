"""The knapsack, the battery, transport, and the readers of their files."""

import numpy as np
import pytest
from scipy.optimize import linprog

import pyomo_spo as spo
from pyomo_spo import library

INSTANCE = "360\n1\n1\n0 190 0.1 0.0\n10\n2\n0 2 0 3 1.5\n6\n1 1 1 4 2\n5\n"


def test_the_knapsack_takes_the_best_set_that_fits():
    weights, plans = [3, 5, 7, 4], np.array(list(np.ndindex(2, 2, 2, 2)))
    m, values = library.knapsack(weights, 11), library.knapsack_data(9, items=4, test_samples=0).observed
    expected = (values @ plans[plans @ weights <= 11].T).max(axis=1)
    assert spo.Problem(m, cost=m.value).optimal_value(values) == pytest.approx(expected)


def test_the_battery_agrees_with_a_formulation_without_states():
    m, prices = (
        library.battery(slots=6, capacity=2, initial=1),
        library.energy_data(5, slots=6, test_samples=0).observed,
    )
    gain = np.hstack([0.9 * np.tri(6), -np.tri(6) / 0.9])
    rows, sides = np.vstack([gain, -gain]), np.r_[np.ones(11), 0]
    expected = [linprog(np.r_[day, -day], rows, sides, bounds=(0, 1)).fun for day in prices]
    assert spo.Problem(m, cost=m.price).optimal_value(prices) == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(3))
def test_transport_is_feasible_for_every_sample(seed):
    data, given, test_given = library.transport_data(50, plants=3, markets=5, seed=seed, test_samples=7)
    supply = sum(library.transport(plants=3, markets=5, seed=seed + 1).supply.values())
    assert (data.observed.shape, test_given["demand"].shape) == ((50, 15), (7, 5))
    assert 5 * given["demand"].max() <= supply
    assert (
        library.transport_data(50, plants=3, markets=5, seed=seed, test_samples=7)[0].observed == data.observed
    ).all()


def test_a_scheduling_file_is_read(tmp_path):
    (path := tmp_path / "tasks.txt").write_text(INSTANCE)
    m = library.read_scheduling(path)
    assert list(m.start) == [(0, 0, 0), (0, 0, 1), (1, 0, 1), (1, 0, 2), (1, 0, 3)]
    assert spo.Problem(m, cost=m.price).optimal_value([2, 1, 3, 9]) == pytest.approx(10.5)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("360", "7", "line 1: the minutes"),
        ("360\n1", "360\n2", "2 resources"),
        ("1.5", "high", "line 7: power is 'high'"),
        ("0 2 0 3", "0 2 0", "line 7: it has 4 fields"),
        ("0 2 0 3", "0 4 0 3", "line 7: a task of 4 slots"),
        ("\n5\n", "\n", "ends after line 9"),
        ("\n5\n", "\n5\n5\n", "line 11: text follows"),
        ("\n6\n", "\n60\n", "tasks.txt: Task 0 needs a capacity"),
    ],
)
def test_a_damaged_scheduling_file_is_refused(tmp_path, old, new, message):
    (path := tmp_path / "tasks.txt").write_text(INSTANCE.replace(old, new))
    with pytest.raises(spo.SPOError, match=message):
        library.read_scheduling(path)


def test_a_knapsack_archive_is_read_or_refused(tmp_path):
    table, path = np.column_stack([np.repeat([0, 1, 2], 2), np.arange(6)]), tmp_path / "days.npz"
    arrays = {"weights": [3, 5], "X_1gtrain": table[:4], "y_train": range(4), "X_1gtest": table[4:], "y_test": [7, 8]}
    np.savez(path, **arrays)
    weights, data = library.read_knapsack(path)
    assert (weights.tolist(), data.features.tolist()) == ([3, 5], [[[0], [1]], [[2], [3]]])
    assert data.test_observed.tolist() == [[7, 8]]
    for change, message in [({"y_test": [7]}, "shapes"), ({"X_1gtrain": table[1:5]}, "Sort it by day")]:
        np.savez(path, **arrays | change)
        with pytest.raises(spo.SPOError, match=message):
            library.read_knapsack(path)
    path.write_text("not an archive")
    for damaged in (path, tmp_path / "absent.npz"):
        with pytest.raises(spo.SPOError, match="cannot be read"):
            library.read_knapsack(damaged)
