"""The argmin of a program by symbolic variable elimination: Algorithm 2 of Jeong et al. (2022).

It shares no method with ``derive``, and so serves as a reference for it.
"""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from fractions import Fraction
from math import ceil, floor, inf

from case_calculus.case_functions import Calculus, Leaf, NonlinearTest
from case_calculus.elimination import minimise
from case_calculus.expression import Expression
from case_calculus.pruning import prune
from pyomo_spo.casetree.limits import WorkLimit
from pyomo_spo.casetree.presolve import is_fixed
from pyomo_spo.casetree.vectors import Decision
from pyomo_spo.core.errors import InputError
from pyomo_spo.lp.program import Affine, Program, Row, Variable


@dataclass(frozen=True)
class SymbolicArgmin:
    """The optimal value, and each variable's optimal setting, as case functions of the costs.

    Variable j is symbol j, and cost i is symbol ``len(decision) + i``.
    """

    calculus: Calculus
    value: int
    decision: tuple[int, ...]


def symbolic_argmin(program: Program, work_limit: WorkLimit | None = None) -> SymbolicArgmin:
    """Minimise out one variable at a time, then substitute the annotations back in reverse order."""
    calculus = Calculus(work_limit)
    for variable in program.variables:
        calculus.symbol(variable.name, _domain(variable))
    objective = _affine(program.known)
    for name, usage in zip(program.costs, program.usage, strict=True):
        objective += Expression.symbol(calculus.symbol(name)) * _affine(usage)
    definitions = _definitions(program)
    value = calculus.leaf(objective.substitute(definitions))
    sides: list[tuple[Expression, Row | Variable]] = [(_affine(Affine(row.terms)), row) for row in program.rows]
    sides += [(Expression.symbol(j), v) for j, v in enumerate(program.variables)]
    for form, item in sides:
        value = _constrain(calculus, value, form.substitute(definitions), item)
    steps = [(j, calculus.leaf(definition)) for j, definition in definitions.items()]
    for j in _order(program):
        if j not in definitions:
            value = minimise(calculus, value, j)
            steps.append((j, calculus.arg(value)))
    solved: dict[int, int] = {}
    for j, f in reversed(steps):
        for later, g in solved.items():
            f = prune(calculus, calculus.compose(f, later, g))
        solved[j] = f
    return SymbolicArgmin(calculus, prune(calculus, calculus.annotate(value)), tuple(solved[j] for j in sorted(solved)))


def eliminated_decisions(program: Program, work_limit: WorkLimit) -> list[Decision] | None:
    """The decisions at the leaves of the argmin. None if it is unbounded or needs a nonlinear test."""
    try:
        argmin = symbolic_argmin(program, work_limit)
    except NonlinearTest:
        return None
    calculus = argmin.calculus
    if Leaf(-inf) in calculus.leaves(argmin.value):
        return None

    def appended(so_far: Leaf, leaf: Leaf) -> int:
        if isinstance(leaf.value, Expression):
            return calculus.leaf(so_far.value, (*so_far.annotations, leaf.value))
        return calculus.infinity

    joint = calculus.leaf(Expression())
    for f in argmin.decision:
        joint = prune(calculus, calculus.apply("appended", appended, joint, f))
    return [tuple(entry.constant for entry in leaf.annotations) for leaf in calculus.leaves(joint) if leaf.annotations]


def _domain(variable: Variable) -> range | None:
    if not variable.integer:
        return None
    if variable.lower is None or variable.upper is None:
        raise InputError(f"Elimination needs both bounds of the integer variable {variable.name}.")
    return range(ceil(variable.lower), floor(variable.upper) + 1)


def _affine(form: Affine) -> Expression:
    return Expression.of([((), Fraction(form.constant)), *(((j,), a) for j, a in form.terms)])


def _constrain(calculus: Calculus, f: int, form: Expression, item: Row | Variable) -> int:
    if item.lower is not None:
        f = calculus.where(Expression.number(item.lower) - form, f, calculus.infinity)
    if item.upper is not None:
        f = calculus.where(form - Expression.number(item.upper), f, calculus.infinity)
    return f


def _definitions(program: Program) -> dict[int, Expression]:
    """Continuous variables that equalities determine, in terms of the variables that remain."""
    definitions: dict[int, Expression] = {}
    for row in program.rows:
        if row.lower is not None and is_fixed(row):
            form = _affine(Affine(row.terms, -row.lower)).substitute(definitions)
            j = next((j for j in sorted(form.symbols) if not program.variables[j].integer), None)
            if j is not None:
                solved = {j: form.root(j)}
                definitions = {k: e.substitute(solved) for k, e in definitions.items()} | solved
    return definitions


def _order(program: Program) -> list[int]:
    """The elimination order: continuous variables first, which keeps convexity; then those in the fewest rows."""
    uses = Counter(j for row in program.rows for j, _ in row.terms)
    return sorted(range(len(program.variables)), key=lambda j: (program.variables[j].integer, uses[j]))
