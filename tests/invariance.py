"""Random small programs, written with changes that cannot alter the answer, against exact enumeration.

``python tests/invariance.py COUNT [FIRST]`` runs that many seeds of these and of the models in
``invariance_unbounded.py``, and counts the wrong and the refused.
"""

import itertools
import sys
import warnings
from collections import Counter
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property

import invariance_unbounded
import numpy as np
import pandas as pd
import pyomo.environ as pyo
from brute_force import Judge, _intersection

import pyomo_spo as spo

CHANGES = ("row units", "column units", "penalty", "loose M", "offset", "shuffle")
SAMPLES = 6


@dataclass
class Plain:
    """Optimise ``(c @ usage + known) · x`` over small whole numbers. The first ``integers`` variables are integer.

    Row 0 fixes the total usage if ``fixed_total``. A link (j, k) is ``x[j] ≤ M·x[k]``, and a switch (r, k) holds row r
    only where ``x[k]`` is 1.
    """

    rows: np.ndarray
    kinds: np.ndarray
    """1 for ≤, -1 for ≥ and 0 for =."""
    sides: np.ndarray
    upper: np.ndarray
    integers: int
    usage: np.ndarray
    known: np.ndarray
    sense: int
    fixed_total: bool
    links: list
    switches: dict

    @classmethod
    def random(cls, rng):
        size = int(rng.integers(3, 6))
        integers = int(rng.choice([0, size, rng.integers(1, size)], p=[0.3, 0.3, 0.4]))
        size = min(size, integers + 3 + (not integers))
        upper = rng.integers(1, 4, size) * np.where(np.arange(size) < integers, 1, rng.integers(1, 4))
        binaries = [k for k in range(integers) if rng.random() < 0.6]
        upper[binaries] = 1
        inside = rng.integers(0, upper + 1)
        inside[binaries] = rng.random(len(binaries)) < 0.7
        links = [
            (j, int(rng.choice(binaries))) for j in range(size) if binaries and j not in binaries and rng.random() < 0.6
        ]
        for j, k in links:
            inside[j] *= inside[k]
        usage = np.eye(size, dtype=int) if rng.random() < 0.7 else rng.choice([0, 1, 1, 2], (3, size))
        usage[:, 0] += ~usage.any(axis=1)
        usage[0] += ~usage.any(axis=0)
        count, fixed_total = int(rng.integers(1, 4)), rng.random() < 0.6
        rows, kinds = (
            rng.choice([-2, -1, 0, 1, 1, 2, 3], (count, size)),
            rng.choice([1, -1, 0], count, p=[0.5, 0.35, 0.15]),
        )
        rows[:, -1] += ~rows.any(axis=1)
        if fixed_total:
            rows[0], kinds[0] = usage.sum(axis=0), 0
        switches = {r: int(rng.choice(binaries)) for r in range(count) if binaries and kinds[r] and rng.random() < 0.3}
        sides = rows @ inside + kinds * rng.integers(0, 3, count)
        known = rng.integers(-3, 4, size) * (rng.random() < 0.5)
        sense = int(rng.choice([1, -1]))
        return cls(rows, kinds, sides, upper, integers, usage, known, sense, fixed_total, links, switches)

    @cached_property
    def corners(self):
        size, units, found = len(self.upper), np.eye(len(self.upper), dtype=int), set()
        for values in itertools.product(*(range(top + 1) for top in self.upper[: self.integers])):
            walls = [(units[j], self.upper[j]) for j in range(self.integers, size)]
            walls += [(-units[j], 0) for j in range(self.integers, size)] + [
                (units[j], 0) for j, k in self.links if not values[k]
            ]
            for r, (row, kind, side) in enumerate(zip(self.rows, self.kinds, self.sides, strict=True)):
                if r not in self.switches or values[self.switches[r]]:
                    walls += [(sign * row, sign * side) for sign in ([kind] if kind else [1, -1])]
            walls = [(row[self.integers :].tolist(), int(side - row[: self.integers] @ values)) for row, side in walls]
            for active in itertools.combinations(walls, size - self.integers):
                x = _intersection(active)
                if x is not None and all(
                    sum(a * v for a, v in zip(row, x, strict=True)) <= side for row, side in walls
                ):
                    found.add((*map(Fraction, values), *x))
        return np.array(sorted(found), dtype=object)

    def judge(self):
        return Judge(self.sense * self.corners @ self.usage.T, self.sense * self.corners @ self.known)


class Written:
    """``plain`` as a Pyomo model, with the ``changes``."""

    def __init__(self, plain, changes, rng):
        self.plain, self.changes, self.rng = plain, changes, rng
        size, costs = len(plain.upper), len(plain.usage)
        self.units = np.array([self._unit(-7, 7, "column units") if j >= plain.integers else 1.0 for j in range(size)])
        self.offset = float(rng.choice([1e6, 1e8, 1e10, -1e10])) if "offset" in changes and plain.fixed_total else 0.0
        self.penalty = plain.sense * 10.0 ** rng.integers(6, 14)
        soft = [r for r in range(plain.fixed_total, len(plain.rows)) if "penalty" in changes and rng.random() < 0.8]
        self.penalty_is_cost = bool(soft) and rng.random() < 0.35
        self.labels = [f"c{i}" for i in range(costs)] + ["penalty"] * self.penalty_is_cost
        m = self.model = pyo.ConcreteModel()
        m.c = pyo.Param(self._order(self.labels), mutable=True)
        m.x, m.short = pyo.Var(self._order(range(size))), pyo.Var(soft, within=pyo.NonNegativeReals)
        m.side = pyo.Param(mutable=True, initialize=float(plain.sides[-1]))
        self.given = rng.random() < 0.2
        self.x = [float(unit) * m.x[j] for j, unit in enumerate(self.units)]
        rows = [*self._bounds(), *(self._row(r, r in soft) for r in range(len(plain.rows)))]
        for j, k in plain.links:
            unit = self._unit(-11, 16, "row units")
            rows.append(unit * self.x[j] <= unit * self._big(plain.upper[j]) * self.x[k])
        m.rows = pyo.ConstraintList()
        for r in self._order(range(len(rows))):
            m.rows.add(rows[r])
        for slack in m.short.values():
            slack.domain = pyo.NonNegativeIntegers if plain.integers == size else pyo.NonNegativeReals
            slack.setub(5 if self.penalty_is_cost or plain.integers == size or rng.random() < 0.5 else None)
        total = sum(m.c[f"c{i}"] * self._form(form) for i, form in enumerate(plain.usage)) + self._form(plain.known)
        total += (m.c["penalty"] if self.penalty_is_cost else self.penalty) * sum(m.short.values())
        m.goal = pyo.Objective(expr=total, sense=plain.sense)

    def _order(self, items):
        items = list(items)
        return [items[k] for k in self.rng.permutation(len(items))] if "shuffle" in self.changes else items

    def _unit(self, least, most, change):
        if change not in self.changes or self.rng.random() < 0.25:
            return 1.0
        return 10.0 ** (
            self.rng.uniform(least, most) if self.rng.random() < 0.5 else int(self.rng.integers(least, most + 1))
        )

    def _big(self, enough):
        return 10.0 ** int(self.rng.integers(3, 13)) if "loose M" in self.changes else float(enough)

    def _form(self, coefficients):
        return sum(int(a) * x for a, x in zip(coefficients, self.x, strict=True) if a)

    def _bounds(self):
        """Set the bounds. Some are loose, and held by a row."""
        for j, top in enumerate(self.plain.upper.tolist()):
            variable = self.model.x[j]
            variable.bounds = 0, top / self.units[j]
            variable.domain = pyo.Integers if j < self.plain.integers else pyo.Reals
            if "loose M" in self.changes and top > 1 and self.rng.random() < 0.4:
                variable.setub(self._big(top) / self.units[j] if self.rng.random() < 0.5 else None)
                yield self.x[j] <= top

    def _row(self, r, soft):
        plain, unit = self.plain, self._unit(-11, 16, "row units")
        kind, side = int(plain.kinds[r]), self.model.side if r == len(plain.rows) - 1 else int(plain.sides[r])
        body = self._form(plain.rows[r]) - ((kind or 1) * self.model.short[r] if soft else 0)
        if r in plain.switches:
            # Any other unit would round the side away when M is added to it.
            unit = 2.0 ** round(np.log2(unit))
            body -= kind * self._big(200) * (1 - self.x[plain.switches[r]])
        body, side = unit * body, unit * side
        return body == side if not kind else body <= side if kind > 0 else body >= side

    def table(self, costs):
        """``costs`` (N, d) of the plain program, as this model takes them."""
        table = pd.DataFrame(
            np.column_stack([costs + self.offset, np.full(len(costs), self.penalty)])[:, : len(self.labels)]
        )
        return table.set_axis(self.labels, axis=1)[self._order(self.labels)]

    def problem(self, route=None):
        return spo.Problem(self.model, cost=self.model.c, route=route, given=self.model.side if self.given else None)

    def data(self, count):
        return {"given": {"side": [self.model.side.value] * count}} if self.given else {}

    def plain_decisions(self, decisions):
        return decisions[[f"x[{j}]" for j in range(len(self.units))]].to_numpy() * self.units


def draw(seed, changes=None):
    rng = np.random.default_rng(seed)
    plain = Plain.random(rng)
    return Written(plain, [c for c in CHANGES if rng.random() < 0.55] if changes is None else changes, rng)


def faults(seed, changes=None):
    """What is wrong with the answers for one model, by route. Raises SPOError if it is refused."""
    written = draw(seed, changes)
    plain, rng = written.plain, written.rng
    judge, corners, shape = plain.judge(), plain.corners.astype(float), (SAMPLES, len(plain.usage))
    # Small whole predictions tie often.
    predicted = rng.integers(-2, 3, shape) * rng.choice([0.0, 1.0, 1.0, 1.0, 5.0], (SAMPLES, 1))
    predicted[-2:] += rng.integers(-99, 100, (2, shape[1])) / 64
    observed = rng.integers(-18, 19, shape) / 2
    regret = [judge.regret(guess, truth) for guess, truth in zip(predicted, observed, strict=True)]
    least, guessed = (np.array([float(judge.values(row).min()) for row in costs]) for costs in (observed, predicted))
    shift, data, wrong = written.offset * plain.sides[0], written.data(SAMPLES), []
    for route in ("table", "oracle", *["diagram"] * (plain.integers == len(plain.upper))):
        problem = written.problem(route)
        found = {"regret": problem.regret(written.table(predicted), written.table(observed), **data)}
        found["value"] = plain.sense * (problem.optimal_value(written.table(observed), **data) - shift)
        plans = written.plain_decisions(problem.decide(written.table(predicted), **data))
        found["decision"] = plain.sense * ((plans @ plain.usage.T * predicted).sum(axis=1) + plans @ plain.known)
        found["corner"] = abs(plans[:, None] - corners).max(axis=2).min(axis=1)
        for name, right in {"regret": regret, "value": least, "decision": guessed, "corner": 0.0}.items():
            # A value near the common price is known to 13 digits.
            if not np.allclose(
                found[name], right, rtol=0, atol=1e-7 + (name == "value") * 1e-13 * (abs(shift) + abs(written.offset))
            ):
                wrong.append(f"{route} {name}: {np.asarray(found[name])} for {right}")
    return wrong


def tally(name, faults_of, seeds):
    counts = Counter(right=0, wrong=0, refused=0)
    for seed in seeds:
        try:
            outcome, *details = ("wrong", *found) if (found := faults_of(seed)) else ("right",)
        except spo.SPOError as error:
            outcome, details = "refused", [error]
        counts[outcome] += 1
        if details:
            print(name, seed, outcome, *details, flush=True)
    print(name, dict(counts))


if __name__ == "__main__":
    warnings.simplefilter("error")
    count, first = map(int, [*sys.argv[1:], 0][:2])
    tally("unbounded", invariance_unbounded.faults, range(first, first + count))
    tally("bounded", faults, range(first, first + count))
