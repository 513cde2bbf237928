"""Exact linear programming on a sparse simplex tableau."""

from __future__ import annotations

import copy
from collections.abc import Container, Mapping, Sequence
from fractions import Fraction
from math import gcd, lcm

from pyomo_spo.casetree.limits import WorkLimit, integer_work
from pyomo_spo.casetree.vectors import Decision
from pyomo_spo.lp.program import Row, Variable

OBJECTIVE = -1
FRACTION_WORK = 25
"""The work of one operation on fractions."""

STALL_LIMIT = 20
"""Pivots without progress after which Bland's rule, which is slower but cannot cycle, takes over."""


class Infeasible(Exception):
    """No point satisfies the rows."""


class Unbounded(Exception):
    """The objective falls without limit as the variables named in ``args`` move."""


class Tableau:
    """A simplex tableau in integers, with bounds on all variables. Variable ``len(variables) + r`` is row r's value.

    ``rows[b] = (d, a)`` says that the basic variable ``b`` changes by ``Σ a[j] · Δx[j] / d``, with d > 0.
    Rows are replaced and never edited, so that copies can share them.
    """

    def __init__(self, variables: Sequence[Variable], rows: Sequence[Row], work_limit: WorkLimit) -> None:
        work_limit.spend(FRACTION_WORK * (len(variables) + sum(len(row.terms) for row in rows)))
        self.variables, self.work_limit = variables, work_limit
        self.lower = [v.lower for v in variables] + [row.lower for row in rows]
        self.upper = [v.upper for v in variables] + [row.upper for row in rows]
        self.values = [next((b for b in (v.lower, v.upper) if b is not None), Fraction(0)) for v in variables]
        self.rows: dict[int, tuple[int, dict[int, int]]] = {OBJECTIVE: (1, {})}
        for row in rows:
            scale = lcm(*[a.denominator for _, a in row.terms])
            self.rows[len(self.values)] = scale, {j: int(a * scale) for j, a in row.terms}
            self.values.append(sum((a * self.values[j] for j, a in row.terms), Fraction(0)))

    def copy(self) -> Tableau:
        self.work_limit.spend(100 + 2 * len(self.values))
        twin = copy.copy(self)
        twin.lower, twin.upper, twin.values = self.lower[:], self.upper[:], self.values[:]
        twin.rows = dict(self.rows)
        return twin

    def point(self) -> Decision:
        return tuple(self.values[: len(self.variables)])

    def value(self, objective: Mapping[int, int]) -> Fraction:
        self.work_limit.spend(FRACTION_WORK * len(objective))
        return sum((self.values[j] * a for j, a in objective.items() if self.values[j]), Fraction(0))

    def span(self, j: int) -> Fraction | None:
        lower, upper = self.lower[j], self.upper[j]
        return None if lower is None or upper is None else upper - lower

    def add_row(self, form: Mapping[int, int]) -> int:
        """Add a row without bounds, and return the position of its activity."""
        self.rows[len(self.values)] = self._row(form)
        self.values.append(self.value(form))
        self.lower.append(None)
        self.upper.append(None)
        return len(self.values) - 1

    def make_feasible(self) -> bool:
        """Reach a feasible point by the dual simplex method, staying optimal. False if there is none."""
        while True:
            self.work_limit.spend(FRACTION_WORK * len(self.rows) / 2)
            for basic in sorted(self.rows)[1:]:
                value, lower, upper = self.values[basic], self.lower[basic], self.upper[basic]
                if lower is not None and value < lower:
                    target, sign = lower, 1
                    break
                if upper is not None and value > upper:
                    target, sign = upper, -1
                    break
            else:
                return True
            scale, row = self.rows[basic]
            reduced = self.rows[OBJECTIVE][1]
            self.work_limit.spend(FRACTION_WORK * len(row))
            ratios = [
                (Fraction(abs(reduced[j]), abs(a)) if j in reduced else 0, j)
                for j, a in row.items()
                if self._can_move(j, sign * a)
            ]
            if not ratios:
                return False
            entering = min(ratios)[1]
            self._move(entering, (target - value) * scale / row[entering])
            self._pivot(basic, entering)

    def minimise(self, objective: Mapping[int, int], frozen: Container[int] = ()) -> None:
        """Go from a feasible point to an optimal one by primal pivots, never moving ``frozen``."""
        self.rows[OBJECTIVE] = self._row(objective)
        stalled = 0
        while True:
            reduced = self.rows[OBJECTIVE][1]
            self.work_limit.spend(8 * len(reduced) + len(self.rows))
            improving = [j for j, a in reduced.items() if j not in frozen and self._can_move(j, -a)]
            if not improving:
                return
            bland = stalled > STALL_LIMIT
            entering = min(improving) if bland else max(improving, key=lambda j: abs(reduced[j]))
            sign = 1 if reduced[entering] < 0 else -1
            rates = {
                b: Fraction(sign * row[entering], scale)
                for b, (scale, row) in self.rows.items()
                if entering in row and b != OBJECTIVE
            }
            rates[entering] = Fraction(sign)
            self.work_limit.spend(3 * FRACTION_WORK * len(rates))
            steps = [
                ((bound - self.values[j]) / rate, j)
                for j, rate in rates.items()
                if (bound := self.upper[j] if rate > 0 else self.lower[j]) is not None
            ]
            if not steps:
                raise Unbounded(*[self.variables[j].name for j in sorted(rates) if j < len(self.variables)])
            step, leaving = min(steps)
            stalled = 0 if step else stalled + 1
            if step:
                self._move(entering, sign * step)
            if leaving != entering:
                self._pivot(leaving, entering)

    def _row(self, objective: Mapping[int, int]) -> tuple[int, dict[int, int]]:
        """A linear form in terms of the nonbasic variables."""
        common = lcm(*[self.rows[j][0] for j in objective if j in self.rows])
        reduced: dict[int, int] = {}
        for j, cost in objective.items():
            scale, row = self.rows.get(j, (1, {j: 1}))
            self.work_limit.spend(2 * len(row) * integer_work(common))
            factor = cost * (common // scale)
            for k, a in row.items():
                reduced[k] = reduced.get(k, 0) + factor * a
        return common, {k: a for k, a in reduced.items() if a}

    def _can_move(self, j: int, direction: int) -> bool:
        bound = self.upper[j] if direction > 0 else self.lower[j]
        return bound is None or bound != self.values[j]

    def _move(self, j: int, step: Fraction) -> None:
        self.values[j] += step
        for basic, (scale, row) in self.rows.items():
            if j in row and basic != OBJECTIVE:
                self.values[basic] += Fraction(step.numerator * row[j], step.denominator * scale)

    def _pivot(self, leaving: int, entering: int) -> None:
        scale, row = self.rows.pop(leaving)
        sign = 1 if row[entering] > 0 else -1
        divisor = abs(row[entering])
        solved = {j: -sign * a for j, a in row.items() if j != entering}
        # A fixed variable never moves again, so dropping its column substitutes an equality out.
        if self.lower[leaving] is None or self.lower[leaving] != self.upper[leaving]:
            solved[leaving] = sign * scale
        work = float(len(self.rows))
        for basic, (scale, row) in self.rows.items():
            if entering not in row:
                continue
            new = dict(row) if divisor == 1 else {j: a * divisor for j, a in row.items()}
            factor = row[entering]
            del new[entering]
            for j, a in solved.items():
                if total := new.get(j, 0) + factor * a:
                    new[j] = total
                else:
                    del new[j]
            scale *= divisor
            work += 2 * FRACTION_WORK + 2 * (len(row) + len(solved)) * integer_work(scale)
            if (common := gcd(scale, *new.values())) > 1:
                scale, new = scale // common, {j: a // common for j, a in new.items()}
            self.rows[basic] = scale, new
        self.rows[entering] = divisor, solved
        self.work_limit.spend(work)


def feasible_tableau(variables: Sequence[Variable], rows: Sequence[Row], work_limit: WorkLimit) -> Tableau:
    """A tableau at a feasible point of the linear relaxation. No lower bound may exceed its upper bound."""
    tableau = Tableau(variables, rows, work_limit)
    if not tableau.make_feasible():
        raise Infeasible
    return tableau
