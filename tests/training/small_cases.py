"""Seeded training problems in small whole numbers, so that ties are exact and exhaustive search is quick."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from brute_force import SmallProgram, designs
from helpers import task_of

import pyomo_spo as spo
from pyomo_spo.training.decisions.instance import Instance

PAIRS = [(0, np.inf), (-np.inf, 0), (1, 2), (-3, -1), (1, 1), (0, 0), (-1, 1), (2, np.inf), (-np.inf, np.inf)]
QUIRKS = ["none", "duplicates", "opposites", "constant", "zero", "dependent", "binary", "no_columns", "one_sample"]


def _program(rng):
    size = int(rng.integers(2, 4))
    program = SmallProgram.random(
        rng,
        size=size,
        costs=int(rng.integers(1, 4)),
        integers=int(rng.integers(size + 1)),
        known=rng.random() < 0.4,
        sense=int(rng.choice([1, -1])),
        reach=2,
    )
    if rng.random() < 0.25:
        # Without rows, each variable is a part of its own.
        program.rows[:] = 0
    return program


def _with_quirk(quirk, features, observed):
    if quirk in ("duplicates", "opposites"):
        features[:2] = features[2:4]
    if quirk == "opposites":
        observed[:2] = -observed[2:4]
    if quirk in ("constant", "zero"):
        features[..., 0] = 2 * (quirk == "constant")
    if quirk == "dependent":
        features = np.concatenate([features, 2 * features[..., :1] + 1], axis=-1)
    if quirk == "binary":
        features = features % 2
    if quirk == "no_columns":
        features = features[..., :0]
    return (features[:1], observed[:1]) if quirk == "one_sample" else (features, observed)


def random_rows(rng, size):
    """(coefficients, lower, upper): bounds, fixed values, orderings, budgets, ranges and equations."""
    rows, homogeneous = [], rng.random() < 0.3
    for _ in range(rng.integers(1, 6)):
        coefficients, used = np.zeros(size), rng.choice(size, min(size, rng.integers(1, 4)), replace=False)
        coefficients[used] = 1 if len(used) == 1 else rng.choice([-2, -1, -1, 1, 1, 3], len(used))
        side = 0 if homogeneous else int(rng.integers(-3, 4))
        ends = [(side, np.inf), (-np.inf, side), (side, side), (side, side + 2 * (not homogeneous))]
        rows.append((coefficients, *ends[rng.choice(4, p=[0.35, 0.35, 0.15, 0.15])]))
    if rng.random() < 0.2:
        # Two inequalities that together are an equation.
        rows += [(rows[0][0], 1, np.inf), (-2 * rows[0][0], -2, np.inf)]
    return rows


@dataclass
class Case:
    program: SmallProgram
    features: np.ndarray
    observed: np.ndarray
    intercept: bool | str
    bounds: np.ndarray | None
    """The shape of ``coef``, then (lower, upper)."""

    @classmethod
    def random(cls, seed, *, bounded=False):
        rng = np.random.default_rng([seed, bounded])
        program, shared, quirk = _program(rng), rng.random() < 0.5, QUIRKS[seed % len(QUIRKS)]
        costs, count, width = len(program.usage), int(rng.integers(4, 7)), int(rng.integers(1, 3))
        features = rng.integers(-3, 4, (count, costs, width) if shared else (count, width)).astype(float)
        features, observed = _with_quirk(quirk, features, rng.integers(-4, 5, (count, costs)).astype(float))
        intercept = [True, "per_cost" if shared else True, False][rng.integers(2 if quirk == "no_columns" else 3)]
        shape = features.shape[-1:] if shared else (costs, features.shape[-1])
        bounds = np.array(PAIRS)[rng.integers(len(PAIRS), size=shape)] if bounded else None
        return cls(program, features, observed, intercept, bounds)

    @cached_property
    def problem(self):
        model = self.program.model()
        return spo.Problem(model, cost=model.c)

    @cached_property
    def judge(self):
        return self.program.judge()

    @cached_property
    def least_regret(self):
        matrices = designs(self.features, self.observed.shape[1], self.intercept)
        bounds = () if self.bounds is None else self.bounds.reshape(-1, 2)
        return self.judge.least_regret(matrices, self.observed, bounds)

    @property
    def coef_bounds(self):
        if self.bounds is None:
            return None
        return {key if key[1:] else key[0]: tuple(self.bounds[key]) for key in np.ndindex(self.bounds.shape[:-1])}

    def fit(self, **options):
        options = {"intercept": self.intercept, "coef_bounds": self.coef_bounds, "time_limit": 20, **options}
        return spo.fit(self.problem, self.features, self.observed, **options)

    def task(self):
        return task_of(self.problem, self.features, self.observed, self.intercept, coef_bounds=self.coef_bounds)

    def instance(self):
        """The presolved problem; None if there is no choice to make."""
        task = self.task()
        return None if all(len(part) == 1 for part in task.table.parts) else Instance.of(task.table, task)
