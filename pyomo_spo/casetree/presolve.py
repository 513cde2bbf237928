"""Exact simplifications of a program, and its split into independent parts."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction
from math import ceil, floor, gcd, inf, lcm

from pyomo_spo.casetree.limits import OutOfWork, WorkLimit
from pyomo_spo.casetree.simplex import FRACTION_WORK, Infeasible, Unbounded, feasible_tableau
from pyomo_spo.lp.program import Affine, Program, Row, Terms, Variable

Bound = Fraction | None
"""A lower or an upper bound. None is infinite."""

Parts = list[tuple[list[int], Program]]
"""Independent parts of a program, each with the positions of its variables."""


def connected(count: int, links: Iterable[Iterable[int]]) -> list[list[int]]:
    """The connected components of ``range(count)``, each sorted, where a link joins all the items in it."""
    parent = list(range(count))

    def root(k: int) -> int:
        while parent[k] != k:
            parent[k] = parent[parent[k]]
            k = parent[k]
        return k

    for link in links:
        roots = [root(k) for k in link]
        for k in roots:
            parent[k] = roots[0]
    groups: dict[int, list[int]] = {}
    for k in range(count):
        groups.setdefault(root(k), []).append(k)
    return list(groups.values())


def restrict(program: Program, groups: Sequence[Sequence[int]]) -> list[tuple[tuple[int, ...], Program]]:
    """The subprogram on each group of variables, with the positions of its costs. No row may span two groups."""
    place = {j: (g, local) for g, group in enumerate(groups) for local, j in enumerate(group)}

    def scatter(terms: Terms) -> dict[int, Terms]:
        pieces: dict[int, list[tuple[int, Fraction]]] = {}
        for j, a in terms:
            pieces.setdefault(place[j][0], []).append((place[j][1], a))
        return {g: tuple(piece) for g, piece in pieces.items()}

    rows: list[list[Row]] = [[] for _ in groups]
    usage: list[dict[int, Affine]] = [{} for _ in groups]
    for row in program.rows:
        for g, terms in scatter(row.terms).items():
            rows[g].append(Row(row.name, terms, row.lower, row.upper))
    for i, form in enumerate(program.usage):
        for g, terms in scatter(form.terms).items():
            usage[g][i] = Affine(terms)
    known = scatter(program.known.terms)
    return [
        (
            tuple(usage[g]),
            Program(
                tuple(program.variables[j] for j in group),
                tuple(rows[g]),
                tuple(program.costs[i] for i in usage[g]),
                tuple(usage[g].values()),
                Affine(known.get(g, ())),
            ),
        )
        for g, group in enumerate(groups)
    ]


def split(program: Program) -> Parts:
    """The independent parts."""
    groups = connected(len(program.variables), ([j for j, _ in row.terms] for row in program.rows))
    return [(group, part) for group, (_, part) in zip(groups, restrict(program, groups), strict=True)]


def simplified_parts(program: Program) -> Parts:
    """The independent parts of the ``simplified`` program."""
    return split(simplified(program))


def simplified(program: Program) -> Program:
    """The program with rounded bounds on integers, and without the rows that bounds can replace."""
    work_limit = WorkLimit(inf)
    work_limit.spend(0)
    variables = tuple(
        tightened(v, Fraction(1), None, None) if v.integer or None not in (v.lower, v.upper) else v
        for v in program.variables
    )
    return simplify(replace(program, variables=variables), work_limit)


def activity(terms: Terms, variables: Sequence[Variable]) -> tuple[Bound, Bound]:
    """The least and the greatest value of a linear form within the variables' bounds."""
    least: Bound = Fraction(0)
    most: Bound = Fraction(0)
    for j, a in terms:
        v = variables[j]
        low, high = (v.lower, v.upper) if a > 0 else (v.upper, v.lower)
        least, most = _plus_product(least, a, low), _plus_product(most, a, high)
    return least, most


def _plus_product(total: Bound, a: Fraction, bound: Bound) -> Bound:
    if total is None or bound is None:
        return None
    # Most bounds are 0, and fractions are slow.
    return total + a * bound if bound else total


def minus(a: Bound, b: Bound) -> Bound:
    """The difference, which is infinite if either is."""
    return None if a is None or b is None else a - b


def tightened(variable: Variable, a: Fraction, lower: Bound, upper: Bound) -> Variable:
    """The variable with its bounds tightened by ``lower ≤ a · variable ≤ upper``, and rounded if it is an integer."""
    low, high = (None if b is None else b / a for b in ((lower, upper) if a > 0 else (upper, lower)))
    low = max((b for b in (low, variable.lower) if b is not None), default=None)
    high = min((b for b in (high, variable.upper) if b is not None), default=None)
    if variable.integer:
        low = None if low is None else Fraction(ceil(low))
        high = None if high is None else Fraction(floor(high))
    if low is not None and high is not None and low > high:
        raise Infeasible
    return Variable(variable.name, low, high, variable.integer)


def is_fixed(item: Variable | Row) -> bool:
    return item.lower is not None and item.lower == item.upper


def simplify(program: Program, work_limit: WorkLimit) -> Program:
    """Take fixed variables out of rows, turn one-variable rows into bounds, drop sides that bounds imply."""
    variables = list(program.variables)
    rows = dict(enumerate(program.rows))
    uses: list[list[int]] = [[] for _ in variables]
    for r, row in rows.items():
        for j, _ in row.terms:
            uses[j].append(r)
    queue, waiting = deque(rows), set(rows)
    while queue:
        waiting.remove(r := queue.popleft())
        row = rows.pop(r)
        work_limit.spend(2 * FRACTION_WORK * (2 + len(row.terms)))
        terms = tuple(term for term in row.terms if not is_fixed(variables[term[0]]))
        constant = activity(tuple(term for term in row.terms if is_fixed(variables[term[0]])), variables)[0]
        lower, upper = minus(row.lower, constant), minus(row.upper, constant)
        if terms and all(variables[j].integer for j, _ in terms):
            lower, upper = _rounded_sides(terms, lower, upper)
        least, most = activity(terms, variables)
        if any(a is not None and b is not None and a > b for a in (lower, least) for b in (upper, most)):
            raise Infeasible
        if len(terms) == 1:
            j, a = terms[0]
            variables[j] = tightened(variables[j], a, lower, upper)
            woken = [other for other in uses[j] if other in rows and other not in waiting]
            queue += woken
            waiting.update(woken)
            continue
        if not terms or lower != upper:
            lower = None if lower is None or (least is not None and least >= lower) else lower
            upper = None if upper is None or (most is not None and most <= upper) else upper
        if lower is not None or upper is not None:
            rows[r] = Row(row.name, terms, lower, upper)
    return replace(program, variables=tuple(variables), rows=tuple(rows[r] for r in sorted(rows)))


def _rounded_sides(terms: Terms, lower: Bound, upper: Bound) -> tuple[Bound, Bound]:
    """Round the bounds of a row over integer variables inwards, to multiples of the gcd of its coefficients."""
    step = Fraction(gcd(*[a.numerator for _, a in terms]), lcm(*[a.denominator for _, a in terms]))
    return (
        None if lower is None else ceil(lower / step) * step,
        None if upper is None else floor(upper / step) * step,
    )


def drop_implied_rows(program: Program, work_limit: WorkLimit) -> Program:
    """Drop the inequalities that the linear relaxation of the others implies, until the work runs out."""
    candidates = [r for r, row in enumerate(program.rows) if not is_fixed(row)]
    if len(program.rows) < 2 or not candidates:
        return program
    dropped = set()
    with suppress(OutOfWork):
        tableau = feasible_tableau(program.variables, program.rows, work_limit)
        for r in candidates:
            row, position = program.rows[r], len(program.variables) + r
            trial = tableau.copy()
            trial.lower[position] = trial.upper[position] = None
            with suppress(Unbounded):
                for sign, bound in ((1, row.lower), (-1, row.upper)):
                    if bound is not None:
                        trial.minimise({position: sign})
                        if sign * trial.values[position] < sign * bound:
                            break
                else:
                    dropped.add(r)
                    tableau = trial
    return replace(program, rows=tuple(row for r, row in enumerate(program.rows) if r not in dropped))


def bound_integers(program: Program, work_limit: WorkLimit) -> Program:
    """Give each integer variable that is not binary the range that it has in the linear relaxation."""
    variables = list(program.variables)
    wide = [j for j, v in enumerate(variables) if v.integer and minus(v.upper, v.lower) not in (0, 1)]
    if not wide:
        return program
    tableau = feasible_tableau(program.variables, program.rows, work_limit)
    for j in wide:
        for sign in (1, -1):
            with suppress(Unbounded):
                tableau.minimise({j: sign})
                variables[j] = tightened(variables[j], Fraction(sign), sign * tableau.values[j], None)
    return replace(program, variables=tuple(variables))
