"""What is predicted in a model with a recourse: each kind of entry becomes a formula of the program."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from fractions import Fraction

import pyomo.environ as pyo

from pyomo_spo.core.errors import InputError
from pyomo_spo.data.tables import Array
from pyomo_spo.lp.program import Affine, Program, Row
from pyomo_spo.model.components import Entry
from pyomo_spo.model.domains import Domains
from pyomo_spo.model.formula import Formula, Number, total
from pyomo_spo.model.proportions import in_proportion
from pyomo_spo.model.rational import rational
from pyomo_spo.model.right_sides import check_constants, fixed_variables, signs_of, written_side
from pyomo_spo.model.two_stage import TwoStage, read_two_stage


class Predicted:
    """The ``costs`` and then the ``uncertain`` entries. Formulas number them from ``first``.

    Attributes
    ----------
    leaves : dict
        The Params and the fixed Vars, which stand in expressions, by that number.
    cost_vars : list
        The Vars whose objective coefficients are predicted.
    """

    def __init__(self, costs: list[Entry], uncertain: list[Entry], first: int) -> None:
        self._costs, self._uncertain, self._first = costs, uncertain, first
        self._priced = {k: entry for k, entry in enumerate(costs, first) if entry.address.ctype is pyo.Var}
        others = {k: entry for k, entry in enumerate(costs + uncertain, first) if k not in self._priced}
        self._rows = {k: entry for k, entry in others.items() if entry.address.ctype is pyo.Constraint}
        self.leaves = {k: entry for k, entry in others.items() if k not in self._rows}
        self.cost_vars = list(self._priced.values())
        self._signs = signs_of(rows := [entry.data for entry in self._rows.values()])
        check_constants(rows)

    def read(
        self, program: Program, committed: Array, penalties: Mapping[str, float]
    ) -> tuple[Program, TwoStage, dict[int, float]]:
        """``program`` with all entries as formulas, its two stages, and the present values of rows and fixed Vars."""
        rows, present = self._with_right_sides(program.rows)
        for k, entry in self.leaves.items():
            if entry.address.ctype is pyo.Var and entry.data.value is not None:
                present[k - self._first] = float(entry.data.value)
        written = Program(program.variables, rows, (), (), self._objective(program))
        symbolic = in_proportion(written)
        # A row may have been scaled, and a unit of it with that.
        prices = {
            position: rational(penalties[row.name]) * _scale(row, scaled)
            for position, (row, scaled) in enumerate(zip(rows, symbolic.rows, strict=True))
            if row.name in penalties
        }
        names = [e.address.name for e in self._costs + self._uncertain]
        domains = Domains.of(self._costs, self._uncertain)
        return symbolic, read_two_stage(symbolic, self._first, names, committed, domains, prices), present

    def _objective(self, program: Program) -> Affine:
        """The known terms, with the cost of each of ``cost_vars`` as a formula."""
        if not self._priced:
            return program.known
        terms: dict[int | None, list[Number]] = defaultdict(list)
        factors: list[Number] = [1, *(Formula("given", (k,)) for k in self._priced)]
        for factor, form in zip(factors, (program.known, *program.usage), strict=True):
            for j, value in (*form.terms, (None, form.constant)):
                terms[j].append(factor * value)
        constant = total(terms.pop(None)) or Fraction(0)
        return Affine(tuple(sorted((j, total(values)) for j, values in terms.items() if j is not None)), constant)

    def _with_right_sides(self, rows: tuple[Row, ...]) -> tuple[tuple[Row, ...], dict[int, float]]:
        changed, positions, present = list(rows), {row.name: position for position, row in enumerate(rows)}, {}
        for (k, entry), sign in zip(self._rows.items(), self._signs, strict=True):
            if (position := positions.get(name := entry.address.name)) is None:
                raise InputError(f"uncertain= names {name}, which is no active row of this model. Name one that is.")
            row = rows[position]
            if isinstance(side := row.upper if row.lower is None else row.lower, Formula):
                raise InputError(
                    f"uncertain= names {name}, whose right-hand side holds a given or predicted Param. Name either the "
                    "row or that Param."
                )
            # The program has moved the fixed Vars to the right, where they stay beside what is predicted.
            written = rational(written_side(entry.data)) if fixed_variables(entry.data) else side or Fraction(0)
            predicted = total([sign * Formula("given", (k,)), (side or 0) - written])
            present[k - self._first] = sign * float(written) + 0.0
            lower, upper = (None if end is None else predicted for end in (row.lower, row.upper))
            changed[position] = replace(row, lower=lower, upper=upper)
        return tuple(changed), present


def _scale(row: Row, scaled: Row) -> Fraction:
    """How many units of ``row`` one of ``scaled`` is."""
    pairs = ((a, b) for (_, a), (_, b) in zip(row.terms, scaled.terms, strict=True) if isinstance(a, Fraction))
    return next((rational(float(a / b)) for a, b in pairs), Fraction(1))
