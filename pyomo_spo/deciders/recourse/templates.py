"""The programs of a two-stage model's stages, and what its recourse sees of a plan."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np
from scipy import sparse

from pyomo_spo.core.tolerances import ORACLE_TOLERANCE
from pyomo_spo.data.tables import Array
from pyomo_spo.deciders.solvability import has_slack_for, is_feasible
from pyomo_spo.lp.program import Row, Variable
from pyomo_spo.lp.units import Units
from pyomo_spo.model.formula import Formula, Number, apply, total
from pyomo_spo.model.template import Template
from pyomo_spo.model.two_stage import TwoStage

_MADE: WeakKeyDictionary[TwoStage, Templates] = WeakKeyDictionary()


class Templates:
    """A stage is a template of the given values, the uncertain ones and, for the recourse, the committed ones."""

    def __init__(self, model: TwoStage) -> None:
        # It holds no reference to the model, which is the weak key that it is kept under.
        self._model = replace(model)
        self._joint, self._uncertain, self._committed = model.joint, model.uncertain, model.committed
        self._formulas: dict[int, Number] = {
            j: Formula("given", (k,))
            for j, k in zip(model.uncertain.tolist(), (model.given + model.linear).tolist(), strict=True)
        }

    @classmethod
    def of(cls, model: TwoStage) -> Templates:
        """They are made once for each ``model``, and are no part of its pickle."""
        if model not in _MADE:
            _MADE[model] = cls(model)
        return _MADE[model]

    @cached_property
    def plan(self) -> Template:
        """The first stage."""
        return self._fixing(self._joint.rows, is_recourse=False)

    @cached_property
    def recourse(self) -> Template:
        """The second stage."""
        return self._fixing(self._joint.rows, is_recourse=True)

    @cached_property
    def searched(self) -> tuple[Template, Template]:
        """Both stages with a tighter relaxation, for branch and bound."""
        if (rows := tuple(map(self._rounded, self._joint.rows))) == self._joint.rows:
            return self.plan, self.recourse
        return self._fixing(rows, is_recourse=False), self._fixing(rows, is_recourse=True)

    def _fixing(self, rows: tuple[Row, ...], *, is_recourse: bool) -> Template:
        variables, values = list(self._joint.variables), dict(self._formulas)
        if is_recourse:
            first = self._model.given + len(self._model.in_rows)
            values |= {j: Formula("given", (k,)) for k, j in enumerate(self._committed.tolist(), first)}
        for j, value in values.items():
            variables[j] = Variable(variables[j].name, value, value, variables[j].integer)
        return Template.of(replace(self._joint, variables=tuple(variables), rows=rows))

    def _rounded(self, row: Row) -> Row:
        """An all-integer inequality with its uncertain side rounded in to a multiple of the coefficients' divisor."""
        first = len(self._joint.variables) - len(self._uncertain)
        decided = tuple((j, a) for j, a in row.terms if j < first)
        uncertain = tuple((j, a) for j, a in row.terms if j >= first)
        whole = all(self._joint.variables[j].integer and not isinstance(a, Formula) and a % 1 == 0 for j, a in decided)
        if not (decided and uncertain and whole) or None not in (row.lower, row.upper):
            return row
        step = math.gcd(*(int(a) for _, a in decided))
        moved = [-1 * a * self._formulas[j] for j, a in uncertain]
        side = apply("quotient", total([row.upper if row.lower is None else row.lower, *moved]), step)
        if row.lower is None:
            return Row(row.name, decided, None, step * apply("floor", side + ORACLE_TOLERANCE))
        return Row(row.name, decided, step * apply("ceil", side - ORACLE_TOLERANCE), None)

    @cached_property
    def always_has_a_plan(self) -> bool:
        """Whether the rows show that every forecast leaves a plan."""
        return self._is_always_feasible(self.plan, self._model.domains.bounds, np.zeros(0, dtype=int))

    @cached_property
    def always_has_a_recourse(self) -> bool:
        """Whether the rows show that every plan has a recourse, at any observed values within the domains."""
        plans = np.array(self.plan.outline.bounds)[:, self._committed]
        return self._is_always_feasible(self.recourse, np.hstack([self._model.domains.bounds, plans]), self._committed)

    def _is_always_feasible(self, stage: Template, box: Array, fixed: Array) -> bool:
        """Whether it is at one corner of the ``box`` of its values, and slacks make up for any move from there.

        Rows that hold only the ``fixed`` variables are taken to be met. Nothing is shown where coefficients vary.
        """
        if self._model.given or self._model.in_formulas.any():
            return False
        lower, upper = box
        corner = np.where(np.isfinite(lower), lower, np.where(np.isfinite(upper), upper, 0.0))
        matrices = stage.matrices(stage.numbers(corner[None])[0])
        is_met = matrices.row_sizes @ ~np.isin(np.arange(len(matrices.known)), fixed) == 0
        matrices = replace(matrices, row_bounds=tuple(np.where(is_met, [[-np.inf], [np.inf]], matrices.row_bounds)))
        variables = np.r_[self._uncertain, fixed]
        moves = (1, variables[corner < upper]), (-1, variables[corner > lower])
        return all(has_slack_for(matrices, moved, way) for way, moved in moves) and is_feasible(matrices)

    @cached_property
    def is_fixed_by_bounds(self) -> Array:
        """Flags on the predicted entries and then the committed variables: whether a solver gets one as a bound."""
        return np.r_[
            np.isin(np.arange(len(self._model.in_rows)), self._model.linear), np.ones(len(self._committed), bool)
        ]

    @cached_property
    def worth(self) -> Array:
        """Roughly, what a unit of each of those means to the objective."""
        plan, worth = self.plan.outline, np.zeros(len(self.is_fixed_by_bounds))
        units = Units.of(plan.with_row(plan.known, -np.inf, np.inf)).variables
        worth[self.is_fixed_by_bounds] = 1 / units[np.r_[self._uncertain, self._committed]]
        return worth

    @cached_property
    def effects(self) -> sparse.csr_array:
        """(effects, committed): plans that agree in these have the same cost after recourse.

        They are a plan's cost, and its terms in the rows that hold more than committed variables.
        """
        place = {j: k for k, j in enumerate(self._committed.tolist())}
        linking = [row.terms for row in self._joint.rows if any(j not in place for j, _ in row.terms)]
        found: set[tuple[tuple[int, float], ...]] = set()
        for terms in (*linking, self._joint.known.terms):
            committed = [(place[j], a) for j, a in terms if j in place]
            # A coefficient that changes by sample makes its variable an effect of its own.
            found |= {((k, 1.0),) for k, a in committed if isinstance(a, Formula)}
            if constant := [(k, a) for k, a in committed if not isinstance(a, Formula)]:
                largest = max((a for _, a in constant), key=abs)
                found.add(tuple((k, float(a / largest)) for k, a in constant))
        entries = [(i, k, a) for i, effect in enumerate(sorted(found)) for k, a in effect]
        rows, columns, values = np.reshape(entries, (-1, 3)).T
        return sparse.csr_array((values, (rows.astype(int), columns.astype(int))), shape=(len(found), len(place)))
