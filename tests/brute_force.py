"""Independent judges: enumeration in exact arithmetic, sharing no code with the package."""

import itertools
from dataclasses import dataclass
from fractions import Fraction
from functools import cache

import highspy
import numpy as np
import pyomo.environ as pyo

# Far above the LP's tolerance, and far below any separation that small whole numbers allow.
STRICT = 1e-6


def _intersection(planes):
    """The one point on all of n ``planes`` (coefficients, side) in n dimensions, or None."""
    rows = [[Fraction(a) for a in (*coefficients, side)] for coefficients, side in planes]
    for j in range(len(rows)):
        pivot = next((i for i in range(j, len(rows)) if rows[i][j]), None)
        if pivot is None:
            return None
        rows[j], rows[pivot] = rows[pivot], rows[j]
        lead = [a / rows[j][j] for a in rows[j]]
        rows = [[a - row[j] * b for a, b in zip(row, lead, strict=True)] for row in rows]
        rows[j] = lead
    return [row[-1] for row in rows]


@dataclass
class SmallProgram:
    """Optimise ``(c @ usage + known) · x`` over ``rows @ x ≤ sides`` and ``0 ≤ x ≤ upper``; integers come first."""

    rows: np.ndarray
    sides: np.ndarray
    upper: np.ndarray
    integers: int
    usage: np.ndarray
    known: np.ndarray
    sense: int

    @classmethod
    def random(cls, rng, *, size=3, costs=3, integers=0, known=False, sense=1, reach=3):
        return cls(
            rng.integers(-2, 4, (2, size)),
            rng.integers(1, 2 * reach, 2),
            rng.integers(1, reach + 1, size),
            integers,
            np.eye(size, dtype=int) if costs == size else rng.choice([-2, -1, 1, 2], (costs, size)),
            rng.integers(-2, 3, size) * known,
            sense,
        )

    def model(self):
        m = pyo.ConcreteModel()
        m.c = pyo.Param(range(len(self.usage)), mutable=True)
        m.x = pyo.Var(range(len(self.upper)))
        for j, top in enumerate(self.upper.tolist()):
            m.x[j].bounds, m.x[j].domain = (0, top), pyo.Integers if j < self.integers else pyo.Reals

        def form(coefficients):
            return sum(a * m.x[j] for j, a in enumerate(coefficients.tolist()))

        m.rows = pyo.ConstraintList()
        for row, side in zip(self.rows, self.sides.tolist(), strict=True):
            if row.any():
                m.rows.add(form(row) <= side)
        m.goal = pyo.Objective(expr=sum(m.c[i] * form(self.usage[i]) for i in m.c.index_set()) + form(self.known))
        m.goal.sense = self.sense
        return m

    def corners(self):
        """For each assignment of the integers, every basic feasible point."""
        size, fixed = len(self.upper), self.integers
        units = np.eye(size, dtype=int).tolist()
        walls = list(zip(self.rows.tolist(), self.sides.tolist(), strict=True))
        for j in range(fixed, size):
            walls += [(units[j], int(self.upper[j])), ([-a for a in units[j]], 0)]
        found = set()
        for values in itertools.product(*(range(top + 1) for top in self.upper[:fixed])):
            for active in itertools.combinations(walls, size - fixed):
                x = _intersection([*zip(units, values, strict=False), *active])
                if x is not None and all(np.dot(row, x) <= side for row, side in walls):
                    found.add(tuple(x))
        return np.array(sorted(found), dtype=object)

    def judge(self):
        corners = self.corners()
        return Judge(self.sense * corners @ self.usage.T, self.sense * corners @ self.known)


@dataclass
class Judge:
    """A minimisation over listed decisions, where decision k costs ``usage[k] · c + known[k]``."""

    usage: np.ndarray
    known: np.ndarray

    def values(self, costs):
        return self.usage @ np.array([Fraction(c) for c in np.asarray(costs).tolist()]) + self.known

    def regret(self, predicted, observed):
        """That of the worst decision among the predicted optima."""
        guess, truth = self.values(predicted), self.values(observed)
        return float(truth[guess == guess.min()].max() - truth.min())

    def least_regret(self, designs, observed, bounds=()):
        """The least mean regret of the predictions ``designs[n] @ weights``, with ``bounds`` on the first weights."""
        rows = [(np.eye(designs[0].shape[1])[j], *ends) for j, ends in enumerate(bounds)]
        # Without bounds, the multiplier absorbs the size of the known terms.
        unit = 1.0 if len(bounds) else float(abs(self.known).max() or 1.0)
        samples = [(self, design, costs, 1 / len(designs)) for design, costs in zip(designs, observed, strict=True)]
        return least_regret(samples, rows, unit)


@cache
def _solver():
    solver = highspy.Highs()
    solver.setOptionValue("output_flag", False)
    solver.setOptionValue("presolve", "off")
    return solver


def _largest_last(rows):
    """The point in [-1, 1] with ``rows @ point ≤ 0`` whose last entry is largest."""
    solver, (count, width), (owners, places) = _solver(), rows.shape, np.nonzero(rows)
    solver.clearModel()
    solver.addVars(width, -np.ones(width), np.ones(width))
    solver.changeColCost(width - 1, -1.0)
    entries = np.searchsorted(owners, range(count)), places, rows[owners, places].astype(float)
    solver.addRows(count, np.full(count, -np.inf), np.zeros(count), len(places), *entries)
    # A run fixes the number of threads for all that follow, unless the scheduler is made anew.
    highspy.Highs.resetGlobalScheduler(True)
    solver.run()
    highspy.Highs.resetGlobalScheduler(True)
    assert solver.getModelStatus() == highspy.HighsModelStatus.kOptimal
    return np.array(solver.getSolution().col_value)


def least_regret(samples, rows, unit=1.0):
    """The least regret over the weights that meet ``rows`` (coefficients, lower, upper); infinite if none do.

    Each sample is (judge, design, observed costs, share). It searches every assignment of one decision per sample. An
    assignment is met by weights under which its decision is optimal, and every worse one strictly not.
    """
    width, witnesses = samples[0][1].shape[1], []

    def possible(rows):
        # The variables are the weights, a positive multiplier on the known terms, and the separation.
        rows = np.vstack([*rows, np.r_[np.zeros(width), -1, 1]])
        if any((rows @ point <= 0).all() for point in witnesses[-3:]):
            return True
        point = _largest_last(rows)
        witnesses.extend([np.r_[point[:-1], 1.001 * STRICT]] * bool(point[-1] > STRICT))
        return point[-1] > STRICT

    def search(n, rows, so_far, best):
        if n == len(samples):
            return so_far
        judge, design, observed, share = samples[n]
        usage, known, values = judge.usage.astype(float), judge.known.astype(float) / unit, judge.values(observed)
        regrets = (values - values.min()).astype(float)
        for k in np.argsort(regrets):
            own = np.column_stack([(usage[k] - usage) @ design, known[k] - known, regrets > regrets[k]])
            if so_far + share * regrets[k] < best and possible([*rows, own]):
                best = search(n + 1, [*rows, own], so_far + share * regrets[k], best)
        return best

    walls = [
        sign * np.r_[coefficients, -end, 0]
        for coefficients, *ends in rows
        for sign, end in zip((-1, 1), ends, strict=True)
        if np.isfinite(end)
    ]
    return search(0, walls, 0.0, np.inf)


def designs(features, costs, intercept):
    """For each sample, the matrix that takes a predictor's weights to its costs."""
    features = np.asarray(features, dtype=float)
    shared = features.ndim == 3
    slopes = features if shared else [np.kron(np.eye(costs), row) for row in features]
    ones = np.ones((costs, 1)) if shared and intercept is True else np.eye(costs)
    return [np.hstack([slope, ones]) if intercept else slope for slope in slopes]


def choice_of(classes):
    """The judge of choosing one of ``classes``."""
    return Judge(np.eye(classes, dtype=int).astype(object), np.zeros(classes, dtype=object))
