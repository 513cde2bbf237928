"""The kernels of the provers and of the walk, each against HiGHS or brute force."""

import itertools

import numpy as np
import pytest
from scipy.optimize import linprog

from pyomo_spo import kernels
from pyomo_spo.core.budget import Budget
from pyomo_spo.kernels.layouts import indices
from pyomo_spo.kernels.proof.arrays import CUT_OFF, SOLVED, Flats, LiteralArrays, empty_tableau
from pyomo_spo.predictors.space import Space
from pyomo_spo.training.proof.conflicts.columns import Columns
from pyomo_spo.training.proof.conflicts.master import Master, Start
from pyomo_spo.training.search.walk import ElasticLP


def columns_of(losses):
    """For (groups, width) ``losses`` that rise along each row."""
    columns, (groups, width) = Columns.__new__(Columns), losses.shape
    columns.losses, columns.groups = losses.ravel(), indices(np.repeat(range(groups), width))
    columns.starts = np.arange(groups) * width
    return columns


def add_cuts(master, rng, count, width):
    """Random cuts that each ask one of a few groups to leave a set of its columns. Returns their rows and sides."""
    groups = len(master.columns.starts)
    rows, members, starts = np.zeros((count, groups * width)), [], [0]
    for row in rows:
        for group in rng.choice(groups, rng.integers(2, 6), replace=False):
            members.append(group * width + np.unique([0 if rng.random() < 0.8 else 1, rng.integers(width - 1)]))
            row[members[-1]] = 1
        starts.append(len(members))
    ends, nothing = indices(np.cumsum([0, *map(len, members)])), np.zeros(len(members))
    literals = LiteralArrays(nothing[:, None], nothing, nothing, ends, indices(np.concatenate(members)))
    master.add(literals, indices(starts), indices(range(len(members))), np.ones(count, dtype=bool))
    return rows, np.diff(starts) - 1.0


def by_highs(losses, rows, sides, allowed):
    ones = np.kron(np.eye(len(losses)), np.ones(losses.shape[1]))
    best = linprog(losses.ravel(), rows, sides, ones, np.ones(len(ones)), np.column_stack([0 * allowed, allowed]))
    return best.fun if best.success else np.inf


def solved(master, allowed, rows, sides):
    """The bound once no cut is violated by much, and what HiGHS makes of the cuts that the shares then meet."""
    while (outcome := master.solve(allowed, 1e3)) == SOLVED and master.recall():
        pass
    met = (rows @ master.shares <= sides + 1e-7) | (outcome == CUT_OFF)
    return np.inf if outcome == CUT_OFF else master.bound, rows[met], sides[met]


@pytest.mark.parametrize("seed", range(12))
def test_the_master_agrees_with_highs_down_a_tree_and_from_saved_bases(seed):
    rng = np.random.default_rng(seed)
    # Whole losses make the LP degenerate.
    losses = np.sort(rng.integers(0, 3, (20, 4)) * 1.0 if seed % 2 else rng.lognormal(0, 2, (20, 4)), axis=1)
    master, allowed = Master(columns_of(losses)), np.ones(losses.size, dtype=bool)
    master.solve(allowed, 1e3)
    (rows, sides), nodes = add_cuts(master, rng, 60, 4), [(allowed, Start())]
    for _ in range(25):
        allowed, start = nodes[rng.integers(len(nodes))]
        allowed = allowed & (rng.random(losses.size) < 0.85)
        allowed[::4] |= ~allowed.reshape(-1, 4).any(axis=1) & (start.era < 0)
        if not allowed.reshape(-1, 4).any(axis=1).all():
            continue
        master.restore(start)
        bound, *cuts = solved(master, allowed, rows, sides)
        assert bound == pytest.approx(by_highs(losses, *cuts, allowed), abs=1e-7)
        nodes += [(allowed, master.save())] * (bound < np.inf)
    assert len(nodes) > 3


def test_a_start_is_dropped_with_its_cuts():
    rng = np.random.default_rng(0)
    losses = np.sort(rng.random((20, 4)), axis=1)
    master, allowed = Master(columns_of(losses), most_entries=10), np.ones(losses.size, dtype=bool)
    master.solve(allowed, 1e3)
    solved(master, allowed, *add_cuts(master, rng, 60, 4))
    start = master.save()
    rows, sides = add_cuts(master, rng, 5, 4)
    assert master.save().era > start.era
    master.restore(start)
    bound, *cuts = solved(master, allowed, rows, sides)
    assert bound == pytest.approx(by_highs(losses, *cuts, allowed))


@pytest.mark.parametrize("seed", range(20))
def test_conflicts_are_found_where_there_are_any(seed):
    rng = np.random.default_rng(seed)
    size = int(rng.integers(1, 8))
    count = 2 * size + 1
    vectors = rng.integers(-2, 3, (count, size)) * 1.0 if seed % 2 else rng.normal(size=(count, size))
    numbers, nothing = indices(range(count + 1)), np.zeros(count)
    flats = Flats(indices([0, count]), numbers[:-1], indices([0, size]), numbers[:size])
    starts, sets = np.zeros(5, np.uint32), np.zeros(4 * size + 4, np.uint32)
    found, _ = kernels.find_conflicts(
        tuple(empty_tableau(size, count, seed)),
        (vectors, nothing, nothing, numbers, numbers[:-1]),
        tuple(flats),
        indices([0]),
        (numbers[:-1], np.ones(count)),
        (4, 2, 1.0),
        (starts, sets, np.zeros(4, np.uint32), np.zeros(2 * count, np.uint32), np.zeros(size)),
    )

    def conflict(rows):
        return linprog(
            np.zeros(len(rows)), A_eq=np.vstack([rows.T, np.ones(len(rows))]), b_eq=np.eye(size + 1)[-1]
        ).success

    assert (found > 0) == conflict(vectors)
    assert all(conflict(vectors[sets[begin:end]]) for begin, end in itertools.pairwise(starts[: found + 1]))


@pytest.mark.parametrize("width", [3, 30])
def test_a_box_keeps_every_decision_that_wins_in_it(width):
    rng, groups = np.random.default_rng(width), np.repeat(np.arange(5), width)
    vectors, regrets = rng.normal(size=(len(groups), 3)), rng.random(len(groups))
    middles, half = rng.normal(size=(3, 16)), np.array([0.2, 0.0, 0.1])
    live, totals = np.empty((len(groups), 16), dtype=bool), np.empty((2, 16))
    table = vectors, np.zeros(len(groups)), regrets, groups
    kernels.bound_boxes(table, np.arange(len(groups)), middles, half, np.empty((width + 2, 16)), live, totals)

    def winners(points):
        return (vectors @ points).reshape(5, width, 16).argmin(axis=1) + width * np.arange(5)[:, None]

    assert totals[1] == pytest.approx(regrets[winners(middles)].sum(axis=0))
    assert totals[0] == pytest.approx(np.where(live, regrets[:, None], np.inf).reshape(5, width, 16).min(axis=1).sum(0))
    for steps in rng.uniform(-1, 1, (200, 3, 16)):
        assert np.take_along_axis(live, winners(middles + half[:, None] * steps), axis=0).all()
    assert live.mean() < 0.6


@pytest.mark.parametrize("seed", range(12))
def test_the_elastic_lp_agrees_with_highs(seed):
    rng = np.random.default_rng(seed)
    size, space = int(rng.integers(1, 9)), Space.__new__(Space)
    space.size, space.inequalities, space.strict = size, np.eye(size)[: seed % 3], seed % 3 > 0 and seed % 2 == 0
    lp, rows = ElasticLP(space), np.zeros((0, size))
    sides = np.arange(len(space.inequalities)) >= len(space.inequalities) - space.strict
    for _ in range(4):
        fresh = rng.integers(-2, 3, (2 * size, size)) * 1.0 if seed % 2 else rng.normal(size=(2 * size, size))
        lp.add(fresh)
        rows = np.vstack([rows, fresh])
        prices = rng.random(len(rows)) * (rng.random(len(rows)) < 0.8)
        point = lp.solve(prices, Budget())
        matrix = np.block([[rows, np.eye(len(rows))], [space.inequalities, np.zeros((len(sides), len(rows)))]])
        bounds = [(None, None)] * size + [(0, None)] * len(rows)
        best = linprog(np.r_[np.zeros(size), prices], -matrix, -np.r_[np.ones(len(rows)), sides], bounds=bounds)
        assert (space.inequalities @ point >= sides - 1e-7).all()
        assert prices @ np.maximum(1 - rows @ point, 0) == pytest.approx(best.fun, abs=1e-6)
