"""A model whose right-hand sides are predicted, as one program in which the uncertain Params are variables.

Fixing those variables gives the model at a forecast, or at the observed values. Fixing the committed variables too
gives the *recourse*. A bound that depends on an uncertain Param is a row of this program.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

import numpy as np

from pyomo_spo.core.errors import InputError
from pyomo_spo.data.tables import Array, listing
from pyomo_spo.lp.program import Affine, Program, Row, Terms, Variable
from pyomo_spo.model.components import named_entries
from pyomo_spo.model.domains import Domains
from pyomo_spo.model.formula import Formula, Number, apply, total
from pyomo_spo.model.rational import rational

Form = dict[int | None, Number]
"""A number that is affine in the uncertain entries: the coefficient of each, and under None the constant."""

_ALLOWED = "An uncertain Param may stand only in right-hand sides, variable bounds and the objective's constant"


@dataclass(frozen=True, eq=False)
class TwoStage:
    """One ``joint`` program for both stages, with the model's variables and then the d uncertain entries as variables.

    It has a cost for each committed variable, by which a solve can break ties among plans. Its coefficients may still
    be formulas of the given Params, whose number of entries is ``given``.
    """

    joint: Program
    committed: Array
    """The positions of the committed variables."""
    domains: Domains
    given: int

    @property
    def uncertain(self) -> Array:
        """The positions of the uncertain entries."""
        return np.arange(len(self.joint.variables))[-len(self.domains.steps) :]

    @property
    def unused(self) -> frozenset[int]:
        """The uncertain entries on which nothing depends."""
        used = {j for terms in (*(row.terms for row in self.joint.rows), self.joint.known.terms) for j, _ in terms}
        return frozenset(i for i, j in enumerate(self.uncertain.tolist()) if j not in used)


def _exact(number: Number) -> Number:
    return number if isinstance(number, Formula | Fraction) else rational(number)


class _Splitter:
    """Splits formulas into terms in the uncertain entries and a rest. Those entries are numbered from ``first``."""

    def __init__(self, first: int, names: Sequence[str], width: int) -> None:
        self._first, self._names, self._width = first, names, width

    def uncertain_in(self, number: Number) -> list[str]:
        """The names of the uncertain entries that ``number`` depends on."""
        entries = number.entries() if isinstance(number, Formula) else ()
        return [self._names[k - self._first] for k in sorted(entries) if k >= self._first]

    def check_coefficients(self, terms: Terms, variables: Sequence[Variable], where: str, remedy: str) -> None:
        for j, coefficient in terms:
            if names := self.uncertain_in(coefficient):
                raise InputError(f"{listing(names)} multiplies {variables[j].name} in {where}. {_ALLOWED}. {remedy}")

    def form(self, number: Number, where: str) -> Form:
        if not (names := self.uncertain_in(number)):
            return {None: number}
        operation, arguments = number.operation, number.arguments
        if operation == "given":
            return {arguments[0] - self._first: 1.0}
        known = [not self.uncertain_in(argument) for argument in arguments]
        if operation == "sum":
            terms = defaultdict(list)
            for key, value in (pair for argument in arguments for pair in self.form(argument, where).items()):
                terms[key].append(value)
            return {key: total(values) for key, values in terms.items()}
        if operation == "product" and any(known):
            factor, rest = arguments if known[0] else arguments[::-1]
            return {key: factor * value for key, value in self.form(rest, where).items()}
        if operation == "quotient" and known[1]:
            return {key: apply(operation, value, arguments[1]) for key, value in self.form(arguments[0], where).items()}
        if operation == "if" and known[0]:
            then, otherwise = (self.form(argument, where) for argument in arguments[1:])
            return {key: apply("if", arguments[0], then.get(key, 0), otherwise.get(key, 0)) for key in then | otherwise}
        raise InputError(
            f"{listing(names)} enters {where} through a {operation!r}, which is not affine. {_ALLOWED}, and only "
            "affinely. Give that quantity a Param of its own, and predict it."
        )

    def split(self, number: Number, where: str, sign: int = 1) -> tuple[Terms, Number]:
        """``sign`` times the terms in the uncertain entries, as variables; and the rest."""
        form = self.form(number, where)
        terms = sorted((i, value) for i, value in form.items() if i is not None and value)
        return tuple((self._width + i, _exact(sign * value)) for i, value in terms), _exact(form.get(None, 0.0))

    def rows(self, row: Row, where: str) -> Iterator[Row]:
        """``row`` with the uncertain entries on the left. It becomes two if they differ between its sides."""
        if not (isinstance(row.lower, Formula) or isinstance(row.upper, Formula)):
            yield row
            return
        low, high = (None if side is None else self.split(side, where, -1) for side in (row.lower, row.upper))
        if low and high and low[0] == high[0]:
            yield Row(row.name, row.terms + low[0], low[1], high[1])
            return
        if low:
            yield Row(row.name, row.terms + low[0], low[1], None)
        if high:
            yield Row(row.name, row.terms + high[0], None, high[1])

    def limits(self, bound: Number, tightest: str) -> list[Number]:
        """The numbers of which ``bound`` is the ``tightest``, "max" or "min". An integer's rounding is left off."""
        if self.uncertain_in(bound) and bound.operation in (tightest, "whole above", "whole below"):
            return [limit for argument in bound.arguments for limit in self.limits(argument, tightest)]
        return [bound]

    def bounded(self, j: int, variable: Variable) -> tuple[Variable, list[Row]]:
        """The variable without its uncertain bounds, and a row for each of those."""
        if not (isinstance(variable.lower, Formula) or isinstance(variable.upper, Formula)):
            return variable, []
        where, rows, kept = f"the bounds of {variable.name}", list[Row](), []
        ends = (variable.lower, "max", "whole above"), (variable.upper, "min", "whole below")
        for bound, tightest, whole in ends:
            limits = self.limits(bound, tightest)
            for limit in filter(self.uncertain_in, limits):
                sides = (limit, None) if tightest == "max" else (None, limit)
                rows += self.rows(Row(where, ((j, Fraction(1)),), *sides), where)
            if self.uncertain_in(bound):
                others = [limit for limit in limits if not self.uncertain_in(limit)]
                bound = apply(tightest, *others) if others else None
                bound = bound if bound is None else _exact(apply(whole, bound) if variable.integer else bound)
            kept.append(bound)
        return replace(variable, lower=kept[0], upper=kept[1]), rows


def committed_positions(commit: Any, position: Mapping[int, int]) -> Array:
    """Where the Vars that ``commit`` names stand in ``position``, by id. Entries that are never used are left out."""
    entries = named_entries(commit, "commit")
    if not entries:
        raise InputError(
            "commit= names nothing, so every Var would be decided after the truth is known, and no forecast could "
            "cause a regret. Name the Vars that are decided on the forecast, as in commit=[m.order]."
        )
    used = [entry for entry in entries if id(entry.data) in position]
    in_use = {id(entry.component) for entry in used}
    if unused := dict.fromkeys(entry.component.name for entry in entries if id(entry.component) not in in_use):
        raise InputError(f"commit= names {listing(unused)}, which the model never uses. Name this model's own Vars.")
    return np.array(sorted(position[id(entry.data)] for entry in used))


def read_two_stage(program: Program, given: int, names: Sequence[str], committed: Array, domains: Domains) -> TwoStage:
    """For the symbolic ``program``, whose formulas have ``given`` entries and then the uncertain ones, ``names``."""
    declared = program.variables
    splitter, variables, rows = _Splitter(given, names, len(declared)), [], list[Row]()
    for row in program.rows:
        where = f"the constraint {row.name}"
        splitter.check_coefficients(row.terms, declared, where, "Give this use a Param of its own, such as a big M.")
        rows += splitter.rows(row, where)
    for j, variable in enumerate(declared):
        plain, limits = splitter.bounded(j, variable)
        variables.append(plain)
        rows += limits
    splitter.check_coefficients(program.known.terms, declared, "the objective", "To predict a price, use cost=.")
    terms, constant = splitter.split(program.known.constant, "the objective")
    joint = Program(
        (*variables, *(Variable(name, None, None, False) for name in names)),
        tuple(rows),
        tuple(declared[j].name for j in committed.tolist()),
        tuple(Affine(((j, rational(1)),)) for j in committed.tolist()),
        Affine(program.known.terms + terms, constant),
    )
    return TwoStage(joint, committed, domains, given)
