"""A program with formulas among its numbers, and the ordinary program of each sample."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property

import numpy as np
from scipy import sparse

from pyomo_spo.data.tables import Array
from pyomo_spo.lp.matrices import Matrices, as_float
from pyomo_spo.lp.program import Affine, Program, Row, Terms, Variable
from pyomo_spo.model.formula import Formula, Number
from pyomo_spo.model.proportions import in_proportion
from pyomo_spo.model.rational import rational


def substitute(program: Program, value_of: Callable[[Formula], Fraction]) -> Program:
    """``program`` with a number in place of each formula, and without the terms that then vanish."""

    def number(value: Number) -> Number:
        return value_of(value) if isinstance(value, Formula) else value

    def terms(pairs: Terms) -> Terms:
        if Formula not in {type(a) for _, a in pairs}:
            return pairs
        return tuple((j, value) for j, a in pairs if (value := number(a)))

    def affine(form: Affine) -> Affine:
        return Affine(terms(form.terms), number(form.constant))

    def variable(v: Variable) -> Variable:
        varies = isinstance(v.lower, Formula) or isinstance(v.upper, Formula)
        return Variable(v.name, number(v.lower), number(v.upper), v.integer) if varies else v

    return Program(
        tuple(map(variable, program.variables)),
        tuple(Row(row.name, terms(row.terms), number(row.lower), number(row.upper)) for row in program.rows),
        program.costs,
        tuple(map(affine, program.usage)),
        affine(program.known),
    )


@dataclass(frozen=True, eq=False)
class Template:
    """A program in which F distinct formulas of the given Params stand for numbers.

    Their (F,) values for one sample are that sample's ``numbers``, which determine its program.
    """

    symbolic: Program
    """It holds a Formula in place of each Fraction that depends on given Params."""
    formulas: dict[Formula, int]
    outline: Matrices
    """The arrays with a placeholder for each formula. Their sparsity and constants are those of every sample."""
    slots: dict[str, tuple[Array, Array, Array]]
    """For each field of Matrices that varies: its values, flags on those that vary, and the formula of each."""

    @classmethod
    def of(cls, symbolic: Program) -> Template:
        """Find where the formulas of ``symbolic`` land in its matrices."""
        formulas: dict[Formula, int] = {}

        def marked(value: Number, sign: int) -> float:
            if isinstance(value, Formula):
                return sign * (1.0 + formulas.setdefault(value, len(formulas)))
            return as_float(value)

        # Each formula is marked by its position, once with either sign: what differs between the two is a formula.
        outline = Matrices.of(symbolic, lambda value: marked(value, 1))
        mirror = Matrices.of(symbolic, lambda value: marked(value, -1)).fields()
        slots = {
            name: (values.copy(), varies, values[varies].astype(int) - 1)
            for name, values in outline.fields().items()
            if (varies := values != mirror[name]).any()
        }
        return cls(symbolic, formulas, outline, slots)

    def numbers(self, given: Array) -> Array:
        """(N, F) for ``given`` (N, entries). They are not finite where a formula is undefined."""
        numbers = np.empty((len(given), len(self.formulas)))
        with np.errstate(all="ignore"):
            for formula, k in self.formulas.items():
                numbers[:, k] = formula.evaluate(given)
        return numbers + 0.0

    def formulas_in(self, *fields: str) -> list[int]:
        """The positions of the formulas in these fields of Matrices."""
        return sorted({k for name in fields if name in self.slots for k in self.slots[name][2].tolist()})

    def program(self, numbers: Array) -> Program:
        """The exact program of one sample. Rows without variables go: whether they hold is checked apart."""
        exact = [rational(value) for value in numbers.tolist()]
        program = substitute(self.symbolic, lambda formula: exact[self.formulas[formula]])
        return in_proportion(replace(program, rows=tuple(row for row in program.rows if row.terms)))

    def varying(self, numbers: Array, only: str | None = None) -> dict[str, Array]:
        """The fields of Matrices that vary, or ``only`` one, with a first axis for the rows of ``numbers`` (M, F)."""
        fields = {}
        for name, (constant, varies, formulas) in self.slots.items():
            if only not in (None, name):
                continue
            fields[name] = np.repeat(constant[None], len(numbers), axis=0)
            fields[name][:, varies] = numbers[:, formulas]
        return fields

    def matrices(self, numbers: Array) -> Matrices:
        """The arrays of one sample. Those that do not vary are shared with ``outline``."""
        changes: dict[str, Number] = {}
        for name, (values,) in self.varying(numbers[None]).items():
            before = getattr(self.outline, name)
            if sparse.issparse(before):
                changes[name] = sparse.csr_array((values, before.indices, before.indptr), shape=before.shape)
            elif isinstance(before, tuple):
                changes[name] = tuple(values)
            else:
                changes[name] = values if isinstance(before, np.ndarray) else float(values[0])
        return replace(self.outline, **changes)

    def images(self, decisions: Array, numbers: Array) -> Array:
        """(M, d + 1) usage and known terms of ``decisions`` (M, variables), each under its row of ``numbers``."""
        constant, (forms, places, formulas) = self._objective
        images = constant.images(decisions)
        extended = np.column_stack([decisions, np.ones(len(decisions))])
        np.add.at(images.T, forms, (extended[:, places] * numbers[:, formulas]).T)
        return images

    @cached_property
    def _objective(self) -> tuple[Matrices, Array]:
        """The objective without its formulas, and (3, count): each formula's form, variable (or -1) and position."""
        varying = [
            (i, j, self.formulas[value])
            for i, form in enumerate((*self.symbolic.usage, self.symbolic.known))
            for j, value in (*form.terms, (-1, form.constant))
            if isinstance(value, Formula)
        ]
        constant = Matrices.of(substitute(self.symbolic, lambda _: Fraction(0)))
        return constant, np.array(varying, dtype=int).reshape(-1, 3).T
