"""Choosing a few items from each group, against brute force and sorting."""

import itertools

import numpy as np
import pyomo.environ as pyo
import pytest
from deciders.programs import model, route_of

import pyomo_spo as spo


def grouped(seed):
    """Two groups with limits on their counts and one item that is free, with every choice and its objective."""
    rng = np.random.default_rng(seed)
    members = np.repeat(np.eye(3)[:2], [4, 3, 1], axis=1)[:, rng.permutation(8)]
    fewest, most = np.sort(rng.integers(0, 4, (2, 2)), axis=0)
    usage, known = np.diag(rng.choice([-1.0, 1, 2], 8))[rng.permutation(8)[:7]], rng.integers(-1, 2, 8) * (seed % 2)
    sense = -1 if seed % 4 > 1 else 1
    m = model(members, most, np.ones(8), integer=seed % 3 > 0, usage=usage, known=known, sense=sense)
    for row, least in zip(m.rows.values(), fewest.tolist(), strict=True):
        row.set_value((least, row.body, row.upper))
    points = np.array(list(itertools.product((0.0, 1.0), repeat=8)))
    points = points[((points @ members.T >= fewest) & (points @ members.T <= most)).all(axis=1)]
    return spo.Problem(m, cost=m.c, route="selection"), sense * points @ usage.T, sense * points @ known


@pytest.mark.parametrize("seed", range(24))
def test_it_agrees_with_brute_force_on_tied_costs(seed):
    problem, usage, known = grouped(seed)
    rng = np.random.default_rng(seed)
    predicted = np.vstack([np.zeros(7), rng.integers(-1, 2, (20, 7)), rng.normal(size=(5, 7))])
    observed = rng.integers(-3, 4, predicted.shape)
    guess, truth = predicted @ usage.T + known, observed @ usage.T + known
    tied = guess <= guess.min(axis=1, keepdims=True) + 1e-9
    assert problem.regret(predicted, observed) == pytest.approx(
        np.where(tied, truth, -99).max(axis=1) - truth.min(axis=1)
    )
    images = problem._deciders.matrices.images(problem.decide(predicted))
    assert (images[:, :-1] * predicted).sum(axis=1) + images[:, -1] == pytest.approx(guess.min(axis=1))
    assert list(map(tuple, images[:, :-1])) == [max(map(tuple, usage[flags])) for flags in tied]


def top_k(items, k):
    m = model([np.ones(items)], [k], np.ones(items), usage=[], sense=pyo.maximize)
    m.value = pyo.Param(range(items), mutable=True, initialize=1.0)
    m.total.expr = pyo.sum_product(m.value, m.x, index=range(items))
    m.rows[0].set_value(m.rows[0].body == k)
    return m


def test_a_large_top_k_takes_this_route_and_agrees_with_sorting():
    m = top_k(600, 50)
    problem = spo.Problem(m, cost=m.value)
    assert route_of(problem).name == "selection"
    predicted, observed = np.random.default_rng(0).poisson(2, (2, 9, 600))
    taken = np.take_along_axis(observed, np.lexsort((observed, -predicted))[:, :50], axis=1).sum(axis=1)
    assert problem.regret(predicted, observed).tolist() == (np.sort(observed)[:, -50:].sum(axis=1) - taken).tolist()


@pytest.mark.parametrize(
    ("rows", "sides", "upper", "integer"),
    [
        ([[1, 2, 1]], [2], [1, 1, 1], True),
        ([[1, 1, 0], [0, 1, 1]], [1, 1], [1, 1, 1], True),
        ([[1, 1, 1]], [2], [1, 2, 1], True),
        ([[1, 1, 1]], [1.5], [1, 1, 1], False),
    ],
)
def test_other_programs_are_refused(rows, sides, upper, integer):
    m = model(rows, sides, upper, integer=integer)
    with pytest.raises(spo.SPOError, match="route='selection' does not suit"):
        spo.Problem(m, cost=m.c, route="selection").decide([-1, -1, -1])
