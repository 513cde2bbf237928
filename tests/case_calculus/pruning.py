"""Removing the branches of a case function that no point reaches."""

from __future__ import annotations

from fractions import Fraction

from case_calculus.case_functions import TERM_WORK, Calculus, Leaf, Literal
from pyomo_spo.casetree.presolve import connected
from pyomo_spo.casetree.simplex import Tableau
from pyomo_spo.lp.program import Row, Variable

Point = dict[int, Fraction]


def prune(calculus: Calculus, f: int) -> int:
    """The same function, with every path feasible over the reals.

    Each branch carries a point that reaches it, so only the side of a test without that point needs an LP.
    """
    memo = calculus.memo("prune")
    if f in memo:
        return memo[f]
    results: list[int] = []
    # A bare test on the stack joins the last two results.
    stack: list[int | tuple[int, tuple[Literal, ...], Point]] = [(f, (), {})]
    while stack:
        task = stack.pop()
        if isinstance(task, int):
            if_false, if_true = results.pop(), results.pop()
            results.append(calculus.branch(task, if_true, if_false))
            continue
        number, path, witness = task
        node = calculus.nodes[number]
        if isinstance(node, Leaf):
            results.append(number)
            continue
        calculus.work_limit.spend(2 * TERM_WORK + 10 * len(path))
        outcome = calculus.tests[node.test].holds(witness)
        moved = _witness(calculus, (*path, (node.test, not outcome)))
        children = {True: node.if_true, False: node.if_false}
        if moved is None:
            stack.append((children[outcome], path, witness))
            continue
        points = {outcome: witness, not outcome: witness | moved}
        stack += [node.test, *[(children[o], (*path, (node.test, o)), points[o]) for o in (False, True)]]
    memo[f] = memo[results[0]] = results[0]
    return results[0]


def _witness(calculus: Calculus, path: tuple[Literal, ...]) -> Point | None:
    """A point that satisfies the path, or None. It covers only the symbols connected to the last literal."""
    uses: dict[int, list[int]] = {}
    for k, (test, _) in enumerate(path):
        for symbol in calculus.tests[test].form.symbols:
            uses.setdefault(symbol, []).append(k)
    group = next(group for group in connected(len(path), uses.values()) if group[-1] == len(path) - 1)
    literals = tuple(path[k] for k in group)
    memo = calculus.memo("witness")
    if literals not in memo:
        memo[literals] = _feasible_point(calculus, literals)
    return memo[literals]


def _feasible_point(calculus: Calculus, literals: tuple[Literal, ...]) -> Point | None:
    """A point that satisfies ``literals``, or None, from an exact LP that maximises the slack of the strict ones."""
    symbols = sorted({symbol for test, _ in literals for symbol in calculus.tests[test].form.symbols})
    place, slack = {symbol: j for j, symbol in enumerate(symbols)}, len(symbols)
    rows = []
    for form, strict in map(calculus.constraint, literals):
        terms = tuple((place[monomial[0]], a) for monomial, a in form.terms if monomial)
        rows.append(Row("", (*terms, (slack, Fraction(1))) if strict else terms, None, -form.constant))
    variables = [*[Variable("", None, None, False)] * slack, Variable("", Fraction(0), Fraction(1), False)]
    tableau = Tableau(variables, rows, calculus.work_limit)
    if not tableau.make_feasible():
        return None
    tableau.minimise({slack: -1})
    return dict(zip(symbols, tableau.values, strict=False)) if tableau.values[slack] else None
