"""A model in which some variables are committed on a forecast, as one program for both stages.

A predicted entry that enters a side or a bound affinely is a variable of that program, so that a basis gives slopes in
it. Anywhere else it stays in a formula. Fixing those variables and formulas gives the model at a forecast, or at the
observed values. Fixing the committed variables too gives the *recourse*.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np

from pyomo_spo.data.tables import Array
from pyomo_spo.lp.program import Affine, Program, Row, Terms, Variable
from pyomo_spo.model.domains import Domains
from pyomo_spo.model.formula import Formula, Number, apply, total
from pyomo_spo.model.penalties import SLACK_OF, with_slacks
from pyomo_spo.model.rational import rational

Form = dict[int | None, Number]
"""A number as its coefficient on each predicted entry, and under None the rest, which need not be affine."""


@dataclass(frozen=True, eq=False)
class TwoStage:
    """The ``joint`` program has the model's variables, the slacks of ``penalties``, and last the ``linear`` entries.

    It has a cost for each committed variable, by which a solve can break ties among plans. Its formulas read the
    ``given`` entries, of which there are that many, and then the d predicted ones.
    """

    joint: Program
    committed: Array
    """The positions of the committed variables."""
    domains: Domains
    given: int
    penalties: Mapping[int, Fraction]
    """The price of missing each row by a unit, by the row's position in the model."""
    linear: Array
    """Which of the predicted entries are variables."""
    in_rows: Array
    in_costs: Array
    """(d,) flags on the entries in formulas: of rows and bounds, and of the objective's coefficients."""
    has_affine_costs: bool
    unused: frozenset[int]
    """The entries on which nothing depends."""

    @property
    def uncertain(self) -> Array:
        """The positions in ``joint`` of the ``linear`` entries."""
        return len(self.joint.variables) - len(self.linear) + np.arange(len(self.linear))

    @property
    def slacks(self) -> Array:
        """The positions in ``joint`` of the slacks of ``penalties``."""
        named = (variable.name.startswith(SLACK_OF) for variable in self.joint.variables)
        return np.flatnonzero(list(named) if self.penalties else [])

    @property
    def in_formulas(self) -> Array:
        """(d,) flags on the entries that change a plan in a way that its basis does not show."""
        return self.in_rows | self.in_costs


def _exact(number: Number) -> Number:
    return number if isinstance(number, Formula | Fraction) else rational(number)


class _Splitter:
    """Splits formulas into terms in the predicted entries and a rest.

    Formulas number those entries from ``first``, and the terms from ``width``.
    """

    def __init__(self, first: int, width: int) -> None:
        self._first, self._width = first, width

    def entries_in(self, *numbers: Number) -> set[int]:
        """The predicted entries that ``numbers`` depend on."""
        formulas = (number for number in numbers if isinstance(number, Formula))
        return {k - self._first for formula in formulas for k in formula.entries() if k >= self._first}

    def form(self, number: Number) -> Form:
        if not self.entries_in(number):
            return {None: number}
        operation, arguments = number.operation, number.arguments
        if operation == "given":
            return {arguments[0] - self._first: 1.0}
        known = [not self.entries_in(argument) for argument in arguments]
        if operation == "sum":
            terms = defaultdict(list)
            for key, value in (pair for argument in arguments for pair in self.form(argument).items()):
                terms[key].append(value)
            return {key: total(values) for key, values in terms.items()}
        if operation == "product" and any(known):
            factor, rest = arguments if known[0] else arguments[::-1]
            return {key: factor * value for key, value in self.form(rest).items()}
        if operation == "quotient" and known[1]:
            return {key: apply(operation, value, arguments[1]) for key, value in self.form(arguments[0]).items()}
        if operation == "if" and known[0]:
            then, otherwise = map(self.form, arguments[1:])
            return {key: apply("if", arguments[0], then.get(key, 0), otherwise.get(key, 0)) for key in then | otherwise}
        return {None: number}

    def split(self, number: Number, sign: int = 1) -> tuple[Terms, Number]:
        """``sign`` times the terms in the predicted entries, as variables; and the rest."""
        form = self.form(number)
        terms = sorted((i, value) for i, value in form.items() if i is not None and value)
        return tuple((self._width + i, _exact(sign * value)) for i, value in terms), _exact(form.get(None, 0.0))

    def rows(self, row: Row) -> Iterator[Row]:
        """``row`` with the predicted entries on the left. It becomes two if they differ between its sides."""
        if not (isinstance(row.lower, Formula) or isinstance(row.upper, Formula)):
            yield row
            return
        low, high = (None if side is None else self.split(side, -1) for side in (row.lower, row.upper))
        if low and high and low[0] == high[0]:
            yield Row(row.name, row.terms + low[0], low[1], high[1])
            return
        if low:
            yield Row(row.name, row.terms + low[0], low[1], None)
        if high:
            yield Row(row.name, row.terms + high[0], None, high[1])

    def limits(self, bound: Number, tightest: str) -> list[Number]:
        """The numbers of which ``bound`` is the ``tightest``, "max" or "min". An integer's rounding is left off."""
        if self.entries_in(bound) and bound.operation in (tightest, "whole above", "whole below"):
            return [limit for argument in bound.arguments for limit in self.limits(argument, tightest)]
        return [bound]

    def bounded(self, j: int, variable: Variable) -> tuple[Variable, list[Row]]:
        """The variable without its predicted bounds, and a row for each of those."""
        if not (isinstance(variable.lower, Formula) or isinstance(variable.upper, Formula)):
            return variable, []
        where, rows, kept = f"the bounds of {variable.name}", list[Row](), []
        ends = (variable.lower, "max", "whole above"), (variable.upper, "min", "whole below")
        for bound, tightest, whole in ends:
            limits = self.limits(bound, tightest)
            for limit in filter(self.entries_in, limits):
                sides = (limit, None) if tightest == "max" else (None, limit)
                rows += self.rows(Row(where, ((j, Fraction(1)),), *sides))
            if self.entries_in(bound):
                others = [limit for limit in limits if not self.entries_in(limit)]
                bound = apply(tightest, *others) if others else None
                bound = bound if bound is None else _exact(apply(whole, bound) if variable.integer else bound)
            kept.append(bound)
        return replace(variable, lower=kept[0], upper=kept[1]), rows


def _flags(entries: Iterable[int], count: int) -> Array:
    return np.isin(np.arange(count), list(entries))


def read_two_stage(
    program: Program,
    given: int,
    names: Sequence[str],
    committed: Array,
    domains: Domains,
    penalties: Mapping[int, Fraction],
) -> TwoStage:
    """For the symbolic ``program``, whose formulas have ``given`` entries and then the predicted ones, ``names``."""
    program = with_slacks(program, penalties)
    width, count = len(program.variables), len(names)
    splitter, variables = _Splitter(given, width), []
    rows = [part for row in program.rows for part in splitter.rows(row)]
    for j, variable in enumerate(program.variables):
        plain, limits = splitter.bounded(j, variable)
        variables.append(plain)
        rows += limits
    terms, constant = splitter.split(program.known.constant)
    prices = [price for _, price in program.known.terms]

    in_rows = splitter.entries_in(*(a for row in rows for a in (row.lower, row.upper, *(a for _, a in row.terms))))
    in_costs = splitter.entries_in(*prices)
    in_terms = {j - width for each in (*(row.terms for row in rows), terms) for j, _ in each if j >= width}
    linear = [i for i in range(count) if i in in_terms or not (i in in_rows or i in in_costs)]
    if len(linear) < count:
        places = {width + i: place for place, i in enumerate(linear, width)}
        rows = [replace(row, terms=tuple((places.get(j, j), a) for j, a in row.terms)) for row in rows]
        terms = tuple((places[j], a) for j, a in terms)

    joint = Program(
        (*variables, *(Variable(names[i], None, None, False) for i in linear)),
        tuple(rows),
        tuple(variables[j].name for j in committed.tolist()),
        tuple(Affine(((j, rational(1)),)) for j in committed.tolist()),
        Affine(program.known.terms + terms, constant),
    )
    return TwoStage(
        joint,
        committed,
        domains,
        given,
        penalties,
        np.array(linear, dtype=int),
        _flags(in_rows, count),
        _flags(in_costs, count),
        has_affine_costs=not splitter.entries_in(*(splitter.form(price).get(None) for price in prices)),
        unused=frozenset(range(count)) - in_terms - in_rows - in_costs - splitter.entries_in(constant),
    )
